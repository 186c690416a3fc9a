// SPDX-License-Identifier: MIT
/* A preloaded file system that dies of one call. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int ftruncate(int fd, off_t size)
{
	if (size == 666) {
		fputs("toy: no such size\n", stderr);
		_exit(7);
	}
	return (int)syscall(SYS_ftruncate, fd, size);
}
