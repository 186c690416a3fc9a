// SPDX-License-Identifier: MIT
/* What a workload can run on. Each has a folder here, and a row in table.cpp. */
#pragma once

#include "fs/subject.h"

namespace crashgen::guest {
class Volume;
}

namespace crashgen::fs {

/* ctFS in this process, through the ctu.h of @library. @keeps_pages is as in Workload. */
std::unique_ptr<Target> make_ctfs(const Library &library, Guarantee guarantee, bool keeps_pages);

/* The file system of the machine's guest. Only a test says where to find its volume. */
using VolumeOf = std::function<guest::Volume &(Machine &)>;
std::unique_ptr<Target> make_guest_target(const Workload &workload, VolumeOf volume_of = nullptr);

/* ctFS in the machine's guest, with its module and its preloaded library. */
std::unique_ptr<Target> make_ctfs_in_guest(const Workload &workload, const std::string &mode);

/* A bare address space, through ctk.h. It has no files, so it brings an oracle of its own. */
std::unique_ptr<Subject> make_pswap_subject(const Library &library, Workload workload);

} // namespace crashgen::fs
