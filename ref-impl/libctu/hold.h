/* SPDX-License-Identifier: MIT */
/* The holds on an inode: its descriptors and mappings, in all processes. The inode is locked. */
#ifndef CTU_HOLD_H
#define CTU_HOLD_H

#include "inode.h"
#include "item.h"

static inline bool inode_is_held(const struct ctu_fs *fs, uint64_t ino)
{
	return item_load(&fs->uses[ino].holds) != 0;
}

/* Makes two blank items an open file and its first hold, a descriptor whose number is set. */
void hold_open(struct ctu_fs *fs, uint32_t hold, uint32_t file, uint64_t ino, int flags);

/* Makes a blank item, with the fields of its @kind set, one more hold on @other's open file. */
void hold_share(struct ctu_fs *fs, uint32_t hold, enum item_kind kind, uint32_t other);

/* Frees a hold, and all that only it kept: its open file, locks, pages, or the inode itself. */
int hold_drop(struct call *call, uint32_t hold, const struct node *node);

/* The inode's first mapping after @item, which may be NULL; or NULL. */
struct item *hold_next_mapping(const struct ctu_fs *fs, uint64_t ino, const struct item *item);

/* How far the file's pages must stay where they are, for mappings; 0 if it has none. */
uint64_t hold_pinned(const struct ctu_fs *fs, uint64_t ino);

/* These two are for what a death has left. */
bool hold_is_listed(const struct ctu_fs *fs, uint32_t hold);
void hold_mend_list(struct ctu_fs *fs, uint64_t ino);

#endif
