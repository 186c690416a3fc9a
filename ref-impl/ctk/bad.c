// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Bad pages: those with a line that the medium can no longer read. The image has no list of them.
 * Whoever learns of one, from the device or from a load that failed, tells ctk. To the allocator it
 * is then in use for good. If the PPT reaches it, it stays there until it is released, so that its
 * address gives an error and not zeros.
 */
#include "internal.h"

size_t ctk_bad_size(uint64_t pages)
{
	return sizeof(struct ctk_bad) + (pages + 63) / 64 * sizeof(uint64_t);
}

uint64_t ctk_find_bad(const struct ctk *ctk, uint64_t page, uint64_t end)
{
	if (!ctk_has_bad(ctk))
		return end;
	for (uint64_t index = page / CTK_PAGE; index * CTK_PAGE < end && index < ctk->pages;
	     index = align_down(index, 64) + 64) {
		uint64_t bits = __atomic_load_n(&ctk->bad->bits[index / 64], __ATOMIC_RELAXED) >>
				index % 64;

		if (bits)
			return min64(max64((index + __builtin_ctzll(bits)) * CTK_PAGE, page), end);
	}
	return end;
}

void ctk_claim_bad(const struct ctk *ctk, struct ctk_pool *pool, uint64_t page, uint64_t end)
{
	for (; (page = ctk_find_bad(ctk, page, end)) < end; page += CTK_PAGE)
		ctk_pool_claim(pool, page, false);
}

bool ctk_retire(const struct ctk *ctk, uint64_t page)
{
	uint64_t index = page / CTK_PAGE;
	uint64_t *word;

	if (index >= ctk->pages || ctk_is_bad(ctk, page))
		return false;
	/* The count comes first, or a death in between would leave a bit that nobody looks for. */
	__atomic_store_n(&ctk->bad->count, ctk->bad->count + 1, __ATOMIC_RELEASE);
	word = &ctk->bad->bits[index / 64];
	__atomic_store_n(word, *word | 1ULL << index % 64, __ATOMIC_RELEASE);
	if (ctk->state)
		ctk_pool_claim(ctk_pool(ctk), page, false);
	return true;
}

bool ctk_is_lost(const struct ctk *ctk, uint64_t addr)
{
	uint64_t entry = CTK_ROOT_AT | PPT_PRESENT;

	for (unsigned int level = PPT_PGD; entry; level--) {
		if (ctk_is_bad(ctk, ppt_page(entry)))
			return true;
		entry = pm_load64(&ppt_table(ctk, entry)[ppt_index(addr, level)]);
		if (entry && ppt_is_leaf(entry, level))
			return ctk_is_bad(ctk, ppt_page(entry) + addr % ppt_span(level));
	}
	return false;
}
