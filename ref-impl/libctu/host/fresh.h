/* SPDX-License-Identifier: MIT */
/*
 * Format 1 keeps no second copy of anything, and every file hangs on a few pages: two superblocks,
 * and the tables that lead to ctU's. But those hold little that cannot be worked out again. mkfs
 * always lays out an image of one size in the same way, and what it has placed never moves.
 */
#pragma once

#include "libctu/layout/fs.h"

/* Writes ctk's superblock into @image, as far as its root table and its @size tell. */
void fresh_ctk_super(uint8_t *image, uint64_t size);

/*
 * Gives the table at @offset, which maps from @addr at @level, those entries that mkfs made. Any
 * other page of the image is read only after a call of @fetch. 0 or -ENOMEM.
 */
int fresh_table(const struct ctk *ctk, uint64_t offset, uint64_t addr, unsigned int level,
		void (*fetch)(void *context, uint64_t offset), void *context);

/* Writes ctU's superblock, with a new seed. False if the pages that follow tell no layout. */
bool fresh_ctu_super(const struct ctu_fs *fs, struct ctu_super *super);
