// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The persistent page table (PPT) has the shape of x86-64's: four levels of tables with 512 entries
 * each. It lies in the image, and its entries are offsets there, so it means the same wherever the
 * image is mapped. No MMU reads it. The module copies from it at a page fault, and the embedded
 * back end walks it with ctk_resolve().
 *
 * Here is reading it, and the changes of shape that alter no mapping: adding or removing an empty
 * table, and splitting a huge page. Each shows through one store, so none needs the log.
 */
#include "internal.h"

void *ctk_resolve(const struct ctk *ctk, uint64_t addr, uint64_t *len)
{
	unsigned int level = PPT_PTE;
	uint64_t wanted = *len;
	uint64_t value, span, inside, run;
	const uint64_t *entry;

	if (addr >= ctk->virtual_size)
		return NULL;

	entry = ppt_walk(ctk, addr, &level);
	value = pm_load64(entry);
	span = ppt_span(level);
	inside = addr & (span - 1);
	run = span - inside;

	/* The run goes on through each neighbour in this table that continues it. */
	for (uint64_t next = value; run < wanted; run += span) {
		next += value ? span : 0;
		if (!ppt_index(addr + run, level) || pm_load64(++entry) != next) {
			*len = run;
			break;
		}
	}
	return value ? ctk->image + ppt_page(value) + inside : NULL;
}

bool ctk_is_huge(const struct ctk *ctk, uint64_t addr)
{
	unsigned int level = PPT_PMD;

	return pm_load64(ppt_walk(ctk, addr, &level)) & PPT_HUGE;
}

uint64_t *ppt_next(uint64_t *table, unsigned int level, uint64_t *addr, uint64_t end)
{
	unsigned int first = ppt_index(*addr, level);
	size_t count, skipped;

	if (*addr >= end)
		return NULL;
	if (pm_load64(&table[first]))
		return &table[first];

	count = ppt_index(end - 1, level) - first + 1;
	skipped = pm_skip_zeros(&table[first], count);
	if (skipped == count)
		return NULL;
	*addr = align_down(*addr, ppt_span(level)) + skipped * ppt_span(level);
	return &table[first + skipped];
}

static uint64_t ppt_count(const struct ctk *ctk, uint64_t *table, unsigned int level, uint64_t addr,
			  uint64_t end)
{
	const uint64_t *entry;
	uint64_t pages = 0;

	while ((entry = ppt_next(table, level, &addr, end))) {
		uint64_t next = ppt_entry_end(addr, end, level);
		uint64_t value = pm_load64(entry);

		if (ppt_is_leaf(value, level))
			pages += (next - addr) / CTK_PAGE;
		else if (!pm_has_failed(ctk->image))
			pages += ppt_count(ctk, ppt_table(ctk, value), level - 1, addr, next);
		addr = next;
	}
	return pages;
}

uint64_t ctk_backed_pages(const struct ctk *ctk, uint64_t addr, uint64_t pages)
{
	if (!ctk_range_valid(ctk, addr, pages))
		return 0;
	return ppt_count(ctk, ppt_root(ctk), PPT_PGD, addr, addr + pages * CTK_PAGE);
}

/* Replaces a hole by an empty table, or a huge page by a table of its 512 parts. */
static int ppt_expand(struct ctk *ctk, uint64_t *entry)
{
	uint64_t *draft = ctk->state->draft[PPT_PTE];
	uint64_t page = ctk_page_alloc(ctk, false);
	uint64_t value = pm_load64(entry);

	ctk_assert(!value || (value & PPT_HUGE));
	if (!page || pm_has_failed(ctk->image))
		return -ENOSPC;

	if (value) {
		for (unsigned int i = 0; i < PPT_ENTRIES; i++)
			draft[i] = (ppt_page(value) + i * CTK_PAGE) | PPT_PRESENT;
		pm_copy(ppt_table(ctk, page), draft, CTK_PAGE);
	} else {
		pm_zero(ppt_table(ctk, page), CTK_PAGE);
	}
	pm_drain(); /* The table must be durable before an entry leads to it. */
	pm_store64(entry, page | PPT_PRESENT);
	ctk->state->change.prepared = true;
	return 0;
}

uint64_t *ppt_reach(struct ctk *ctk, uint64_t addr, unsigned int level)
{
	for (;;) {
		unsigned int reached = level;
		uint64_t *entry = ppt_walk(ctk, addr, &reached);

		if (reached == level)
			return entry;
		if (ppt_expand(ctk, entry))
			return NULL;
	}
}

bool ppt_prune(struct ctk *ctk, uint64_t addr, unsigned int level)
{
	uint64_t *entry = ppt_walk(ctk, addr, &level);
	bool pruned = false;

	while (level < PPT_PGD && ppt_all_zero(entry - ppt_index(addr, level), PPT_ENTRIES)) {
		level++;
		entry = ppt_walk(ctk, addr, &level);
		ctk_page_free(ctk, ppt_page(pm_load64(entry)), false);
		pm_store64(entry, 0);
		pruned = true;
	}
	return pruned;
}
