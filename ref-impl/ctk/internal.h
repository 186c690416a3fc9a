/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What ctk's source files share. */
#ifndef CTK_INTERNAL_H
#define CTK_INTERNAL_H

#include "format.h"
#include "pm.h"

/* The change that is being put together. Nothing of it shows before ctk_log_commit(). */
struct ctk_change {
	uint64_t page;     /* the log page that the body is bound for */
	uint64_t record;   /* index of the body's last record */
	uint64_t targets;  /* words of the image that the change sets */
	uint64_t checksum; /* of the log pages already written */
	bool prepared;     /* stores are in flight that must be durable before it shows */
	struct ctk_log_part part;
};

/* The page allocator sees the image as blocks of one huge page each. */
struct ctk_pool {
	uint64_t blocks;
	uint64_t free_pages;
	uint64_t recent; /* the block that the last small page came from */
	/*
	 * A bit for each block that is all free, a bit for each that is partly free, a bit for each
	 * page in use, and a count of those for each block. Last, a bit for each block that is
	 * partly free and may have a free word of pages.
	 */
	uint64_t words[];
};

struct ctk_state {
	uint64_t keep; /* free pages that the running call must leave */
	struct ctk_change change;
	uint64_t draft[PPT_PGD][PPT_ENTRIES]; /* new tables are drafted here, one a level */
	uint64_t pool[];                      /* a struct ctk_pool */
};

/* ctk_release() may have to split a huge page at each end of its range before it frees any. */
#define CTK_RELEASE_RESERVE 2U

static inline int ctk_refuse(struct ctk *ctk, int err, const char *why)
{
	ctk->why = why;
	return err;
}

static inline uint64_t ctk_keep_for(unsigned int flags)
{
	return flags & CTK_USE_RESERVE ? CTK_RELEASE_RESERVE : CTK_RESERVE;
}

/* pool.c. Pages are named by their offset in the image; 0 means that there is none. */

static inline struct ctk_pool *ctk_pool(const struct ctk *ctk)
{
	return (struct ctk_pool *)ctk->state->pool;
}

size_t ctk_pool_size(uint64_t pages);
void ctk_pool_init(struct ctk_pool *pool, uint64_t pages);
/* Marks a page as in use. False if it, or any part of it, already was. */
bool ctk_pool_claim(struct ctk_pool *pool, uint64_t page, bool huge);
bool ctk_pool_equal(const struct ctk_pool *a, const struct ctk_pool *b);
uint64_t ctk_page_alloc(struct ctk *ctk, bool huge);
/* Takes from 1 to *@count small pages that follow each other, and sets *@count. */
uint64_t ctk_run_alloc(struct ctk *ctk, uint64_t *count);
void ctk_run_free(struct ctk *ctk, uint64_t page, uint64_t count);

static inline void ctk_page_free(struct ctk *ctk, uint64_t page, bool huge)
{
	ctk_run_free(ctk, page, huge ? PPT_ENTRIES : 1);
}

/* bad.c. Marks the bad pages in [page, end) as in use. */
void ctk_claim_bad(const struct ctk *ctk, struct ctk_pool *pool, uint64_t page, uint64_t end);

/* log.c */

static inline uint64_t record_offset(uint64_t record)
{
	return record & CTK_RECORD_OFFSET_MASK;
}

static inline uint64_t record_count(uint64_t record)
{
	return (record & ~CTK_RECORD_CLEAR) >> CTK_RECORD_COUNT_SHIFT;
}

static inline uint64_t record_words(uint64_t record)
{
	return 1 + (record & CTK_RECORD_CLEAR ? 0 : record_count(record));
}

static inline uint64_t record_end(uint64_t record)
{
	return record_offset(record) + record_count(record) * sizeof(uint64_t);
}

void ctk_log_begin(struct ctk *ctk, uint64_t keep);
/* Whether one more word can be set without a second log page. */
bool ctk_log_has_room(const struct ctk *ctk);
int ctk_log_set(struct ctk *ctk, const uint64_t *target, const uint64_t *values, uint64_t count);
int ctk_log_clear(struct ctk *ctk, const uint64_t *target, uint64_t count);
void ctk_log_commit(struct ctk *ctk);
void ctk_log_abort(struct ctk *ctk);
int ctk_log_replay(struct ctk *ctk);
bool ctk_log_idle(const struct ctk *ctk);

/* ppt.c */

/* The bytes that one entry of a table at @level maps. */
static inline uint64_t ppt_span(unsigned int level)
{
	return CTK_PAGE << (9 * level);
}

static inline unsigned int ppt_index(uint64_t addr, unsigned int level)
{
	return (addr >> (12 + 9 * level)) % PPT_ENTRIES;
}

/* Where the part of [addr, end) under @addr's entry at @level ends. */
static inline uint64_t ppt_entry_end(uint64_t addr, uint64_t end, unsigned int level)
{
	return min64(end, align_down(addr, ppt_span(level)) + ppt_span(level));
}

static inline uint64_t ppt_page(uint64_t entry)
{
	return align_down(entry, CTK_PAGE);
}

static inline bool ppt_is_leaf(uint64_t entry, unsigned int level)
{
	return level == PPT_PTE || (entry & PPT_HUGE);
}

static inline uint64_t *ppt_table(const struct ctk *ctk, uint64_t entry)
{
	return (uint64_t *)(ctk->image + ppt_page(entry));
}

static inline uint64_t *ppt_root(const struct ctk *ctk)
{
	return ppt_table(ctk, CTK_ROOT_AT);
}

static inline bool ppt_all_zero(const uint64_t *entries, size_t count)
{
	return pm_skip_zeros(entries, count) == count;
}

/* Walks towards @addr's entry at *@level. A hole or a huge page stops it, and raises *@level. */
static inline uint64_t *ppt_walk(const struct ctk *ctk, uint64_t addr, unsigned int *level)
{
	uint64_t *entry = ppt_root(ctk) + ppt_index(addr, PPT_PGD);
	unsigned int at = PPT_PGD;

#pragma GCC unroll 3
	for (; at > *level; at--) {
		uint64_t value = pm_load64(entry);

		if ((value & (PPT_PRESENT | PPT_HUGE)) != PPT_PRESENT)
			break;
		entry = ppt_table(ctk, value) + ppt_index(addr, at - 1);
	}
	*level = at;
	return entry;
}

/* Moves *@addr to the first entry of @table in use below @end, and returns it; or NULL. */
uint64_t *ppt_next(uint64_t *table, unsigned int level, uint64_t *addr, uint64_t end);
/* @addr's entry at @level, after adding tables and splitting a huge page. NULL if out of space. */
uint64_t *ppt_reach(struct ctk *ctk, uint64_t addr, unsigned int level);
/* Unlinks any empty tables above @addr's entry at @level, and says if it did. Does not drain. */
bool ppt_prune(struct ctk *ctk, uint64_t addr, unsigned int level);

#endif
