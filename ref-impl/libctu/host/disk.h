/* SPDX-License-Identifier: MIT */
/*
 * Ordering points for an image on a disk. The kernel writes its pages back at any time and in any
 * order, just as a processor does with cache lines. So the same code is right on both, if a flush
 * notes its pages and a fence waits for them with msync.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct disk;

/* Has fences wait for this mapping. One that fails sets *@failed. NULL if there are too many. */
struct disk *disk_add(void *memory, size_t size, uint64_t *failed);
void disk_remove(struct disk *disk);

extern unsigned int disk_count __attribute__((visibility("hidden")));

void disk_note(const void *addr, size_t len);
void disk_wait(void);

/* Images in memory and on DAX pay only for this. */
static inline bool disk_any(void)
{
	return __builtin_expect(__atomic_load_n(&disk_count, __ATOMIC_RELAXED), 0);
}

/* The range is to be durable after this thread's next disk_wait(). */
static inline void disk_flush(const void *addr, size_t len)
{
	if (disk_any())
		disk_note(addr, len);
}
