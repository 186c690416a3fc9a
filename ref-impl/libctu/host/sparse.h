/* SPDX-License-Identifier: MIT */
/* Zeroed memory that costs only what is touched. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>

static inline void *sparse_alloc(uint64_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static inline void sparse_free(void *memory, uint64_t size)
{
	if (memory)
		munmap(memory, size);
}
