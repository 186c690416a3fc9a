// SPDX-License-Identifier: MIT
/* The inode table is sparse: a page of it is backed exactly while it holds an inode. */
#include "inode.h"
#include "libctu/layout/super.h"

static_assert(CTU_INODES_PER_PAGE == 32, "a page of inodes is half a word of the bitmap");

static uint64_t inode_word_at(const struct ctu_fs *fs, uint64_t ino)
{
	return fs->bitmap_at + ino / 64 * sizeof(uint64_t);
}

/* The bits of @word for the inodes that share @ino's page. */
static uint32_t inode_page_bits(uint64_t word, uint64_t ino)
{
	return word >> (ino & CTU_INODES_PER_PAGE);
}

static uint64_t inode_page_at(const struct ctu_fs *fs, uint64_t ino)
{
	return align_down(inode_address(fs, ino), CTK_PAGE);
}

struct node node_of(const struct ctu_fs *fs, uint64_t ino)
{
	return (struct node){ino, space_at(fs, inode_address(fs, ino))};
}

uint64_t inode_next(const struct ctu_fs *fs, uint64_t ino)
{
	while (ino < fs->inodes) {
		uint64_t at = inode_word_at(fs, ino);
		uint64_t len = inode_word_at(fs, fs->inodes) - at;
		const uint64_t *words = fs->backend->resolve(fs, at, &len);
		uint64_t bits = words[0] >> ino % 64;

		if (bits)
			return ino + __builtin_ctzll(bits);
		ino = align_down(ino, 64) + 64 * (1 + pm_skip_zeros(words + 1, len / 8 - 1));
	}
	return 0;
}

bool inode_in_use(const struct ctu_fs *fs, uint64_t ino)
{
	return *(const uint64_t *)space_at(fs, inode_word_at(fs, ino)) >> ino % 64 & 1;
}

void inode_recount(struct ctu_fs *fs)
{
	uint64_t used = 0;

	for (uint64_t ino = inode_next(fs, CTU_ROOT_INO); ino; ino = inode_next(fs, ino + 1))
		used++;
	fs->shared->inodes_used = used;
	fs->shared->inode_hint = 0;
}

static bool inode_partition_valid(const struct ctu_fs *fs, uint64_t partition)
{
	uint64_t addr = partition_address(partition);

	return partition_level(partition) < fs->top_level && addr > fs_data_at(fs) &&
	       addr < 2 * fs_data_at(fs) && addr % partition_size(partition) == 0;
}

static const char *inode_directory_fault(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	uint64_t size = inode->size;

	if (size % CTK_PAGE || (size & (size - 1)) || size > CTK_PAGE << CTU_MAX_DEPTH)
		return "its size is no directory's";
	if (!inode->parent || inode->parent >= fs->inodes)
		return "its parent is no inode";
	return NULL;
}

const char *inode_fault(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	uint64_t mode = inode->mode;

	if (mode > 0177777 || !(S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)))
		return "its mode is of no known type";
	if (inode->nlink > CTU_LINK_MAX || inode->uid > UINT32_MAX || inode->gid > UINT32_MAX)
		return "its link count or owner is out of range";
	if (inode->partition && !inode_partition_valid(fs, inode->partition))
		return "its address is not that of a partition";
	if (inode->size > partition_size(inode->partition))
		return "it is larger than its partition";
	if (inode->kept && (!S_ISREG(mode) || inode->kept > partition_size(inode->partition) ||
			    !super_has_feature(fs, CTU_FEATURE_KEPT)))
		return "it keeps pages that it cannot have";
	if (S_ISDIR(mode))
		return inode_directory_fault(fs, inode);
	if (inode->parent || inode->entries)
		return "it has a directory's fields";
	if (S_ISLNK(mode) && (!inode->size || inode->size >= CTU_PATH_MAX))
		return "its size is no symbolic link's";
	return NULL;
}

/* The lowest free inode, or fs->inodes. The caller holds the allocator's lock. */
static uint64_t inode_first_free(struct ctu_fs *fs)
{
	uint64_t ino;

	for (ino = fs->shared->inode_hint * 64; ino < fs->inodes; ino += 64) {
		uint64_t free = ~*(const uint64_t *)space_at(fs, inode_word_at(fs, ino));

		if (free) {
			ino += __builtin_ctzll(free);
			break;
		}
	}
	fs->shared->inode_hint = ino / 64;
	return ino;
}

uint64_t inode_lock_next_free(struct call *call)
{
	uint64_t ino;

	call_lock(call, &call->fs->shared->allocator);
	ino = inode_first_free(call->fs);
	call_unlock(call);
	call_lock(call, inode_lock(call->fs, ino));
	return ino;
}

uint64_t inode_alloc(struct tx *tx, const struct ctu_inode *fields)
{
	struct ctu_fs *fs = tx->fs;
	uint64_t ino, word;

	ctk_assert(tx->inodes_added <= 0); /* A second would get the same number. */
	tx_lock_allocator(tx);
	ino = inode_first_free(fs);
	if (!tx_check(tx, ino < fs->inodes ? 0 : -ENOSPC))
		return 0;

	word = tx_get(tx, inode_word_at(fs, ino));
	if (!inode_page_bits(word, ino))
		tx_back_fresh(tx, inode_page_at(fs, ino), 0);
	if (tx->err)
		return 0;

	/* The inode means nothing until its bit is set, so it needs no log. */
	pm_copy(node_of(fs, ino).inode, fields, sizeof(*fields));
	tx_set(tx, inode_word_at(fs, ino), word | 1ULL << ino % 64);
	tx->inodes_added++;
	return ino;
}

void inode_free(struct tx *tx, const struct node *node)
{
	struct ctu_fs *fs = tx->fs;
	uint64_t page = inode_page_at(fs, node->ino);
	uint64_t word;

	tx_lock_allocator(tx);
	partition_free(tx, node->inode->partition);

	word = tx_get(tx, inode_word_at(fs, node->ino)) & ~(1ULL << node->ino % 64);
	tx_set(tx, inode_word_at(fs, node->ino), word);
	if (!inode_page_bits(word, node->ino))
		tx_release(tx, page, page + CTK_PAGE);
	tx->inodes_added--;

	fs->shared->inode_hint = min64(fs->shared->inode_hint, node->ino / 64);
}

int inode_destroy(struct call *call, const struct node *node)
{
	struct tx tx;

	ctk_assert(call_has_locked(call, node->ino));
	lock_expire_refs(inode_lock(call->fs, node->ino)); /* A walk can start at an open file. */
	tx_begin(&tx, call);
	inode_free(&tx, node);
	return tx_commit(&tx);
}

void inode_touch(struct tx *tx, const struct node *node, int64_t now)
{
	if (node->inode->mtime != now)
		INODE_SET(tx, node, mtime, now);
	if (node->inode->ctime != now)
		INODE_SET(tx, node, ctime, now);
}

int inode_sweep(struct ctu_fs *fs)
{
	uint64_t ino = 0;
	int err = 0;

	while (!err && ino < fs->inodes) {
		uint64_t gap = align_down(ino, CTU_INODES_PER_PAGE) + CTU_INODES_PER_PAGE;

		ino = inode_next(fs, gap);
		if (!ino)
			ino = fs->inodes;
		err = space_release(fs, inode_page_at(fs, gap), inode_page_at(fs, ino));
	}
	return err;
}
