// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Turning a range into a hole. The highest entries that lead only into the range are cleared, so
 * tables go with their last page, and the change is at most two runs of entries a level.
 */
#include "internal.h"

/* Whether all that @entry maps lies in [addr, end), which lies under it. */
static bool release_covers(const struct ctk *ctk, uint64_t entry, unsigned int level, uint64_t addr,
			   uint64_t end)
{
	const uint64_t *table = ppt_table(ctk, entry);
	unsigned int first, last;

	if (!entry || end - addr == ppt_span(level))
		return true;

	ctk_assert(!ppt_is_leaf(entry, level)); /* A huge page at either end has been split. */
	level--;
	first = ppt_index(addr, level);
	last = ppt_index(end - 1, level);
	if (!ppt_all_zero(table, first) || !ppt_all_zero(&table[last + 1], PPT_ENTRIES - 1 - last))
		return false;
	if (!release_covers(ctk, pm_load64(&table[first]), level, addr,
			    ppt_entry_end(addr, end, level)))
		return false;
	return first == last || release_covers(ctk, pm_load64(&table[last]), level,
					       align_down(end - 1, ppt_span(level)), end);
}

/* Frees the page of @entry and those of the next entries that follow it, and says how many. */
static uint64_t release_free_run(struct ctk *ctk, const uint64_t *entry, uint64_t most)
{
	uint64_t first = pm_load64(entry);
	uint64_t count = 1;

	while (count < most && pm_load64(&entry[count]) == first + count * CTK_PAGE)
		count++;
	ctk_run_free(ctk, ppt_page(first), count);
	return count;
}

static void release_free_tree(struct ctk *ctk, uint64_t entry, unsigned int level)
{
	for (uint64_t addr = 0; !ppt_is_leaf(entry, level);) {
		const uint64_t *child =
			ppt_next(ppt_table(ctk, entry), level - 1, &addr, ppt_span(level));

		if (!child || pm_has_failed(ctk->image))
			break;
		if (level == PPT_PMD) {
			addr += CTK_PAGE *
				release_free_run(ctk, child, PPT_ENTRIES - addr / CTK_PAGE);
		} else {
			release_free_tree(ctk, pm_load64(child), level - 1);
			addr += ppt_span(level - 1);
		}
	}
	ctk_page_free(ctk, ppt_page(entry), entry & PPT_HUGE);
}

static void release_cut(struct ctk *ctk, uint64_t *table, unsigned int level, uint64_t addr,
			uint64_t end)
{
	const uint64_t *first = NULL;
	const uint64_t *last = NULL;
	const uint64_t *entry;

	while ((entry = ppt_next(table, level, &addr, end))) {
		uint64_t next = ppt_entry_end(addr, end, level);
		uint64_t value = pm_load64(entry);

		if (release_covers(ctk, value, level, addr, next)) {
			release_free_tree(ctk, value, level);
			first = first ? first : entry;
			last = entry;
		} else {
			release_cut(ctk, ppt_table(ctk, value), level - 1, addr, next);
		}
		addr = next;
	}
	/* Only the entries at the two ends can have been kept, so the others are one run. */
	if (first)
		ctk_log_clear(ctk, first, last - first + 1);
}

/* Splits the huge page that @addr falls inside of, if there is one. */
static int release_split(struct ctk *ctk, uint64_t addr)
{
	if (addr % CTK_HUGE_PAGE == 0 || !ctk_is_huge(ctk, addr))
		return 0;
	return ppt_reach(ctk, addr, PPT_PTE) ? 0 : -ENOSPC;
}

int ctk_release(struct ctk *ctk, uint64_t addr, uint64_t pages)
{
	uint64_t end = addr + pages * CTK_PAGE;
	int err;

	if (!ctk_range_valid(ctk, addr, pages))
		return -EINVAL;
	if (!pages)
		return 0;

	pm_phase_enter(PM_PHASE_PPT);
	ctk_log_begin(ctk, 0);
	err = release_split(ctk, addr);
	if (!err)
		err = release_split(ctk, end);
	/* Pages are freed before the commit, which is safe as nothing is allocated in between. */
	if (!err)
		release_cut(ctk, ppt_root(ctk), PPT_PGD, addr, end);
	ctk_assert(ctk->state->change.page == CTK_LOG_AT); /* So it works on a full image. */
	ctk_log_commit(ctk);
	pm_phase_leave();
	return err;
}
