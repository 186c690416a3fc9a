/* SPDX-License-Identifier: MIT */
/*
 * A directory is a file of one-page buckets, and the hash of a name, its key, says which bucket has
 * its entry. So a lookup reads one page, however large the directory is. A bucket that is full is
 * split in two by the next bit of the keys, and no other is touched. bucket.h says where each lies.
 *
 * The caller holds the directory's lock.
 */
#pragma once

#include "libctu/partitions/inode.h"

/* A name of 1 to CTU_NAME_MAX bytes. */
struct name {
	const char *text;
	size_t len;
	uint64_t key;
};

/* An entry, or room for one. It is good until the directory next makes room. */
struct dir_place {
	uint64_t address; /* of the bucket */
	struct ctu_bucket *bucket;
	unsigned int cell;
};

/* The entry for @name, or NULL. */
const struct ctu_entry *dir_find(const struct ctu_fs *fs, const struct node *dir,
				 const struct name *name, struct dir_place *place);

/* A walk in the order of keys, while the directory does not change. Set only the first key. */
struct dir_cursor {
	uint64_t key; /* where the next bucket is entered */
	const struct ctu_bucket *bucket;
	uint64_t left; /* a bit for each cell of @bucket whose entry is still to come */
};

/* The next entry, or NULL. */
const struct ctu_entry *dir_next(const struct ctu_fs *fs, const struct node *dir,
				 struct dir_cursor *cursor);

/* In a read-only mount, the count of a directory that had entries in a bad page. */
#define DIR_ENTRIES_UNKNOWN UINT64_MAX

static inline bool dir_has_lost_names(const struct ctu_fs *fs, const struct node *dir)
{
	return fs->read_only && dir->inode->entries == DIR_ENTRIES_UNKNOWN;
}

/* Whether a lookup is likely to miss the cache, so that fetching ahead pays. */
static inline bool dir_is_large(const struct node *dir)
{
	return dir->inode->size > 8 * CTK_PAGE;
}

/*
 * Finds room for a new name, and splits buckets until there is some. Each split is a transaction
 * of its own, and changes nothing that a reader sees. The call will go on to take @inodes inodes.
 */
int dir_make_room(struct call *call, const struct node *dir, const struct name *name,
		  struct dir_place *place, uint64_t inodes);

void dir_insert(struct tx *tx, const struct node *dir, const struct name *name,
		struct dir_place *place, uint64_t ino, uint8_t type);

/* Has an entry name another inode. */
void dir_repoint(struct tx *tx, const struct dir_place *place, uint64_t ino, uint8_t type);

/* With its last entry, a directory loses its partition. */
void dir_remove(struct tx *tx, const struct node *dir, const struct dir_place *place);
