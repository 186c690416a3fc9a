/* SPDX-License-Identifier: MIT */
/*
 * References to open files. Each descriptor and each mapping, in any process, is one, and an inode
 * has a list of them. Those to one open file are neighbours in it, so the last of them is known
 * without a count. The caller holds the inode's lock.
 */
#pragma once

#include "libctu/files/file.h"
#include "resource.h"

/* Makes two blank resources an open file and its first reference, a descriptor with its fd set. */
void file_ref_open(struct ctu_fs *fs, uint32_t ref, uint32_t file, uint64_t ino, int flags);

/* Makes a blank resource, with its @kind's fields set, another reference to @other's open file. */
void file_ref_share(struct ctu_fs *fs, uint32_t ref, enum resource_kind kind, uint32_t other);

/* Frees a reference, and all that only it kept: its open file, locks, pages, or the inode. */
int file_ref_drop(struct call *call, uint32_t ref, const struct node *node);

/* False if its process died before it could join its inode's list, or after it had left it. */
bool file_ref_is_listed(const struct ctu_fs *fs, uint32_t ref);
