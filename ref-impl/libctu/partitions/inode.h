/* SPDX-License-Identifier: MIT */
/* Inodes: finding, allocating, changing and freeing them. */
#pragma once

#include "partition.h"

/* An inode whose lock the call holds. It changes through a transaction, but for the size. */
struct node {
	uint64_t ino;
	struct ctu_inode *inode;
};

static inline uint64_t inode_address(const struct ctu_fs *fs, uint64_t ino)
{
	return fs->inodes_at + ino * sizeof(struct ctu_inode);
}

#define INODE_FIELD(tx, ino, field)                                                                \
	(inode_address((tx)->fs, ino) + offsetof(struct ctu_inode, field))
#define INODE_GET(tx, node, field) tx_get(tx, INODE_FIELD(tx, (node)->ino, field))
#define INODE_SET(tx, node, field, value) tx_set(tx, INODE_FIELD(tx, (node)->ino, field), value)
#define INODE_ADD(tx, node, field, n) INODE_SET(tx, node, field, INODE_GET(tx, node, field) + (n))

static inline bool node_is_dir(const struct node *node)
{
	return S_ISDIR(node->inode->mode);
}

/* A read-only mount shows a blank for an inode that lay in a bad page. */
static inline bool node_is_lost(const struct ctu_fs *fs, const struct node *node)
{
	return fs->read_only && !node->inode->mode;
}

/* Where the file's first byte lies. */
static inline uint64_t node_address(const struct node *node)
{
	return partition_address(node->inode->partition);
}

/* Whether any process has a descriptor or a mapping of it. */
static inline bool inode_is_open(const struct ctu_fs *fs, uint64_t ino)
{
	return shared_load32(&fs->uses[ino].refs) != 0;
}

/* The d_type of a mode. */
static inline uint8_t inode_type(uint64_t mode)
{
	return (mode & S_IFMT) >> 12;
}

/* node->inode is NULL if its page is missing, which only damage can cause. */
struct node node_of(const struct ctu_fs *fs, uint64_t ino);

/* The first inode in use from @ino on, or 0. */
uint64_t inode_next(const struct ctu_fs *fs, uint64_t ino);

bool inode_in_use(const struct ctu_fs *fs, uint64_t ino);

/* Rebuilds the count and the hint from the bitmap. */
void inode_recount(struct ctu_fs *fs);

/* What is wrong with an inode's own fields, or NULL. */
const char *inode_fault(const struct ctu_fs *fs, const struct ctu_inode *inode);

/* A new inode with these fields, once a transaction. If there is none, @tx fails with -ENOSPC. */
uint64_t inode_alloc(struct tx *tx, const struct ctu_inode *fields);

/* Locks the inode that the next inode_alloc() gives, unless another call comes first. */
uint64_t inode_lock_next_free(struct call *call);

/* Frees an inode and its partition. Nothing of it may be set afterwards. */
void inode_free(struct tx *tx, const struct node *node);

/* The same as a transaction of its own, for an inode that has no name left. */
int inode_destroy(struct call *call, const struct node *node);

/* Sets both the modification and the change time. */
void inode_touch(struct tx *tx, const struct node *node, int64_t now);

/* Releases the pages of the table that hold no inode. */
int inode_sweep(struct ctu_fs *fs);
