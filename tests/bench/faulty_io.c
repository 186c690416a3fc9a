// SPDX-License-Identifier: MIT
/*
 * A file system that lies once. Preloaded into ctfs-micro, it commits the fault $FAULT in the
 * pread or pwrite whose number, from 1, is $FAULT_AT. Reads and writes are counted apart, and only
 * on files of the posix target. $FAULT_LOG gets a line for each call.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define BLOCK 4096

static bool in_posix_target(void)
{
	static const char wanted[] = "--target\0posix";
	char command[4096];
	int fd = open("/proc/self/cmdline", O_RDONLY);
	ssize_t len = fd < 0 ? -1 : read(fd, command, sizeof(command));

	if (fd >= 0)
		close(fd);
	return len > 0 && memmem(command, len, wanted, sizeof(wanted));
}

static bool strikes(const char *name, long call)
{
	const char *fault = getenv("FAULT"), *at = getenv("FAULT_AT");

	return fault && at && !strcmp(fault, name) && strtol(at, NULL, 10) == call &&
	       in_posix_target();
}

static void log_call(const char *name, int fd, size_t len, off_t offset)
{
	const char *path = getenv("FAULT_LOG");
	FILE *log = path ? fopen(path, "a") : NULL;

	if (!log)
		return;
	fprintf(log, "%s %zu %jd %d\n", name, len, (intmax_t)offset,
		!!(fcntl(fd, F_GETFL) & O_DSYNC));
	fclose(log);
}

static ssize_t real_pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return syscall(SYS_pwrite64, fd, buf, len, offset);
}

ssize_t pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	static long calls;
	uint8_t flipped = ((const uint8_t *)buf)[len - 1] ^ 1;
	long call = ++calls;
	ssize_t done;

	log_call("write", fd, len, offset);
	if (strikes("crash", call))
		raise(SIGKILL);
	if (strikes("full", call)) {
		errno = ENOSPC;
		return -1;
	}
	if (strikes("short-write", call))
		return real_pwrite(fd, buf, len - 1, offset);
	if (strikes("lost-write", call))
		return (ssize_t)len;
	if (strikes("torn-write", call))
		return real_pwrite(fd, buf, len - 64, offset) + 64;
	if (strikes("misplaced-write", call))
		return real_pwrite(fd, buf, len, offset - BLOCK);

	done = real_pwrite(fd, buf, len, offset);
	if (strikes("flipped-write", call))
		real_pwrite(fd, &flipped, 1, offset + (off_t)len - 1);
	if (strikes("long-file", call))
		real_pwrite(fd, &flipped, 1, 1L << 30);
	return done;
}

ssize_t pread(int fd, void *buf, size_t len, off_t offset)
{
	static long calls;
	long call = ++calls;
	ssize_t done;

	log_call("read", fd, len, offset);
	if (strikes("lost-read", call))
		return (ssize_t)len;
	if (strikes("misplaced-read", call))
		offset = offset ? offset - BLOCK : BLOCK;
	done = syscall(SYS_pread64, fd, buf, len, offset);
	if (strikes("flipped-read", call))
		((uint8_t *)buf)[len - 1] ^= 1;
	return done;
}

int fsync(int fd)
{
	log_call("fsync", fd, 0, 0);
	return (int)syscall(SYS_fsync, fd);
}
