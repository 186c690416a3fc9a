// SPDX-License-Identifier: MIT
/*
 * A file system in a preloaded library answers fsync() with no system call for the tracer to see.
 * So this library stands in front of it, and tells the tracer of each sync that has succeeded.
 */
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "request.h"

/* Passes on the call's @result. */
static int synced(int result, const char *call, int file)
{
	char link[32], path[PATH_MAX] = "";
	const unsigned long request[6] = {REQUEST_SYNCED, (unsigned long)call, (unsigned long)path};
	const int error = errno;

	if (result)
		return result;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", file);
	if (file >= 0 && readlink(link, path, sizeof(path) - 1) < 0)
		errno = error;
	__asm__ __volatile__("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
			     "xchgq %%rbx, %%rbx"
			     :
			     : "a"(request)
			     : "cc", "memory");
	return 0;
}

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

int fsync(int file)
{
	return synced(NEXT(fsync)(file), "fsync", file);
}

int fdatasync(int file)
{
	return synced(NEXT(fdatasync)(file), "fdatasync", file);
}

int syncfs(int file)
{
	return synced(NEXT(syncfs)(file), "syncfs", file);
}

void sync(void)
{
	NEXT(sync)();
	synced(0, "sync", -1);
}

int msync(void *start, size_t length, int flags)
{
	const int result = NEXT(msync)(start, length, flags);

	return flags & MS_SYNC ? synced(result, "msync", -1) : result;
}
