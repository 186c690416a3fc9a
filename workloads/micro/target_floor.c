// SPDX-License-Identifier: MIT
/* The floor: ctFS's copy routines on a prefaulted mapping, with no file system. */
#include <stdlib.h>
#include <string.h>

#include "ctk/pm.h"
#include "micro.h"

struct floor_target {
	struct target base;
	struct mapping mapping;
};

static uint8_t *floor_data(struct target *target)
{
	return ((struct floor_target *)target)->mapping.data;
}

static struct target *floor_open(const struct config *config)
{
	struct floor_target *bare = calloc(1, sizeof(*bare));
	uint64_t start;

	if (!bare || !scratch_map(&bare->mapping, config->dir, config->size, config->small_pages)) {
		free(bare);
		return NULL;
	}
	start = now_ns();
	/* A store, since a load from an unwritten DAX extent would only map the zero page. */
	for (size_t at = 0; at < config->size && !stop_requested; at += BLOCK)
		((volatile uint8_t *)bare->mapping.data)[at] = 0;
	bare->base = (struct target){.dax = bare->mapping.dax, .prefault_ns = now_ns() - start};
	return &bare->base;
}

static enum status floor_close(struct target *target)
{
	scratch_unmap(&((struct floor_target *)target)->mapping);
	free(target);
	return STATUS_OK;
}

static ssize_t floor_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	memcpy(buf, floor_data(target) + offset, len);
	return (ssize_t)len;
}

static ssize_t floor_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	pm_copy(floor_data(target) + offset, buf, len);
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
