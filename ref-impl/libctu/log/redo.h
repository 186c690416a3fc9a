/* SPDX-License-Identifier: MIT */
/* The redo log on the medium: writing, committing, applying and replaying a slot. */
#pragma once

#include "libctu/layout/space.h"

static inline uint64_t record_target(enum ctu_record_kind kind, uint64_t addr)
{
	return (uint64_t)kind << CTU_RECORD_KIND_SHIFT | addr;
}

static inline unsigned int record_kind(const struct ctu_record *record)
{
	return record->target >> CTU_RECORD_KIND_SHIFT;
}

static inline uint64_t record_address(const struct ctu_record *record)
{
	return record->target & ((1ULL << CTU_RECORD_KIND_SHIFT) - 1);
}

/* Writes the records and commits them, with any @swaps. An error leaves the slot uncommitted. */
int redo_commit(struct ctu_fs *fs, unsigned int slot, struct ctu_log *log,
		const struct ctk_swap *swaps, unsigned int swap_count, unsigned int flags);

/* Carries out committed records, and retires their slot. @written is as in struct tx, or NULL. */
int redo_apply(struct ctu_fs *fs, unsigned int slot, const struct ctu_log *log,
	       const void *written);

/* Redoes @slot's transaction if it is committed. -EUCLEAN if it is damaged. */
int redo_replay(struct ctu_fs *fs, unsigned int slot);
