/* SPDX-License-Identifier: MIT */
/* The one mode of fallocate that madvise needs too. */
#ifndef CTU_ALLOCATE_H
#define CTU_ALLOCATE_H

#include "libctu/files/file.h"

/* The caller holds the inode's lock, and that of the mount's mappings if it has one. */
int file_punch(struct call *call, const struct node *node, uint64_t offset, uint64_t end);

#endif
