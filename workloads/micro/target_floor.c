// SPDX-License-Identifier: MIT
/* The floor: ctFS's copy routines on a prefaulted mapping, with no file system. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ctk/pm.h"
#include "micro.h"

struct floor_target {
	struct target base;
	uint8_t *window; /* address space, with room to align the mapping */
	size_t window_size;
	uint8_t *data;
};

static enum status floor_close(struct target *target)
{
	struct floor_target *bare = (struct floor_target *)target;

	if (bare->window != MAP_FAILED)
		munmap(bare->window, bare->window_size);
	free(bare);
	return STATUS_OK;
}

/*
 * A huge page at a time. ext4 aligns only requests that are whole stripes, and cuts a long one
 * into extents of 32,767 blocks, which are not.
 */
static bool floor_allocate(int fd, size_t size)
{
	int err = 0;

	for (size_t at = 0; at < size && !err && !stop_requested; at += HUGE_PAGE)
		err = posix_fallocate(fd, (off_t)at, HUGE_PAGE);
	errno = err;
	return !err;
}

/* As ctFS maps its image: shared, aligned for huge pages, and with MAP_SYNC where that works. */
static bool floor_map(struct floor_target *bare, int fd, size_t size)
{
	const int access = PROT_READ | PROT_WRITE;

	bare->window_size = size + HUGE_PAGE;
	bare->window = mmap(NULL, bare->window_size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bare->window == MAP_FAILED)
		return false;
	bare->data = bare->window + -(uintptr_t)bare->window % HUGE_PAGE;
	bare->base.dax = mmap(bare->data, size, access, MAP_FIXED | MAP_SHARED_VALIDATE | MAP_SYNC,
			      fd, 0) != MAP_FAILED;
	return bare->base.dax ||
	       mmap(bare->data, size, access, MAP_FIXED | MAP_SHARED, fd, 0) != MAP_FAILED;
}

/* A store, since a load from an unwritten DAX extent would only map the zero page. */
static void floor_prefault(struct floor_target *bare, size_t size)
{
	uint64_t start = now_ns();

	for (size_t at = 0; at < size && !stop_requested; at += BLOCK)
		((volatile uint8_t *)bare->data)[at] = 0;
	bare->base.prefault_ns = now_ns() - start;
}

static struct target *floor_open(const struct config *config)
{
	size_t size = align_up(config->size, HUGE_PAGE);
	struct floor_target *bare = calloc(1, sizeof(*bare));
	char path[PATH_MAX];
	bool mapped;
	int fd;

	if (!bare)
		return NULL;
	bare->window = MAP_FAILED;
	fd = scratch_file(path, config->dir, 0);
	if (fd < 0)
		goto fail;
	unlink(path);
	mapped = floor_allocate(fd, size) && floor_map(bare, fd, size);
	if (!mapped)
		complain("cannot map %zu bytes in %s: %s", size, config->dir, strerror(errno));
	close(fd);
	if (!mapped)
		goto fail;
	floor_prefault(bare, size);
	return &bare->base;
fail:
	floor_close(&bare->base);
	return NULL;
}

static ssize_t floor_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	memcpy(buf, ((struct floor_target *)target)->data + offset, len);
	return (ssize_t)len;
}

static ssize_t floor_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	pm_copy(((struct floor_target *)target)->data + offset, buf, len);
	pm_drain(); /* A call that has returned is durable, as on ctFS. */
	return (ssize_t)len;
}

const struct target_ops floor_ops = {
	.name = "floor",
	.open = floor_open,
	.pread = floor_pread,
	.pwrite = floor_pwrite,
	.close = floor_close,
};
