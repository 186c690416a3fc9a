// SPDX-License-Identifier: MIT
/* Files and memory for one sample. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "driver.h"

#define LARGEST_ALIGNMENT (1UL << 30) /* of devdax */

/* Not by mkstemp: its open is inside libc, where a library that wraps open would not see it. */
int scratch_file(char path[PATH_MAX], const char *dir, int flags)
{
	int fd = -1;

	errno = ENAMETOOLONG;
	if (snprintf(path, PATH_MAX, "%s/ctfs-micro-%d-%" PRIx64, dir, getpid(), now_ns()) <
	    PATH_MAX)
		fd = open(path, O_RDWR | O_CREAT | O_EXCL | flags, 0600);
	if (fd < 0)
		quit(STATUS_UNAVAILABLE, "cannot create a file in %s: %s", dir, strerror(errno));
	return fd;
}

bool is_device(const char *path)
{
	struct stat status;

	return !stat(path, &status) && (S_ISBLK(status.st_mode) || S_ISCHR(status.st_mode));
}

void require_device(const char *path)
{
	if (!is_device(path))
		quit(STATUS_UNAVAILABLE, "%s is not a block device or devdax", path);
}

void *scratch_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	if (memory != MAP_FAILED)
		return memory;
	complain("cannot allocate %zu bytes: %s", size, strerror(errno));
	return NULL;
}

/*
 * A huge page at a time. ext4 aligns only requests that are whole stripes, and cuts a long one
 * into extents of 32,767 blocks, which are not.
 */
static bool scratch_allocate(int fd, size_t size)
{
	int err = 0;

	for (size_t at = 0; at < size && !err && !stop_requested; at += HUGE_PAGE)
		err = posix_fallocate(fd, (off_t)at, HUGE_PAGE);
	errno = err;
	return !err;
}

/* As ctFS maps its image: shared, aligned for huge pages, and with MAP_SYNC where that works. */
static bool scratch_place(struct mapping *out, int fd, size_t size, bool small_pages)
{
	const int access = PROT_READ | PROT_WRITE;
	uint8_t *window =
		mmap(NULL, size + HUGE_PAGE + BLOCK, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (window == MAP_FAILED)
		return false;
	/* A huge page needs its address and its offset in the file to be aligned alike. */
	out->data = window + -(uintptr_t)window % HUGE_PAGE + (small_pages ? BLOCK : 0);
	out->dax = mmap(out->data, size, access, MAP_FIXED | MAP_SHARED_VALIDATE | MAP_SYNC, fd,
			0) != MAP_FAILED;
	return out->dax ||
	       mmap(out->data, size, access, MAP_FIXED | MAP_SHARED, fd, 0) != MAP_FAILED;
}

struct mapping scratch_map(const char *dir, size_t size, bool small_pages)
{
	char path[PATH_MAX];
	int fd = scratch_file(path, dir, 0);
	struct mapping mapping;

	unlink(path);
	size += -size % HUGE_PAGE;
	if (!scratch_allocate(fd, size) || !scratch_place(&mapping, fd, size, small_pages))
		quit(STATUS_UNAVAILABLE, "cannot map %zu bytes in %s: %s", size, dir,
		     strerror(errno));
	close(fd);
	return mapping;
}

/* The length suits every alignment, and what lies past the device's end is never touched. */
struct mapping scratch_map_device(const char *path, size_t size)
{
	struct mapping mapping = {.dax = true};
	int fd;

	require_device(path);
	fd = open(path, O_RDWR | O_EXCL);
	mapping.data = fd < 0 ? MAP_FAILED
			      : mmap(NULL, size + -size % LARGEST_ALIGNMENT, PROT_READ | PROT_WRITE,
				     MAP_SHARED_VALIDATE | MAP_SYNC, fd, 0);
	if (mapping.data == MAP_FAILED)
		quit(STATUS_UNAVAILABLE, "cannot map %s as devdax: %s", path, strerror(errno));
	close(fd);
	return mapping;
}
