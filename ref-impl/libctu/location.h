/* SPDX-License-Identifier: MIT */
/*
 * The way back from an open file to its path. An inode does not know its names, and a search would
 * take time in proportion to a directory. So the key of the name is remembered, in volatile memory:
 * for each directory, and for each open file, which may be one of several links.
 */
#ifndef CTU_LOCATION_H
#define CTU_LOCATION_H

#include "path.h"

/* Walks come by here all the time, so they store only news. */
static inline void location_note_directory(const struct ctu_fs *fs, uint64_t ino, uint64_t key)
{
	if (shared_load(&fs->uses[ino].key) != key)
		shared_store(&fs->uses[ino].key, key);
}

/* The open file @file has been opened by the name @at, or else as the descriptor @fd's file. */
void location_opened(const struct ctu_fs *fs, uint32_t file, const struct lookup *at, int fd);

/* Follows a commit that made @from's name that of @to, or removed it if @to is NULL. */
void location_moved(const struct ctu_fs *fs, const struct lookup *from, const struct lookup *to);

#endif
