// SPDX-License-Identifier: MIT
/* Memory for us and for libctu, and checks of the memory that a program's calls point to. */
#include <string.h>

#include "mappings.h"

#define ALIGNMENT 64U
#define BLOCK_SIZE (2 * PAGE)
#define BLOCK_COUNT 64

/* Small requests, such as for a link's target, cost no system call while these last. */
static _Alignas(ALIGNMENT) char blocks[BLOCK_COUNT][BLOCK_SIZE];
static uint64_t blocks_taken;

static void *block_take(size_t size)
{
	uint64_t taken;

	while ((taken = __atomic_load_n(&blocks_taken, __ATOMIC_RELAXED)) != ~0ULL) {
		int index = __builtin_ctzll(~taken);

		if (__sync_bool_compare_and_swap(&blocks_taken, taken, taken | 1ULL << index))
			return memset(blocks[index], 0, size);
	}
	return NULL;
}

void *memory_alloc(size_t size)
{
	char *memory = size <= BLOCK_SIZE ? block_take(size) : NULL;

	if (memory || size > PTRDIFF_MAX)
		return memory;
	memory = pages_map(size + ALIGNMENT);
	if (!memory)
		return NULL;
	*(size_t *)memory = size + ALIGNMENT;
	return memory + ALIGNMENT;
}

void memory_free(void *memory)
{
	uintptr_t offset = (uintptr_t)memory - (uintptr_t)blocks;

	if (offset < sizeof(blocks)) {
		__atomic_fetch_and(&blocks_taken, ~(1ULL << offset / BLOCK_SIZE), __ATOMIC_RELEASE);
	} else if (memory) {
		size_t *header = (size_t *)((char *)memory - ALIGNMENT);

		kernel(SYS_munmap, header, *header);
	}
}

/*
 * The linker sends libctu's calls here. It makes them as it checks an image at the first mount,
 * when a program's own malloc may not be ready.
 */
void *__wrap_malloc(size_t size)
{
	return memory_alloc(size);
}

void *__wrap_calloc(size_t count, size_t size)
{
	return __builtin_mul_overflow(count, size, &size) ? NULL : memory_alloc(size);
}

void __wrap_free(void *memory)
{
	memory_free(memory);
}

static long user_check(uintptr_t at, size_t len, bool writing)
{
	uintptr_t end = at + len;
	long err = end < at ? -EFAULT : 0;

	for (; at < end && !err; at = (at | (PAGE - 1)) + 1) {
		do
			err = writing ? entry_probe_write((void *)at)
				      : entry_probe_read((void *)at);
		while (err && self.inside && mapping_mend_probe());
	}
	return err;
}

long user_readable(const void *memory, size_t len)
{
	return user_check((uintptr_t)memory, len, false);
}

long user_writable(void *memory, size_t len)
{
	return user_check((uintptr_t)memory, len, true);
}

long user_put(void *to, const void *from, size_t len)
{
	long err = user_writable(to, len);

	if (!err)
		memcpy(to, from, len);
	return err;
}

long user_get(void *to, const void *from, size_t len)
{
	long err = user_readable(from, len);

	if (!err)
		memcpy(to, from, len);
	return err;
}
