/* SPDX-License-Identifier: MIT */
/*
 * A file's bytes. The caller holds the inode's lock, and has checked sizes against the limits.
 *
 * What lies past the end of a file is undefined, and pages there belong to the file all the same.
 * So an append writes into pages that were never zeroed, and shows them by setting the size. What
 * extends a file without writing zeroes the pages that it finds in the gap.
 */
#pragma once

#include "mapped.h"

/* How far an open file of @size may have pages: a large one may fill the huge page at its end. */
static inline uint64_t file_backing_limit(uint64_t size)
{
	return align_up(size, size > CTK_HUGE_PAGE ? CTK_HUGE_PAGE : CTK_PAGE);
}

/* How far the file has pages for good: to its end, or as far as fallocate was told to keep. */
static inline uint64_t file_reach(const struct node *node)
{
	return max64(node->inode->size, node->inode->kept);
}

/* Whether growing to @size is more than the format or RLIMIT_FSIZE allows. */
static inline bool file_exceeds_limit(const struct ctu_fs *fs, const struct node *node,
				      uint64_t size)
{
	return size > node->inode->size && size > shared_load(&fs->size_limit);
}

/* Whether a call that touches @pages is sure of its space, for those that cannot give it back. */
static inline bool file_surely_fits(struct ctu_fs *fs, uint64_t pages)
{
	return fs->backend->free_pages(fs) >= CTK_RESERVE + pages + pages / 64 + CTU_ENOSPC_SLACK;
}

/* resize.c. Moving and trimming change nothing that a reader sees. */

/* Moves the file to a partition that holds @size bytes, if its own is too small. */
int file_upgrade(struct call *call, const struct node *node, uint64_t size, unsigned int flags);

/* Gives back the unmapped pages past the end, and moves the file down to the smallest partition. */
int file_trim(struct call *call, const struct node *node);

/* A first partition, whose page starts with @data, for a directory or link that has none. */
uint64_t file_first_page(struct tx *tx, const void *data, size_t len);

/* write.c. Each of these also sets the times, and clears set-id bits as Linux does. */

int file_write(struct call *call, const struct node *node, uint64_t offset, const void *buf,
	       uint64_t len);
/* Follows a file_write() that gave -EIO, and replaces the bad pages if the write covers them. */
int file_rewrite(struct call *call, const struct node *node, uint64_t offset, const void *buf,
		 uint64_t len);
int file_truncate(struct call *call, const struct node *node, uint64_t size);

/* Sets the modification and change times, for stores through a mapping. */
int file_stamp(struct call *call, const struct node *node);

/* write.c: the steps that fallocate and mappings share. */

/* The inode as a call leaves it. */
struct outcome {
	uint64_t size;
	uint64_t mode;
	int64_t now;
};

struct outcome file_outcome(const struct call *call, const struct node *node, uint64_t size);
void file_log_outcome(struct tx *tx, const struct node *node, const struct outcome *outcome);

/* Makes all that the call has written durable, and then, atomically, the inode. */
int file_publish(struct call *call, const struct node *node, const struct outcome *outcome);

/* Backs [offset, end). Nothing that a reader sees changes, and after an error it takes no space. */
int file_back(struct call *call, const struct node *node, uint64_t offset, uint64_t end);

/* Makes the bytes from the end of the file up to @end read as zeros. */
void file_zero_gap(struct call *call, const struct node *node, uint64_t end);

/*
 * Follows that, before the gap shows, as a bad page has not been zeroed. One that lies wholly past
 * the end and below @limit becomes a hole. -EIO if it is mapped, or is the file's last page.
 */
int file_clear_bad_gap(struct call *call, const struct node *node, uint64_t limit);

/* Follows a commit that cut the file down from @old_size, or left its size as it was. */
int file_cut(struct call *call, const struct node *node, uint64_t old_size);
