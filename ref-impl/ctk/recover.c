// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Recovery and checking. Both walk the whole PPT and claim each page that it reaches. A page that
 * is claimed twice is damage, which also rules out loops. After this walk the rest of ctk trusts
 * every entry.
 */
#include "internal.h"

struct survey {
	struct ctk *ctk;
	struct ctk_pool *pool;
	bool prune; /* unlink empty tables, which a crash can leave, instead of refusing them */
	bool pruned;
};

static const char *survey_entry_fault(const struct ctk *ctk, uint64_t entry, unsigned int level)
{
	uint64_t size = entry & PPT_HUGE ? CTK_HUGE_PAGE : CTK_PAGE;
	uint64_t bits = entry - ppt_page(entry);

	if (bits != PPT_PRESENT && (level != PPT_PMD || bits != (PPT_PRESENT | PPT_HUGE)))
		return "a page-table entry has unknown bits";
	if (ppt_page(entry) % size)
		return "a huge page is not aligned";
	if (ppt_page(entry) / CTK_PAGE + size / CTK_PAGE > ctk->pages)
		return "a page-table entry points outside the image";
	return NULL;
}

/* Returns the number of entries that @table has left, or -EUCLEAN. */
static int survey_table(struct survey *survey, uint64_t *table, unsigned int level)
{
	struct ctk *ctk = survey->ctk;
	uint64_t end = PPT_ENTRIES * ppt_span(level);
	uint64_t *entry;
	int entries = 0;

	for (uint64_t addr = 0; (entry = ppt_next(table, level, &addr, end));
	     addr += ppt_span(level)) {
		uint64_t value = pm_load64(entry);
		const char *fault = survey_entry_fault(ctk, value, level);
		int below = 1;

		if (!fault && addr >= ctk->virtual_size)
			fault = "the page table maps an address outside ctFS's range";
		if (!fault && !ctk_pool_claim(survey->pool, ppt_page(value), value & PPT_HUGE))
			fault = "the page table owns a page twice";
		if (fault)
			return ctk_refuse(ctk, -EUCLEAN, fault);

		if (!ppt_is_leaf(value, level) && ctk_is_bad(ctk, ppt_page(value)))
			return ctk_refuse(ctk, -EIO, "a page of the page table cannot be read");
		if (!ppt_is_leaf(value, level))
			below = survey_table(survey, ppt_table(ctk, value), level - 1);
		if (below < 0)
			return below;
		if (below) {
			entries++;
			continue;
		}

		if (!survey->prune)
			return ctk_refuse(ctk, -EUCLEAN, "an empty page table has leaked");
		pm_store64(entry, 0);
		ctk_page_free(ctk, ppt_page(value), false);
		survey->pruned = true;
	}
	return entries;
}

static int survey_run(struct survey *survey)
{
	int entries;

	ctk_pool_init(survey->pool, survey->ctk->pages);
	entries = survey_table(survey, ppt_root(survey->ctk), PPT_PGD);
	if (survey->pruned)
		pm_drain(); /* No entry may lead to a table once its page is handed out again. */
	ctk_claim_bad(survey->ctk, survey->pool, 0, survey->ctk->pages * CTK_PAGE);
	return entries < 0 ? entries : 0;
}

int ctk_recover(struct ctk *ctk)
{
	struct survey survey = {.ctk = ctk, .pool = ctk_pool(ctk), .prune = true};
	int err;

	pm_phase_enter(PM_PHASE_RECOVERY);
	/* The log comes first: until it is replayed, the PPT may hold half of a change. */
	err = ctk_log_replay(ctk);
	if (!err)
		err = survey_run(&survey);
	pm_phase_leave();
	return err;
}

int ctk_check(struct ctk *ctk, void *scratch)
{
	struct survey survey = {.ctk = ctk, .pool = scratch};
	int err;

	if (!ctk_log_idle(ctk))
		return ctk_refuse(ctk, -EUCLEAN, "the page table's log holds an unfinished change");
	err = survey_run(&survey);
	if (err)
		return err;
	if (!ctk_pool_equal(survey.pool, ctk_pool(ctk)))
		return ctk_refuse(ctk, -EUCLEAN,
				  "the page allocator disagrees with the page table");
	return 0;
}

#ifndef __KERNEL__ /* No process dies inside the module. */

/* Nothing has been checked yet, and the log may have been applied in part. */
static void write_back_table(const struct ctk *ctk, const uint64_t *table, unsigned int level)
{
	pm_flush(table, CTK_PAGE);
	for (unsigned int i = 0; level > PPT_PTE && i < PPT_ENTRIES; i++) {
		if (table[i] && !ppt_is_leaf(table[i], level) &&
		    !survey_entry_fault(ctk, table[i], level))
			write_back_table(ctk, ppt_table(ctk, table[i]), level - 1);
	}
}

void ctk_write_back(const struct ctk *ctk)
{
	pm_flush(ctk->image + CTK_LOG_AT, PM_LINE);
	write_back_table(ctk, ppt_root(ctk), PPT_PGD);
	pm_drain(); /* Recovery must build on nothing that a power failure could still take away. */
}

#endif
