/* SPDX-License-Identifier: MIT */
/*
 * What a write or a truncate must know of the file's mappings. The paper does not go into mmap, and
 * a first reading can take it that there are none.
 *
 * A mapping leads straight to the file's pages, and no process can change another's page table. So
 * up to its `mapped_end` the pages stay where they are: a strict write does not swap them out, and
 * a truncate does not release them. Those of their bytes that lie past the file's end are zeros. A
 * file that moves to another partition takes its pages along, so that needs no care.
 */
#pragma once

#include "libctu/partitions/inode.h"

/* The inode's first mapping after @resource, which may be NULL; or NULL. */
struct resource *file_next_mapping(const struct ctu_fs *fs, uint64_t ino,
				   const struct resource *resource);

#define for_each_mapping(each, fs, ino)                                                            \
	for (struct resource * (each) = NULL; ((each) = file_next_mapping(fs, ino, each));)

/* How far the file's pages must stay where they are, for mappings; 0 if it has none. */
uint64_t file_mapped_end(const struct ctu_fs *fs, uint64_t ino);

/* Comes before holes in [start, end) of a locked file get pages, so that no mapping shows them. */
int file_revoke_holes(struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end);

/* Tells each process whose mapping now reaches past the end of the file. */
void file_announce_cut(struct ctu_fs *fs, const struct node *node);
