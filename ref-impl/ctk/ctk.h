/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * ctK: a persistent virtual address space. It maps virtual pages to the pages of an image through
 * the persistent page table (PPT), and knows nothing of files.
 *
 * Addresses are relative: a virtual address counts from the start of ctFS's range, a physical one
 * from the start of the image. Functions return 0 or a negative errno, and what they changed is
 * durable when they return.
 *
 * ctk takes no lock. Its caller serialises everything but the calls that only read the PPT, which
 * may run beside a change to another range as long as each table that the two ranges share maps
 * some other page.
 */
#ifndef CTK_H
#define CTK_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define CTK_PAGE 4096ULL
#define CTK_HUGE_PAGE (512 * CTK_PAGE)
#define CTK_MIN_SIZE (1ULL << 20)
#define CTK_MAX_SIZE (1ULL << 44)
#define CTK_UUID_SIZE 16

/* Free pages that only calls with CTK_USE_RESERVE, and ctk_release(), may take. */
#define CTK_RESERVE 32U

/* Flags of ctk_back() and ctk_pswap(). */
#define CTK_ZERO 1U        /* new pages read as zeros, also after a crash */
#define CTK_AHEAD 2U       /* the pages are not needed yet, so 4 MiB more must stay free */
#define CTK_NO_HUGE 4U     /* 4 KiB pages only */
#define CTK_USE_RESERVE 8U /* may take most of the reserve */

struct ctk_state;

/* The pages that are known to be bad. It is volatile, and has ctk_bad_size() bytes. */
struct ctk_bad {
	uint64_t count;
	uint64_t bits[]; /* one for each page */
};

/* One process's view of an image. */
struct ctk {
	uint8_t *image;
	uint64_t pages;          /* physical pages in the image */
	uint64_t virtual_size;   /* two top-level partitions, in bytes */
	unsigned int top_level;  /* 9 to 11 */
	struct ctk_state *state; /* volatile; holds no pointer, so processes can share it */
	const char *why;         /* the cause of the last refusal of an image */
	struct ctk_bad *bad;     /* NULL, or zeroed by the caller. It outlasts ctk_recover() */
};

/* The bytes in a partition of @level: 4 KiB at L0, eight times more at each next level. */
static inline uint64_t ctk_level_size(unsigned int level)
{
	return CTK_PAGE << (3 * level);
}

static inline bool ctk_range_valid(const struct ctk *ctk, uint64_t addr, uint64_t pages)
{
	return addr % CTK_PAGE == 0 && addr <= ctk->virtual_size &&
	       pages <= (ctk->virtual_size - addr) / CTK_PAGE;
}

/* Writes an empty address space. It touches the first three pages only. */
int ctk_format(void *image, uint64_t size, const uint8_t uuid[CTK_UUID_SIZE]);

/*
 * Checks the superblock and fills in @ctk, but for its state. Writes nothing. Sets ctk->why and
 * returns -EMEDIUMTYPE for what is no ctFS image, -EOPNOTSUPP for a newer format, and -EUCLEAN for
 * a damaged or cut one.
 */
int ctk_open(struct ctk *ctk, void *image, uint64_t size);

/* The bytes that the caller must provide at ctk->state, aligned to 8. They need no clearing. */
size_t ctk_state_size(const struct ctk *ctk);

/*
 * Finishes an interrupted change, checks the PPT and rebuilds the state from it. The first user of
 * an image calls this, and so does the one that follows a user that died inside ctk. Sets ctk->why
 * and returns -EUCLEAN if the log or the PPT is damaged, or -EIO if a table lies in a bad page.
 */
int ctk_recover(struct ctk *ctk);

/*
 * Makes the log and the PPT durable as they stand. It comes before ctk_recover() if the last user
 * died while the machine ran on, as that may have been between a store and its flush.
 */
void ctk_write_back(const struct ctk *ctk);

/*
 * The memory behind @addr, or NULL in a hole. *@len is the most that the caller wants, and becomes
 * the length of the physical run or of the hole, if that is shorter.
 */
void *ctk_resolve(const struct ctk *ctk, uint64_t addr, uint64_t *len);

/* Whether @addr, which is in range, lies in a huge page. */
bool ctk_is_huge(const struct ctk *ctk, uint64_t addr);

/*
 * Gives a page to each hole in @pages pages at @addr. -ENOSPC changes nothing. A crash may leave
 * some of the holes filled.
 */
int ctk_back(struct ctk *ctk, uint64_t addr, uint64_t pages, unsigned int flags);

/* Turns @pages pages at @addr into a hole, atomically. It works on a full image. */
int ctk_release(struct ctk *ctk, uint64_t addr, uint64_t pages);

#define CTK_NO_FLAG (~0ULL)

/*
 * pswap: exchanges what @pages pages at @a and at @b map to, atomically. Holes move too.
 *
 * @flag is CTK_NO_FLAG, or the virtual address of an aligned 64-bit word, on a backed page outside
 * both ranges. The word is cleared first, and becomes 1 if and only if the swap takes effect,
 * across any crash.
 *
 * Returns the number of pairs of entries exchanged, -EINVAL for ranges that overlap, are unaligned
 * or lie outside the address space, -EFAULT for a bad flag, or -ENOSPC, with nothing swapped.
 */
int64_t ctk_pswap(struct ctk *ctk, uint64_t a, uint64_t b, uint64_t pages, uint64_t flag,
		  unsigned int flags);

struct ctk_swap {
	uint64_t a, b, pages;
};

#define CTK_MAX_SWAPS 2U

/* The same for @count pairs of ranges, all or none. No two of the ranges may overlap. */
int64_t ctk_pswapv(struct ctk *ctk, const struct ctk_swap *swaps, unsigned int count, uint64_t flag,
		   unsigned int flags);

/* Free pages, the reserve included. */
uint64_t ctk_free_pages(const struct ctk *ctk);

/* The pages that are backed among @pages pages at @addr. */
uint64_t ctk_backed_pages(const struct ctk *ctk, uint64_t addr, uint64_t pages);

/*
 * Checks that the log is idle, that the PPT is sound, has no empty table and owns no page twice,
 * and that the state agrees with it. @scratch is ctk_state_size() bytes. Writes nothing to the
 * image. Sets ctk->why and returns -EUCLEAN if not.
 */
int ctk_check(struct ctk *ctk, void *scratch);

/* Bad pages, by their offsets in the image. Looking for one may run beside any change. */

size_t ctk_bad_size(uint64_t pages);

static inline bool ctk_has_bad(const struct ctk *ctk)
{
	return __builtin_expect(ctk->bad && __atomic_load_n(&ctk->bad->count, __ATOMIC_RELAXED), 0);
}

/* The first offset in [page, end) that lies in a bad page; else @end. */
uint64_t ctk_find_bad(const struct ctk *ctk, uint64_t page, uint64_t end);

static inline bool ctk_is_bad(const struct ctk *ctk, uint64_t offset)
{
	return ctk_has_bad(ctk) && ctk_find_bad(ctk, offset, offset + 1) == offset;
}

/* Notes a page as bad, so that it is never handed out again. Says whether that is news. */
bool ctk_retire(const struct ctk *ctk, uint64_t page);

/* Whether @addr, which is in range, leads to a bad page or through one. It loads from none. */
bool ctk_is_lost(const struct ctk *ctk, uint64_t addr);

#ifdef __cplusplus
}
#endif

#endif
