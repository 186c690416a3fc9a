// SPDX-License-Identifier: MIT
/*
 * A library file system in the manner of ArckFS and Simurgh: its names begin with "/pm:", which
 * means nothing to the kernel, and it wraps only the plain calls. What libc calls inside itself, as
 * in nftw, goes past it. The files are kept under $BENEATH, or else in /dev/shm.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define PREFIX "/pm:"

static const char *kept_at(const char *name)
{
	static _Thread_local char path[PATH_MAX];
	const char *beneath = getenv("BENEATH");

	if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
		return name;
	snprintf(path, sizeof(path), "%s%s", beneath ? beneath : "/dev/shm", name);
	return path;
}

int open(const char *name, int flags, ...)
{
	mode_t mode = 0;
	va_list more;

	va_start(more, flags);
	if (flags & O_CREAT)
		mode = va_arg(more, mode_t);
	va_end(more);
	return openat(AT_FDCWD, kept_at(name), flags, mode);
}

DIR *opendir(const char *name)
{
	int fd = open(name, O_RDONLY | O_DIRECTORY);

	return fd < 0 ? NULL : fdopendir(fd);
}

int mkdir(const char *name, mode_t mode)
{
	return mkdirat(AT_FDCWD, kept_at(name), mode);
}

int stat(const char *name, struct stat *status)
{
	return fstatat(AT_FDCWD, kept_at(name), status, 0);
}

int lstat(const char *name, struct stat *status)
{
	return fstatat(AT_FDCWD, kept_at(name), status, AT_SYMLINK_NOFOLLOW);
}
