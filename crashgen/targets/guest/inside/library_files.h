// SPDX-License-Identifier: MIT
/*
 * A folder of a file system in a preloaded library.
 *
 * Such a library stands in for some of libc's functions, and the kernel gets all else. MountedFiles
 * opens by openat2() and /proc, so it would test the file system beneath under the library's name.
 * Here each call is made as an ordinary program makes it: by the oldest function of libc that can,
 * and with an absolute path unless the workload names a directory.
 */
#pragma once

#include "fs/file_system.h"

#include <memory>

namespace crashgen::guest {

/* Throws std::system_error unless @folder is a directory. */
std::unique_ptr<fs::FileSystem> make_library_files(const std::string &folder);

} // namespace crashgen::guest
