/* SPDX-License-Identifier: MIT */
/*
 * Transactions: ctU's redo log.
 *
 * Updates collect in memory, and reach the image only in tx_commit(). The first error sticks and
 * makes tx_commit() discard everything, so the steps in between need no checks of their own.
 *
 * Bytes that nothing refers to yet (a new inode, a name, data past the end of a file) are written
 * in place before the commit, and are durable by the time it is.
 */
#pragma once

#include "call.h"
#include "libctu/layout/space.h"

#define TX_MAX_FRESH 12 /* a header page for each level, an inode page and a first page */

struct tx {
	struct ctu_fs *fs;
	unsigned int slot;
	int err;
	unsigned int flags; /* for ctk, when the transaction needs pages: 0 or CTK_USE_RESERVE */
	bool allocating;    /* it holds the allocator's lock */
	int inodes_added;
	/* What tx_write() logged, if still at hand: streaming took the log out of the cache. */
	const void *written;
	uint64_t staged_end; /* the staging partition may have pages up to here; or 0 */

	unsigned int swap_count;
	struct ctk_swap swaps[CTK_MAX_SWAPS];

	struct space_cursor cursor; /* a partition's headers mostly share a page */

	unsigned int fresh_count;
	uint64_t fresh[TX_MAX_FRESH];

	struct ctu_log log; /* last, as its records need no clearing */
};

/* Takes a log slot. The call takes no more inode locks until tx_commit(), which must follow. */
void tx_begin(struct tx *tx, struct call *call);

/* Makes all of it durable, or none of it, and gives the slot back. */
int tx_commit(struct tx *tx);

/* Keeps the first error. Returns whether there is none. */
bool tx_check(struct tx *tx, int err);

/* Fails it with -EIO if a page of [addr, end), which it has read or written, is bad. */
static inline void tx_check_range(struct tx *tx, uint64_t addr, uint64_t end)
{
	if (space_is_bad(tx->fs, addr, end))
		tx_check(tx, -EIO);
}

/* The word at @addr, as it will be after the commit. */
uint64_t tx_get(struct tx *tx, uint64_t addr);
void tx_set(struct tx *tx, uint64_t addr, uint64_t value);

/* Turns [addr, end) into a hole. Nothing in it may be set afterwards. */
void tx_release(struct tx *tx, uint64_t addr, uint64_t end);

/* Overwrites bytes that are backed; over CTU_SLOT_DATA, by way of staging. Once a transaction. */
void tx_write(struct tx *tx, uint64_t addr, const void *buf, uint64_t len);

/*
 * The same in two steps. This backs @len bytes of staging, and returns their address. The commit
 * copies what the caller has put there to @addr, which must be backed by then.
 */
uint64_t tx_stage_copy(struct tx *tx, uint64_t addr, uint64_t len);

/* Zeroes what is backed of [addr, end), and needs no space. Not together with any staging. */
void tx_zero(struct tx *tx, uint64_t addr, uint64_t end);

/* A pswap that takes effect together with the rest. At most CTK_MAX_SWAPS times a transaction. */
void tx_swap(struct tx *tx, uint64_t a, uint64_t b, uint64_t pages);

/*
 * Backs staging pages that the commit swaps with those of [addr, end), and returns their address.
 * Both ends are aligned to pages. The pages that come out of the swap are released.
 */
uint64_t tx_stage(struct tx *tx, uint64_t addr, uint64_t end);

/* Takes the allocator's lock, until the transaction ends. */
void tx_lock_allocator(struct tx *tx);

/* Backs a page that only this transaction gives an owner. It is released if that is discarded. */
void tx_back_fresh(struct tx *tx, uint64_t addr, unsigned int flags);
