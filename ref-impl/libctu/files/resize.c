// SPDX-License-Identifier: MIT
/*
 * Keeping each file in the smallest partition that holds it: the paper's upgrade and downgrade. One
 * transaction allocates the new partition, frees the old one and points the inode at the new. Its
 * pswap takes the pages across, so no data is ever copied.
 */
#include "file.h"

/* Moves the file to the partition for @size bytes; to none, for 0. */
static int file_move(struct call *call, const struct node *node, uint64_t size, unsigned int flags)
{
	uint64_t old = node->inode->partition;
	uint64_t new = 0;
	struct tx tx;

	ctk_assert(call_has_locked(call, node->ino));
	tx_begin(&tx, call);
	tx.flags = flags;
	if (size)
		new = partition_alloc(&tx, partition_level_for(size));
	partition_free(&tx, old);
	INODE_SET(&tx, node, partition, new);
	/* All of the smaller partition is swapped, so pswap can exchange its highest entries. */
	tx_swap(&tx, partition_address(old), partition_address(new),
		min64(partition_size(old), partition_size(new)) / CTK_PAGE);
	return tx_commit(&tx);
}

int file_upgrade(struct call *call, const struct node *node, uint64_t size, unsigned int flags)
{
	if (size <= partition_size(node->inode->partition))
		return 0;
	return file_move(call, node, size, flags);
}

int file_trim(struct call *call, const struct node *node)
{
	uint64_t partition = node->inode->partition;
	uint64_t size = max64(file_reach(node), file_mapped_end(call->fs, node->ino));
	int err;

	if (!partition || call->fs->read_only)
		return 0;
	if (!size)
		return file_move(call, node, 0, 0);

	err = space_release(call->fs, node_address(node) + align_up(size, CTK_PAGE),
			    partition_end(partition));
	if (err || partition_level_for(size) == partition_level(partition))
		return err;

	/* With no room for a header or a table the file stays, which wastes only virtual space. */
	err = file_move(call, node, size, CTK_USE_RESERVE);
	return err == -ENOSPC ? 0 : err;
}

uint64_t file_first_page(struct tx *tx, const void *data, size_t len)
{
	uint64_t partition = partition_alloc(tx, 0);

	tx_back_fresh(tx, partition_address(partition), 0);
	if (!tx->err)
		space_write(tx->fs, partition_address(partition), data, len);
	tx_check_range(tx, partition_address(partition), partition_address(partition) + len);
	return partition;
}
