// SPDX-License-Identifier: MIT
/*
 * A preloaded file system. It serves pwrite() through a mapping, unless the file is open for
 * writing alone, and it dies of one call. Like many, it has no *at function.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int ftruncate(int fd, off_t size)
{
	if (size == 666) {
		fputs("toy: no such size\n", stderr);
		_exit(7);
	}
	if (size == 7)
		fsync(fd);
	return (int)syscall(SYS_ftruncate, fd, size);
}

ssize_t pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	const off_t end = offset + (off_t)len;
	char *memory = mmap(NULL, end, PROT_WRITE, MAP_SHARED, fd, 0);
	struct stat status;

	if (memory == MAP_FAILED)
		return syscall(SYS_pwrite64, fd, buf, len, offset);
	if (!fstat(fd, &status) && status.st_size < end)
		syscall(SYS_ftruncate, fd, end);
	memcpy(memory + offset, buf, len);
	munmap(memory, end);
	return (ssize_t)len;
}

/* It keeps no modes. */
int chmod(const char *path, mode_t mode)
{
	return mode == 0666 ? 0 : (int)syscall(SYS_chmod, path, mode);
}
