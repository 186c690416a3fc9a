// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * pswap exchanges the pages behind two ranges of addresses, by exchanging their entries in the PPT.
 * An entry higher up stands for 512 of those below it, so the cost depends on alignment and hardly
 * on size: 1 GiB + 2 MiB + 8 KiB, from aligned addresses, is four pairs of entries.
 *
 * It goes through both ranges in steps, each a run of entries at the highest level that both
 * addresses are aligned to, and logs each run's new values. All that needs space (new tables, the
 * splitting of huge pages, more pages of log) comes before the commit, so nothing can fail after
 * it. The flag is one more word of the same change, which is all that ties it to the swap.
 */
#include "internal.h"

struct pswap_step {
	uint64_t a, b;
	uint64_t left; /* bytes from here to the end of the ranges */
	unsigned int level;
	uint64_t count; /* entries, all in one table on each side */
};

/* Moves on to the next step. Start with a count of 0. */
static bool pswap_advance(struct pswap_step *step)
{
	uint64_t done = step->count * ppt_span(step->level);
	unsigned int level = PPT_PUD;

	step->a += done;
	step->b += done;
	step->left -= done;
	if (!step->left)
		return false;

	while (level > PPT_PTE &&
	       ((step->a | step->b) % ppt_span(level) || step->left < ppt_span(level)))
		level--;
	step->level = level;
	step->count =
		min64(step->left / ppt_span(level),
		      PPT_ENTRIES - max64(ppt_index(step->a, level), ppt_index(step->b, level)));
	return true;
}

static bool pswap_is_hole(const struct ctk *ctk, uint64_t addr, const struct pswap_step *step)
{
	unsigned int level = step->level;
	const uint64_t *entry = ppt_walk(ctk, addr, &level);

	return ppt_all_zero(entry, level == step->level ? step->count : 1);
}

/* Returns the number of pairs that it logged. */
static int64_t pswap_log_step(struct ctk *ctk, const struct pswap_step *step)
{
	uint64_t count = step->count;
	const uint64_t *a, *b;
	uint64_t skipped;

	if (pswap_is_hole(ctk, step->a, step) && pswap_is_hole(ctk, step->b, step))
		return 0;

	a = ppt_reach(ctk, step->a, step->level);
	b = a ? ppt_reach(ctk, step->b, step->level) : NULL;
	if (!b)
		return -ENOSPC;

	/* Pairs of holes at either end stay as they are. */
	skipped = min64(pm_skip_zeros(a, count), pm_skip_zeros(b, count));
	a += skipped;
	b += skipped;
	count -= skipped;
	ctk_assert(count); /* One of the two runs is no hole. */
	while (count && !pm_load64(&a[count - 1]) && !pm_load64(&b[count - 1]))
		count--;

	if (ctk_log_set(ctk, a, b, count) || ctk_log_set(ctk, b, a, count))
		return -ENOSPC;
	return (int64_t)count;
}

/* Tables that the swap emptied, or that were added for a swap that then failed. */
static void pswap_prune(struct ctk *ctk, struct pswap_step step)
{
	bool pruned = false;

	while (pswap_advance(&step)) {
		pruned |= ppt_prune(ctk, step.a, step.level);
		pruned |= ppt_prune(ctk, step.b, step.level);
	}
	if (pruned)
		pm_drain(); /* No entry may lead to a table once its page is handed out again. */
}

static struct pswap_step pswap_first_step(const struct ctk_swap *swap)
{
	return (struct pswap_step){.a = swap->a, .b = swap->b, .left = swap->pages * CTK_PAGE};
}

/* How many of the swaps' ranges meet the @len bytes at @addr. */
static unsigned int pswap_ranges_at(const struct ctk_swap *swaps, unsigned int count, uint64_t addr,
				    uint64_t len)
{
	unsigned int ranges = 0;

	for (const struct ctk_swap *swap = swaps; swap < swaps + count; swap++) {
		uint64_t size = swap->pages * CTK_PAGE;

		ranges += max64(addr, swap->a) < min64(addr + len, swap->a + size);
		ranges += max64(addr, swap->b) < min64(addr + len, swap->b + size);
	}
	return ranges;
}

static bool pswap_ranges_valid(const struct ctk *ctk, const struct ctk_swap *swaps,
			       unsigned int count)
{
	for (const struct ctk_swap *swap = swaps; swap < swaps + count; swap++) {
		if (!ctk_range_valid(ctk, swap->a, swap->pages) ||
		    !ctk_range_valid(ctk, swap->b, swap->pages) ||
		    pswap_ranges_at(swaps, count, swap->a, swap->pages * CTK_PAGE) > 1 ||
		    pswap_ranges_at(swaps, count, swap->b, swap->pages * CTK_PAGE) > 1)
			return false;
	}
	return true;
}

/* The word at @flag, or NULL if it cannot serve as a flag for these ranges. */
static uint64_t *pswap_find_flag(const struct ctk *ctk, uint64_t flag, const struct ctk_swap *swaps,
				 unsigned int count)
{
	uint64_t len = sizeof(uint64_t);

	if (flag % len || pswap_ranges_at(swaps, count, flag, len))
		return NULL;
	return ctk_resolve(ctk, flag, &len);
}

static int64_t pswap_log(struct ctk *ctk, const struct ctk_swap *swaps, unsigned int count,
			 const uint64_t *flag)
{
	const uint64_t one = 1;
	int64_t pairs = 0;

	for (unsigned int i = 0; i < count; i++) {
		struct pswap_step step = pswap_first_step(&swaps[i]);

		while (pswap_advance(&step)) {
			int64_t more = pswap_log_step(ctk, &step);

			if (more < 0)
				return more;
			pairs += more;
		}
	}
	if (flag && ctk_log_set(ctk, flag, &one, 1))
		return -ENOSPC;
	return pairs;
}

int64_t ctk_pswapv(struct ctk *ctk, const struct ctk_swap *swaps, unsigned int count, uint64_t flag,
		   unsigned int flags)
{
	uint64_t *word = NULL;
	int64_t pairs;

	if (count > CTK_MAX_SWAPS || !pswap_ranges_valid(ctk, swaps, count))
		return -EINVAL;
	if (flag != CTK_NO_FLAG) {
		word = pswap_find_flag(ctk, flag, swaps, count);
		if (!word)
			return -EFAULT;
	}

	pm_phase_enter(PM_PHASE_PSWAP);
	ctk_log_begin(ctk, ctk_keep_for(flags));
	if (word && pm_load64(word)) {
		pm_store64(word, 0);
		ctk->state->change.prepared = true;
	}

	pairs = pswap_log(ctk, swaps, count, word);
	if (pairs < 0)
		ctk_log_abort(ctk);
	else
		ctk_log_commit(ctk);
	for (unsigned int i = 0; i < count; i++)
		pswap_prune(ctk, pswap_first_step(&swaps[i]));
	pm_phase_leave();
	return pairs;
}

int64_t ctk_pswap(struct ctk *ctk, uint64_t a, uint64_t b, uint64_t pages, uint64_t flag,
		  unsigned int flags)
{
	const struct ctk_swap swap = {a, b, pages};

	return ctk_pswapv(ctk, &swap, 1, flag, flags);
}
