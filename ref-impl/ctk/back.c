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
		uint64_t entry = table[ppt_index(addr, level)];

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
	if ((flags & CTK_NO_HUGE) || addr % CTK_HUGE_PAGE)
		return false;
	return end - addr == CTK_HUGE_PAGE || (flags & CTK_AHEAD);
}

/* An entry for a new data page, or 0 if there is no such page. */
static uint64_t back_new_page(struct ctk *ctk, bool huge, unsigned int flags)
{
	uint64_t page = ctk_page_alloc(ctk, huge);

	if (!page)
		return 0;
	if (flags & CTK_ZERO) {
		pm_zero(ctk->image + page, huge ? CTK_HUGE_PAGE : CTK_PAGE);
		ctk->state->change.prepared = true;
	}
	return page | PPT_PRESENT | (huge ? PPT_HUGE : 0);
}

/* An entry at @level that maps [addr, end), with all that lies under it. */
static uint64_t back_new_entry(struct ctk *ctk, unsigned int level, uint64_t addr, uint64_t end,
			       unsigned int flags)
{
	uint64_t *draft;
	uint64_t page;

	if (level == PPT_PTE)
		return back_new_page(ctk, false, flags);
	if (level == PPT_PMD && back_wants_huge(addr, end, flags)) {
		uint64_t entry = back_new_page(ctk, true, flags);

		if (entry)
			return entry;
	}

	page = ctk_page_alloc(ctk, false);
	draft = ctk->state->draft[level - 1];
	memset(draft, 0, CTK_PAGE);
	for (uint64_t next; addr < end; addr = next) {
		next = ppt_entry_end(addr, end, level - 1);
		draft[ppt_index(addr, level - 1)] =
			back_new_entry(ctk, level - 1, addr, next, flags);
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
		uint64_t value = *entry;

		next = ppt_entry_end(addr, end, level);
		if (!value) {
			/* Backing need not be atomic, so it never borrows a page for the log. */
			if (!ctk_log_has_room(ctk))
				ctk_log_commit(ctk);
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
	if (ctk_free_pages(ctk) < need + keep)
		return -ENOSPC;
	if (ctk_free_pages(ctk) < need + keep + AHEAD_MIN_SPARE)
		flags &= ~CTK_AHEAD;

	pm_phase_enter(PM_PHASE_PPT);
	ctk_log_begin(ctk, keep);
	back_fill(ctk, ppt_root(ctk), PPT_PGD, addr, end, flags);
	ctk_log_commit(ctk);
	pm_phase_leave();
	return 0;
}
