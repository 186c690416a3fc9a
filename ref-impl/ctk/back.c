// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Giving pages to holes. New tables are built aside, whole, and then linked in through the log
 * together with the new entries of tables that exist.
 */
#include "internal.h"

/* Space is taken ahead of need only while this much more is free. */
#define AHEAD_MIN_SPARE (2ULL * PPT_ENTRIES)

/* The most that a hole takes, with its tables, when it starts under one entry at @level. */
static uint64_t back_need_hole(unsigned int level, uint64_t addr, uint64_t end)
{
	uint64_t need = 0;

	for (unsigned int at = PPT_PTE; at <= level; at++)
		need += (end - 1) / ppt_span(at) - addr / ppt_span(at) + 1;
	return need;
}

static uint64_t back_need(const struct ctk *ctk, const uint64_t *table, unsigned int level,
			  uint64_t addr, uint64_t end)
{
	uint64_t need = 0;

	for (uint64_t next; addr < end; addr = next) {
		uint64_t entry = pm_load64(&table[ppt_index(addr, level)]);

		next = ppt_entry_end(addr, end, level);
		if (!entry)
			need += back_need_hole(level, addr, next);
		else if (!ppt_is_leaf(entry, level))
			need += back_need(ctk, ppt_table(ctk, entry), level - 1, addr, next);
	}
	return need;
}

static bool back_wants_huge(uint64_t addr, uint64_t end, unsigned int flags)
{
	return !(flags & CTK_NO_HUGE) && end - addr == CTK_HUGE_PAGE;
}

/* The entry for new data pages, once they hold what the caller asked for. */
static uint64_t back_ready(struct ctk *ctk, uint64_t page, uint64_t len, unsigned int flags)
{
	if (flags & CTK_ZERO) {
		pm_zero(ctk->image + page, len);
		ctk->state->change.prepared = true;
	}
	return page | PPT_PRESENT;
}

/* Fills @count entries with new small pages. */
static void back_new_pages(struct ctk *ctk, uint64_t *entries, uint64_t count, unsigned int flags)
{
	for (uint64_t run; count; count -= run, entries += run) {
		uint64_t page, first;

		run = count;
		page = ctk_run_alloc(ctk, &run);
		ctk_assert(page && run && run <= count); /* ctk_back() has counted the pages. */
		first = back_ready(ctk, page, run * CTK_PAGE, flags);
		for (uint64_t i = 0; i < run; i++)
			entries[i] = first + i * CTK_PAGE;
	}
}

/* An entry at @level, above the last, that maps [addr, end), with all that lies under it. */
static uint64_t back_new_entry(struct ctk *ctk, unsigned int level, uint64_t addr, uint64_t end,
			       unsigned int flags)
{
	uint64_t *draft;
	uint64_t page;

	if (level == PPT_PMD && back_wants_huge(addr, end, flags)) {
		page = ctk_page_alloc(ctk, true);
		if (page)
			return back_ready(ctk, page, CTK_HUGE_PAGE, flags) | PPT_HUGE;
	}

	page = ctk_page_alloc(ctk, false);
	ctk_assert(page);
	draft = ctk->state->draft[level - 1];
	memset(draft, 0, CTK_PAGE);
	if (level == PPT_PMD) {
		back_new_pages(ctk, &draft[ppt_index(addr, PPT_PTE)], (end - addr) / CTK_PAGE,
			       flags);
	} else {
		for (uint64_t next; addr < end; addr = next) {
			next = ppt_entry_end(addr, end, level - 1);
			draft[ppt_index(addr, level - 1)] =
				back_new_entry(ctk, level - 1, addr, next, flags);
		}
	}
	pm_copy(ppt_table(ctk, page), draft, CTK_PAGE);
	ctk->state->change.prepared = true;
	return page | PPT_PRESENT;
}

static void back_fill(struct ctk *ctk, const uint64_t *table, unsigned int level, uint64_t addr,
		      uint64_t end, unsigned int flags)
{
	for (uint64_t next; addr < end; addr = next) {
		const uint64_t *entry = &table[ppt_index(addr, level)];
		uint64_t value = pm_load64(entry);

		next = ppt_entry_end(addr, end, level);
		if (!value) {
			/* Backing need not be atomic, so it never borrows a page for the log. */
			if (!ctk_log_has_room(ctk))
				ctk_log_commit(ctk);
			if (level == PPT_PTE)
				back_new_pages(ctk, &value, 1, flags);
			else
				value = back_new_entry(ctk, level, addr, next, flags);
			ctk_log_set(ctk, entry, &value, 1);
		} else if (!ppt_is_leaf(value, level)) {
			back_fill(ctk, ppt_table(ctk, value), level - 1, addr, next, flags);
		}
	}
}

int ctk_back(struct ctk *ctk, uint64_t addr, uint64_t pages, unsigned int flags)
{
	uint64_t end = addr + pages * CTK_PAGE;
	uint64_t keep = ctk_keep_for(flags);
	uint64_t need;

	if (!ctk_range_valid(ctk, addr, pages))
		return -EINVAL;

	/* Counting first means that no allocation below can fail, but for that of a huge page. */
	need = back_need(ctk, ppt_root(ctk), PPT_PGD, addr, end);
	if (!need)
		return 0;
	if (ctk_free_pages(ctk) < need + keep + (flags & CTK_AHEAD ? AHEAD_MIN_SPARE : 0))
		return -ENOSPC;

	pm_phase_enter(PM_PHASE_PPT);
	ctk_log_begin(ctk, keep);
	back_fill(ctk, ppt_root(ctk), PPT_PGD, addr, end, flags);
	ctk_log_commit(ctk);
	pm_phase_leave();
	return 0;
}
