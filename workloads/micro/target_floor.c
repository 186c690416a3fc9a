// SPDX-License-Identifier: MIT
/* The floor: ctFS's copy routines on a prefaulted mapping, with no file system. */
#include <string.h>

#include "ctk/pm.h"
#include "micro.h"

static void floor_open(struct target *target, const struct config *config)
{
	struct mapping mapping =
		config->device ? scratch_map_device(config->device, config->size)
			       : scratch_map(config->dir, config->size, config->small_pages);
	uint64_t start;

	target->data = mapping.data;
	target->dax = mapping.dax;
	start = now_ns();
	/* A store, since a load from an unwritten DAX extent would only map the zero page. */
	for (size_t at = 0; at < config->size && !stop_requested; at += BLOCK)
		((volatile uint8_t *)target->data)[at] = 0;
	target->prefault_ns = now_ns() - start;
}

static ssize_t floor_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	memcpy(buf, target->data + offset, len);
	return (ssize_t)len;
}

static ssize_t floor_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	pm_copy(target->data + offset, buf, len);
	pm_drain(); /* A call that has returned is durable, as on ctFS. */
	return (ssize_t)len;
}

const struct target_ops floor_ops = {
	.open = floor_open,
	.pread = floor_pread,
	.pwrite = floor_pwrite,
};
