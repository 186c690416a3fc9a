// SPDX-License-Identifier: MIT
/*
 * A file system that lies to one program, $LIE_TO, from its call number $LIE_AT on. $LIE is:
 *
 *   flip   a write to a file changes its last byte
 *   drop   a write to a file under a directory "data" does nothing
 *   lose   a pwrite, an unlink, a rename or a truncate does nothing
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool lies(const char *kind)
{
	static _Atomic long calls;
	const char *lie = getenv("LIE"), *to = getenv("LIE_TO"), *at = getenv("LIE_AT");

	return lie && to && at && !strcmp(lie, kind) &&
	       !strcmp(to, program_invocation_short_name) && ++calls >= strtol(at, NULL, 10);
}

static ssize_t flipped(int fd, const char *buf, ssize_t done, off_t end)
{
	if (fd > STDERR_FILENO && done > 0 && end >= done && lies("flip"))
		syscall(SYS_pwrite64, fd, &(char){(char)(buf[done - 1] ^ 1)}, 1, end - 1);
	return done;
}

static bool is_data(int fd)
{
	char link[32], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/data/");
}

ssize_t write(int fd, const void *buf, size_t len)
{
	ssize_t done;

	if (is_data(fd) && lies("drop"))
		return (ssize_t)len;
	done = syscall(SYS_write, fd, buf, len);
	return done < 0 ? done : flipped(fd, buf, done, lseek(fd, 0, SEEK_CUR));
}

ssize_t pwrite64(int fd, const void *buf, size_t len, off_t offset)
{
	if (lies("lose"))
		return (ssize_t)len;
	return flipped(fd, buf, syscall(SYS_pwrite64, fd, buf, len, offset), offset + (off_t)len);
}

ssize_t pwrite(int fd, const void *buf, size_t len, off_t offset)
	__attribute__((alias("pwrite64")));

int unlink(const char *path)
{
	return lies("lose") ? 0 : unlinkat(AT_FDCWD, path, 0);
}

int rename(const char *from, const char *to)
{
	return lies("lose") ? 0 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int ftruncate(int fd, off_t size)
{
	return lies("lose") ? 0 : (int)syscall(SYS_ftruncate, fd, size);
}
