/* SPDX-License-Identifier: MIT */
/* Recovery, of a whole image after a crash and of one call after its process died. */
#pragma once

#include "libctu/layout/fs.h"

/* No other mount of the image is alive. */
int recover_image(struct ctu_fs *fs);
/* Makes ctU's metadata durable as it stands, which processes that died may not have. */
void recover_write_back(struct ctu_fs *fs);

/* The caller now holds @lock, whose last holder died. */
void recover_from_death(struct ctu_fs *fs, struct shared_lock *lock);

/* The steps that the two share. */

/* Redoes what is committed in the slots [first, end), and empties their staging partitions. */
int recover_slots(struct ctu_fs *fs, unsigned int first, unsigned int end);
/* Counts the inodes, and releases the pages that no partition or inode owns. */
int recover_allocator(struct ctu_fs *fs);
