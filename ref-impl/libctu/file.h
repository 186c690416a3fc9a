/* SPDX-License-Identifier: MIT */
/*
 * A file's bytes. The caller holds the inode's lock, and has checked sizes against the limits.
 *
 * What lies past the end of a file is undefined, and pages there belong to the file all the same.
 * So an append writes into pages that were never zeroed, and shows them by setting the size. What
 * extends a file without writing zeroes the pages that it finds in the gap.
 */
#ifndef CTU_FILE_H
#define CTU_FILE_H

#include "inode.h"

/* How far an open file of @size may have pages: a large one may fill the huge page at its end. */
static inline uint64_t file_backing_limit(uint64_t size)
{
	return align_up(size, size > CTK_HUGE_PAGE ? CTK_HUGE_PAGE : CTK_PAGE);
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
int file_truncate(struct call *call, const struct node *node, uint64_t size);
int file_allocate(struct call *call, const struct node *node, uint64_t offset, uint64_t end);

/* Sets the modification and change times, for stores through a mapping. */
int file_stamp(struct call *call, const struct node *node);

/*
 * Readies [offset, end) for a mapping: gives it pages, and zeroes all past the file's end. Nothing
 * that a reader sees changes. Those pages go with the next trim, unless a hold has pinned them.
 */
int file_expose(struct call *call, const struct node *node, uint64_t offset, uint64_t end);

#endif
