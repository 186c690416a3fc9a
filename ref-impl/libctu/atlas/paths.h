/* SPDX-License-Identifier: MIT */
/*
 * The way back from an inode to a path. An inode does not hold its name, so all directories are
 * read once, from the root down, and each inode keeps the first entry that led to it. Nothing that
 * is read is trusted: a damaged tree gives fewer paths, and never a loop.
 */
#pragma once

#include "libctu/partitions/inode.h"
#include "words.h"

struct path_link {
	const struct ctu_entry *entry; /* NULL for the root, and for an inode with no path */
	uint32_t parent;
	uint32_t next; /* the inode that was reached after this one */
};

struct paths {
	struct path_link *links; /* by inode; they start zeroed */
	uint64_t end;            /* their number, which is more than the root's */
};

void paths_read(struct paths *paths, const struct ctu_fs *fs);

static inline bool paths_lead_to(const struct paths *paths, uint64_t ino)
{
	return ino == CTU_ROOT_INO || (paths->links && ino < paths->end && paths->links[ino].entry);
}

/* The path of an inode that has one, and then the name in @entry, if given. Both may be shortened.
 */
void paths_say(const struct paths *paths, uint64_t ino, const struct ctu_entry *entry,
	       struct words *words);

/* Whether @inode's partition can be one. Nothing else of the inode need be sound. */
bool partition_is_credible(const struct ctu_fs *fs, const struct ctu_inode *inode);

/* The entry that starts in @cell, or NULL if none does or its name would leave the bucket. */
const struct ctu_entry *bucket_entry_at(const struct ctu_bucket *bucket, unsigned int cell);

/* Goes through a directory's entries by page, whatever their hashes say. */
struct dir_scan {
	const struct ctu_fs *fs;
	uint64_t addr, end; /* of the next cell, and of the directory */
	uint64_t steps;     /* pages and holes that may still be looked at */
};

struct dir_scan dir_scan_new(const struct ctu_fs *fs);
/* Turns to another inode. One that is no directory has no entries. */
void dir_scan_start(struct dir_scan *scan, uint64_t ino);
const struct ctu_entry *dir_scan_next(struct dir_scan *scan);
