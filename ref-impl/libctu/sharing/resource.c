// SPDX-License-Identifier: MIT
#include "resource.h"

/* The shared segment has all the chunks from the start. An image in memory gets them here. */
static bool resource_provide(struct ctu_fs *fs, uint32_t number)
{
	unsigned int chunk = resource_chunk(number);
	struct resource *none = NULL;
	struct resource *resources;

	if (__atomic_load_n(&fs->resource_chunks[chunk], __ATOMIC_ACQUIRE))
		return true;
	resources = fs_alloc(fs, sizeof(*resources) * RESOURCE_FIRST_CHUNK << chunk);
	if (resources && !__atomic_compare_exchange_n(&fs->resource_chunks[chunk], &none, resources,
						      false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		fs_free(fs, resources);
	return resources != NULL;
}

/* The end moves first, so that no resource is taken where a search for its owner does not look. */
static bool resource_reach(struct ctu_fs *fs, uint32_t number)
{
	uint32_t end = shared_load32(&fs->shared->resource_end);

	if (number >= end && !resource_provide(fs, number))
		return false;
	while (number >= end &&
	       !__atomic_compare_exchange_n(&fs->shared->resource_end, &end, number + 1, false,
					    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		;
	return true;
}

static uint32_t resource_take_from(struct ctu_fs *fs, uint32_t owner, uint32_t number)
{
	for (; number < RESOURCE_LIMIT && resource_reach(fs, number); number++) {
		uint32_t *word = &resource_at(fs, number)->owner;
		uint32_t none = 0;

		if (!shared_load32(word) &&
		    __atomic_compare_exchange_n(word, &none, owner, false, __ATOMIC_ACQ_REL,
						__ATOMIC_ACQUIRE)) {
			shared_store32(&fs->shared->resource_hint, number);
			return number;
		}
	}
	return 0;
}

uint32_t resource_take(struct ctu_fs *fs, uint32_t owner)
{
	uint32_t number =
		resource_take_from(fs, owner, shared_load32(&fs->shared->resource_hint) + 1);

	/* The hint is kept without a lock, and may have passed a free resource. */
	return number ? number : resource_take_from(fs, owner, 1);
}

void resource_free(struct ctu_fs *fs, uint32_t number)
{
	struct resource *resource = resource_at(fs, number);

	resource_become(resource, RESOURCE_BLANK);
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* No death may leave a kind without its fields. */
	memset(&resource->bequeathed, 0, sizeof(*resource) - offsetof(struct resource, bequeathed));
	shared_store32(&resource->owner, 0);
	if (number <= shared_load32(&fs->shared->resource_hint))
		shared_store32(&fs->shared->resource_hint, number - 1);
}

uint32_t resource_next_of(const struct ctu_fs *fs, uint32_t owner, uint32_t number)
{
	while (++number < shared_load32(&fs->shared->resource_end)) {
		if (shared_load32(&resource_at(fs, number)->owner) == owner)
			return number;
	}
	return 0;
}
