// SPDX-License-Identifier: MIT
#include "item.h"

/* The shared segment has all the chunks from the start. An image in memory gets them here. */
static bool item_provide(struct ctu_fs *fs, uint32_t number)
{
	unsigned int chunk = item_chunk(number);
	struct item *none = NULL;
	struct item *items;

	if (__atomic_load_n(&fs->item_chunks[chunk], __ATOMIC_ACQUIRE))
		return true;
	items = fs_alloc(fs, sizeof(*items) * ITEM_FIRST_CHUNK << chunk);
	if (items && !__atomic_compare_exchange_n(&fs->item_chunks[chunk], &none, items, false,
						  __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		fs_free(fs, items);
	return items != NULL;
}

/* The end moves first, so that no item can be taken where a search for its owner does not look. */
static bool item_reach(struct ctu_fs *fs, uint32_t number)
{
	uint32_t end = item_load(&fs->shared->item_end);

	if (number >= end && !item_provide(fs, number))
		return false;
	while (number >= end &&
	       !__atomic_compare_exchange_n(&fs->shared->item_end, &end, number + 1, false,
					    __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		;
	return true;
}

static uint32_t item_take_from(struct ctu_fs *fs, uint32_t owner, uint32_t number)
{
	for (; number < ITEM_LIMIT && item_reach(fs, number); number++) {
		uint32_t *word = &item_at(fs, number)->owner;
		uint32_t none = 0;

		if (!item_load(word) &&
		    __atomic_compare_exchange_n(word, &none, owner, false, __ATOMIC_ACQ_REL,
						__ATOMIC_ACQUIRE)) {
			item_store(&fs->shared->item_hint, number);
			return number;
		}
	}
	return 0;
}

uint32_t item_take(struct ctu_fs *fs, uint32_t owner)
{
	uint32_t number = item_take_from(fs, owner, item_load(&fs->shared->item_hint) + 1);

	/* The hint is kept without a lock, and may have passed a free item. */
	return number ? number : item_take_from(fs, owner, 1);
}

void item_free(struct ctu_fs *fs, uint32_t number)
{
	struct item *item = item_at(fs, number);

	item_become(item, ITEM_BLANK);
	__atomic_signal_fence(__ATOMIC_SEQ_CST); /* No death may leave a kind without its fields. */
	memset(&item->bequeathed, 0, sizeof(*item) - offsetof(struct item, bequeathed));
	item_store(&item->owner, 0);
	if (number <= item_load(&fs->shared->item_hint))
		item_store(&fs->shared->item_hint, number - 1);
}

uint32_t item_next_of(const struct ctu_fs *fs, uint32_t owner, uint32_t number)
{
	while (++number < item_load(&fs->shared->item_end)) {
		if (item_load(&item_at(fs, number)->owner) == owner)
			return number;
	}
	return 0;
}
