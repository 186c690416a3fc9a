// SPDX-License-Identifier: MIT
/*
 * Paths as they would be resolved after chroot(), which needs a privilege that we may lack.
 *
 * From the root, the kernel does it all, with RESOLVE_IN_ROOT. From another directory that flag
 * would make that one the root, so the kernel is asked for RESOLVE_BENEATH. It refuses a path that
 * climbs out, by ".." or by a link. Then one name is walked here, and the kernel is asked again for
 * the rest.
 */
#pragma once

#include <string>
#include <sys/types.h>

namespace crashgen::fs {

/* As openat(), with -1 and errno. @dir must be @root, or lie inside it. */
int open_inside(int root, int dir, const std::string &path, int flags, mode_t mode);

/* A path to an open file. It leads to that file even if it is a symbolic link. */
inline std::string path_of(int fd)
{
	return "/proc/self/fd/" + std::to_string(fd);
}

/* Empty if there is no such link. */
std::string target_of(int dir, const std::string &name);

} // namespace crashgen::fs
