/* SPDX-License-Identifier: MIT */
/* ctU's superblock, and the fixed layout that follows from it. */
#pragma once

#include "fs.h"

/* The most inodes that an image of @pages may have. */
uint64_t super_max_inodes(uint64_t pages);
uint64_t super_checksum(const struct ctu_super *super);
void super_take_layout(struct ctu_fs *fs, const struct ctu_super *super);

/* Checks the superblock, and that all that mkfs backed still is; takes the layout from it. */
int super_load(struct ctu_fs *fs);

bool super_has_feature(const struct ctu_fs *fs, uint64_t feature);
/* Sets an incompatible feature's flag, under the allocator's lock. The next fence completes it. */
void super_use_feature(struct ctu_fs *fs, uint64_t feature);
