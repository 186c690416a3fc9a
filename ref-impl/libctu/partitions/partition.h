/* SPDX-License-Identifier: MIT */
/*
 * Each file lies in one partition: a range of addresses whose size is 4 KiB at level 0 (L0), and
 * eight times more at each next level. A partition is Empty, Allocated to a file, or Partitioned
 * into eight children of the level below. An L3 is the exception: it is split straight into L0, L1
 * or L2 children, with a bit for each. The data partition is the root of this tree.
 *
 * A partition is named by one word, its address plus its level, as an inode holds it.
 */
#pragma once

#include "libctu/log/tx.h"

#define PARTITION_CHILDREN 8U

static inline uint64_t partition_address(uint64_t partition)
{
	return align_down(partition, CTK_PAGE);
}

static inline unsigned int partition_level(uint64_t partition)
{
	return partition % CTK_PAGE;
}

/* 0 for no partition. */
static inline uint64_t partition_size(uint64_t partition)
{
	return partition ? ctk_level_size(partition_level(partition)) : 0;
}

static inline uint64_t partition_end(uint64_t partition)
{
	return partition_address(partition) + partition_size(partition);
}

/* The level of the smallest partition that holds @size bytes. */
static inline unsigned int partition_level_for(uint64_t size)
{
	unsigned int level = 0;

	while (ctk_level_size(level) < size)
		level++;
	return level;
}

/* How many children of @level an L3 has, the one that holds its header included. */
static inline unsigned int partition_bitmap_size(unsigned int level)
{
	return 1U << (3 * (CTU_BITMAP_LEVEL - level));
}

/* Where a header page keeps the states of the children of its partition of @level. */
static inline unsigned int partition_header_index(unsigned int level)
{
	return level - CTU_BITMAP_LEVEL - 1;
}

static inline unsigned int partition_child_state(uint64_t header, unsigned int child)
{
	return (header >> (8 * child)) & 0xff;
}

/* The state byte that a partition of @level, from L4 up, has in its parent's header. */
unsigned int partition_summary(uint64_t header, unsigned int level);

/* The header of a newly split partition of @level, from L4 up. */
uint64_t partition_new_header(unsigned int level);

/* A partition of @level with no page backed. If there is none, @tx fails with -ENOSPC. */
uint64_t partition_alloc(struct tx *tx, unsigned int level);

/* Frees @partition and its pages. A transaction that also allocates must do that first. */
void partition_free(struct tx *tx, uint64_t partition);

/* Releases the pages that discarded transactions left in Empty partitions. */
int partition_sweep(struct ctu_fs *fs);
