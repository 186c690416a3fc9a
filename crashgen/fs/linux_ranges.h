// SPDX-License-Identifier: MIT
/*
 * The modes of fallocate as ext4 has them, with blocks of 4 KiB, on any host.
 *
 * tmpfs cannot zero, collapse or insert a range, and other file systems have other block sizes. So
 * no host is asked to: those modes are made of punched holes, copies and a truncate. A test holds
 * the results to those of a real ext4.
 */
#pragma once

#include <cstdint>
#include <sys/types.h>

namespace crashgen::fs {

/*
 * Of any mode but 0, on a file of @size bytes. Returns 0 or minus an errno. No mode grows the file
 * past @limit, although ext4 lets an inserted range pass RLIMIT_FSIZE.
 */
int fallocate_like_ext4(int fd, int mode, off_t offset, off_t len, off_t size, uint64_t limit);

} // namespace crashgen::fs
