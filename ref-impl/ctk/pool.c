// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The page allocator. It is volatile: a page is in use exactly if the PPT reaches it, so recovery
 * rebuilds all of this, and an allocation needs no log.
 *
 * Small pages come from blocks that are already broken into, which keeps the others whole for
 * huge pages. Long runs are taken a whole word of the bitmap at a time: if they filled the gaps,
 * each strict overwrite would leave its file in smaller pieces.
 */
#include "internal.h"

#define BLOCK_PAGES PPT_ENTRIES
#define BLOCK_WORDS (BLOCK_PAGES / 64)

static uint64_t summary_words(uint64_t blocks)
{
	return (blocks + 63) / 64;
}

/* The words of the arrays behind a struct ctk_pool that follow from the PPT alone. */
static uint64_t exact_words(uint64_t blocks)
{
	return 2 * summary_words(blocks) + blocks * BLOCK_WORDS + (blocks + 3) / 4;
}

static uint64_t *whole_blocks(struct ctk_pool *pool)
{
	return pool->words;
}

static uint64_t *partial_blocks(struct ctk_pool *pool)
{
	return pool->words + summary_words(pool->blocks);
}

static uint64_t *page_bits(struct ctk_pool *pool)
{
	return pool->words + 2 * summary_words(pool->blocks);
}

static uint16_t *block_counts(struct ctk_pool *pool)
{
	return (uint16_t *)(page_bits(pool) + pool->blocks * BLOCK_WORDS);
}

static uint64_t *roomy_blocks(struct ctk_pool *pool)
{
	return pool->words + exact_words(pool->blocks);
}

static void bit_assign(uint64_t *bits, uint64_t index, bool value)
{
	bits[index / 64] = (bits[index / 64] & ~(1ULL << index % 64)) | (uint64_t)value
										<< index % 64;
}

/* The first block in a summary, or pool->blocks. */
static uint64_t summary_first(const struct ctk_pool *pool, const uint64_t *summary)
{
	uint64_t words = summary_words(pool->blocks);
	uint64_t word = pm_skip_zeros(summary, words);

	return word == words ? pool->blocks : word * 64 + __builtin_ctzll(summary[word]);
}

/* Counts @pages more pages of @block as in use; fewer, if it is negative. */
static void block_account(struct ctk_pool *pool, uint64_t block, int pages)
{
	uint16_t *count = &block_counts(pool)[block];
	unsigned int before = *count;
	unsigned int after = before + pages;

	ctk_assert(after <= BLOCK_PAGES);
	*count = after;
	pool->free_pages -= pages;
	if (before % BLOCK_PAGES && after % BLOCK_PAGES)
		return;
	bit_assign(whole_blocks(pool), block, after == 0);
	bit_assign(partial_blocks(pool), block, after % BLOCK_PAGES);
	bit_assign(roomy_blocks(pool), block, after % BLOCK_PAGES);
}

size_t ctk_pool_size(uint64_t pages)
{
	uint64_t blocks = (pages + BLOCK_PAGES - 1) / BLOCK_PAGES;

	return sizeof(struct ctk_pool) +
	       (exact_words(blocks) + summary_words(blocks)) * sizeof(uint64_t);
}

void ctk_pool_init(struct ctk_pool *pool, uint64_t pages)
{
	uint64_t blocks = (pages + BLOCK_PAGES - 1) / BLOCK_PAGES;
	uint64_t rounded = blocks * BLOCK_PAGES;
	uint64_t *bits;

	memset(pool, 0, ctk_pool_size(pages));
	pool->blocks = blocks;
	pool->free_pages = rounded;
	memset(whole_blocks(pool), 0xff, blocks / 64 * sizeof(uint64_t));
	if (blocks % 64)
		whole_blocks(pool)[blocks / 64] = (1ULL << blocks % 64) - 1;

	/* The part of the last block that lies past the image is in use for good. */
	bits = page_bits(pool);
	for (uint64_t page = pages; page < rounded; page = align_down(page, 64) + 64)
		bits[page / 64] = ~0ULL << page % 64;
	block_account(pool, blocks - 1, (int)(rounded - pages));

	for (uint64_t page = 0; page < CTK_FIXED_PAGES; page++)
		ctk_pool_claim(pool, page * CTK_PAGE, false);
}

bool ctk_pool_claim(struct ctk_pool *pool, uint64_t page, bool huge)
{
	uint64_t index = page / CTK_PAGE;
	uint64_t block = index / BLOCK_PAGES;
	uint64_t *word = &page_bits(pool)[index / 64];

	if (huge) {
		if (block_counts(pool)[block])
			return false;
		memset(word, 0xff, BLOCK_WORDS * sizeof(*word));
	} else {
		if (*word >> index % 64 & 1)
			return false;
		*word |= 1ULL << index % 64;
	}
	block_account(pool, block, huge ? BLOCK_PAGES : 1);
	return true;
}

bool ctk_pool_equal(const struct ctk_pool *a, const struct ctk_pool *b)
{
	return a->blocks == b->blocks && a->free_pages == b->free_pages &&
	       memcmp(a->words, b->words, exact_words(a->blocks) * sizeof(uint64_t)) == 0;
}

/* The index of a free page. There is one. */
static uint64_t pool_find_small(struct ctk_pool *pool)
{
	uint64_t block = pool->recent;
	const uint64_t *bits = page_bits(pool);
	uint64_t word;

	if (block_counts(pool)[block] % BLOCK_PAGES == 0) {
		block = summary_first(pool, partial_blocks(pool));
		if (block == pool->blocks)
			block = summary_first(pool, whole_blocks(pool));
		pool->recent = block;
	}
	ctk_assert(block < pool->blocks);
	for (word = block * BLOCK_WORDS; !~bits[word]; word++)
		;
	return word * 64 + __builtin_ctzll(~bits[word]);
}

/* The index of a page that starts a free word of the bitmap; or of any free page. */
static uint64_t pool_find_run(struct ctk_pool *pool)
{
	const uint64_t *bits = page_bits(pool);
	uint64_t block;

	while ((block = summary_first(pool, roomy_blocks(pool))) < pool->blocks) {
		for (uint64_t word = block * BLOCK_WORDS; word < (block + 1) * BLOCK_WORDS;
		     word++) {
			if (!bits[word])
				return word * 64;
		}
		bit_assign(roomy_blocks(pool), block, false);
	}
	block = summary_first(pool, whole_blocks(pool));
	return block < pool->blocks ? block * BLOCK_PAGES : pool_find_small(pool);
}

/* @count bits, from bit @first of a word on. */
static uint64_t bit_run(uint64_t first, uint64_t count)
{
	return ~0ULL >> (64 - count) << first;
}

uint64_t ctk_run_alloc(struct ctk *ctk, uint64_t *count)
{
	struct ctk_pool *pool = ctk_pool(ctk);
	uint64_t index, taken, length;
	uint64_t *word;

	if (pool->free_pages <= ctk->state->keep)
		return 0;

	index = *count < 64 ? pool_find_small(pool) : pool_find_run(pool);
	word = &page_bits(pool)[index / 64];
	taken = *word >> index % 64;
	length = taken ? (uint64_t)__builtin_ctzll(taken) : 64 - index % 64;
	*count = min64(min64(*count, length), pool->free_pages - ctk->state->keep);
	*word |= bit_run(index % 64, *count);
	block_account(pool, index / BLOCK_PAGES, (int)*count);
	return index * CTK_PAGE;
}

uint64_t ctk_page_alloc(struct ctk *ctk, bool huge)
{
	struct ctk_pool *pool = ctk_pool(ctk);
	uint64_t block, one = 1;

	if (!huge)
		return ctk_run_alloc(ctk, &one);

	block = summary_first(pool, whole_blocks(pool));
	if (block == pool->blocks || pool->free_pages < ctk->state->keep + BLOCK_PAGES)
		return 0;
	ctk_pool_claim(pool, block * CTK_HUGE_PAGE, true);
	return block * CTK_HUGE_PAGE;
}

void ctk_run_free(struct ctk *ctk, uint64_t page, uint64_t count)
{
	struct ctk_pool *pool = ctk_pool(ctk);
	uint64_t end = page / CTK_PAGE + count;

	for (uint64_t index = page / CTK_PAGE, length; index < end; index += length) {
		uint64_t *word = &page_bits(pool)[index / 64];

		length = min64(end - index, 64 - index % 64);
		*word &= ~bit_run(index % 64, length);
		if (!*word)
			bit_assign(roomy_blocks(pool), index / BLOCK_PAGES, true);
		block_account(pool, index / BLOCK_PAGES, -(int)length);
	}
	if (ctk_has_bad(ctk))
		ctk_claim_bad(ctk, pool, page, end * CTK_PAGE);
}

uint64_t ctk_free_pages(const struct ctk *ctk)
{
	return ctk_pool(ctk)->free_pages;
}
