// SPDX-License-Identifier: MIT
/*
 * fallocate. Each mode is atomic: it first takes the pages that it needs, and then changes all that
 * a reader sees in one transaction.
 *
 * To collapse or insert a range, the file moves to a new partition by one pswap of two pairs of
 * ranges: the part before the range keeps its offsets, and the part after it shifts. No data is
 * copied, unless a mapping leads to the pages that would shift.
 */
#include "io.h"
#include "libctu/layout/super.h"
#include "libctu/sharing/client.h"

/* Mode 0, FALLOC_FL_KEEP_SIZE and FALLOC_FL_ZERO_RANGE. */
static int allocate_range(struct call *call, const struct node *node, uint64_t offset, uint64_t end,
			  int mode)
{
	uint64_t size = node->inode->size;
	const struct outcome outcome =
		file_outcome(call, node, mode & FALLOC_FL_KEEP_SIZE ? size : max64(size, end));
	struct tx tx;
	int err = file_back(call, node, offset, end);

	if (err)
		return err;
	file_zero_gap(call, node, outcome.size);
	if (ctk_has_bad(&call->fs->ctk) && outcome.size > size &&
	    file_clear_bad_gap(call, node, outcome.size))
		return file_trim(call, node) ? -EUCLEAN : -EIO;
	if (!mode)
		return file_publish(call, node, &outcome);

	tx_begin(&tx, call);
	if (mode & FALLOC_FL_ZERO_RANGE)
		tx_zero(&tx, node_address(node) + offset, node_address(node) + min64(end, size));
	if (end > max64(outcome.size, node->inode->kept)) {
		tx_lock_allocator(&tx);
		super_use_feature(call->fs, CTU_FEATURE_KEPT);
		INODE_SET(&tx, node, kept, end);
	}
	file_log_outcome(&tx, node, &outcome);
	return tx_commit(&tx);
}

/* Whole pages are released. The ragged ends are zeroed, and so are pages that stay mapped. */
int file_punch(struct call *call, const struct node *node, uint64_t offset, uint64_t end)
{
	struct ctu_fs *fs = call->fs;
	uint64_t size = node->inode->size;
	uint64_t file = node_address(node);
	uint64_t first = align_up(offset, CTK_PAGE);
	uint64_t last = min64(align_down(end, CTK_PAGE), partition_size(node->inode->partition));
	const struct outcome outcome = file_outcome(call, node, size);
	struct tx tx;

	end = min64(end, size);
	/* The last page goes too if the hole covers all that the file has of it. */
	if (end == size && offset < size)
		last = max64(last, align_up(size, CTK_PAGE));
	if (first < last && first < file_mapped_end(fs, node->ino))
		first = max64(first, fs->hooks->vacate(fs, node->ino, first, last));

	tx_begin(&tx, call);
	tx_zero(&tx, file + offset, file + min64(first, end));
	tx_zero(&tx, file + max64(first, last), file + end);
	if (first < last)
		tx_release(&tx, file + first, file + last);
	file_log_outcome(&tx, node, &outcome);
	return tx_commit(&tx);
}

/* The bytes from @from on come to lie at @to. Those before the lower of the two stay. */
struct shift {
	uint64_t from, to;
	struct outcome outcome;
};

static int shift_by_pswap(struct call *call, const struct node *node, const struct shift *shift)
{
	uint64_t old = node->inode->partition;
	uint64_t reach =
		min64(file_reach(node) - shift->from + shift->to, fs_max_file_size(call->fs));
	uint64_t pages = space_backed_pages(call->fs, partition_address(old), partition_end(old));
	uint64_t new;
	struct tx tx;

	/* A pswap that runs out of space leaves the huge pages split that it has passed. */
	if (pages >= CTK_HUGE_PAGE / CTK_PAGE && !file_surely_fits(call->fs, pages / 64))
		return -ENOSPC;

	tx_begin(&tx, call);
	new = partition_alloc(&tx, partition_level_for(reach));
	partition_free(&tx, old);
	INODE_SET(&tx, node, partition, new);
	if (node->inode->kept)
		INODE_SET(&tx, node, kept, reach);
	tx_swap(&tx, partition_address(old), partition_address(new),
		min64(shift->from, shift->to) / CTK_PAGE);
	tx_swap(&tx, partition_address(old) + shift->from, partition_address(new) + shift->to,
		align_up(reach - shift->to, CTK_PAGE) / CTK_PAGE);
	file_log_outcome(&tx, node, &shift->outcome);
	return tx_commit(&tx);
}

/* For pages that are mapped, and so must not move: their new bytes go through staging. */
static int shift_by_copy(struct call *call, const struct node *node, const struct shift *shift)
{
	struct ctu_fs *fs = call->fs;
	uint64_t start = min64(shift->from, shift->to), end = shift->outcome.size;
	uint64_t size = node->inode->size;
	int err = end - start > CTU_STAGING_SIZE ? -EBUSY : file_upgrade(call, node, end, 0);
	uint64_t file = node_address(node);
	uint64_t staged;
	struct tx tx;

	if (err)
		return err;

	tx_begin(&tx, call);
	staged = tx_stage_copy(&tx, file + start, end - start) - start;
	if (!tx.err && tx_check(&tx, file_revoke_holes(fs, node, start, end)) &&
	    tx_check(&tx, space_back(fs, file + start, file + end, CTK_ZERO))) {
		space_zero(fs, staged + start, shift->to - start);
		space_copy(fs, staged + shift->to, file + shift->from, size - shift->from);
		tx_check_range(&tx, file + start, file + max64(size, end));
	}
	file_log_outcome(&tx, node, &shift->outcome);
	err = tx_commit(&tx);
	if (err)
		file_trim(call, node);
	return err ? err : file_cut(call, node, size);
}

/* FALLOC_FL_COLLAPSE_RANGE and FALLOC_FL_INSERT_RANGE. */
static int allocate_shift(struct call *call, const struct node *node, uint64_t offset, uint64_t end,
			  int mode)
{
	bool inserting = mode == FALLOC_FL_INSERT_RANGE;
	struct shift shift = {.from = inserting ? offset : end, .to = inserting ? end : offset};
	uint64_t size = node->inode->size;

	if ((offset | end) % CTK_PAGE || shift.from >= size)
		return -EINVAL;
	shift.outcome = file_outcome(call, node, size - shift.from + shift.to);
	if (file_exceeds_limit(call->fs, node, shift.outcome.size))
		return -EFBIG;
	return (offset < file_mapped_end(call->fs, node->ino) ? shift_by_copy
							      : shift_by_pswap)(call, node, &shift);
}

/* Checks come in Linux's order. */
static int allocate_checked(struct call *call, const struct descriptor *file, int mode,
			    off_t offset, off_t len)
{
	bool backs = !(mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_ZERO_RANGE));
	bool punches = mode == (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE);
	bool shifts = mode == FALLOC_FL_COLLAPSE_RANGE || mode == FALLOC_FL_INSERT_RANGE;
	uint64_t end = (uint64_t)offset + (uint64_t)len;

	if (offset < 0 || len <= 0)
		return -EINVAL;
	if (!backs && !punches && !shifts)
		return -EOPNOTSUPP;
	if (!file->writable)
		return -EBADF;
	if (end > (punches ? INT64_MAX : fs_max_file_size(call->fs)))
		return -EFBIG;
	if (punches)
		return file_punch(call, &file->node, offset, end);
	if (shifts)
		return allocate_shift(call, &file->node, offset, end, mode);
	if (!(mode & FALLOC_FL_KEEP_SIZE) && file_exceeds_limit(call->fs, &file->node, end))
		return -EFBIG;
	return allocate_range(call, &file->node, offset, end, mode);
}

static int allocate_once(struct ctu_fs *fs, int fd, int mode, off_t offset, off_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	int flags = file ? file->shared->open.flags : 0;
	int err = file ? allocate_checked(&call, file, mode, offset, len) : -EBADF;

	call_unlock(&call);
	return err ? err : fs_finish_write(fs, flags & O_DSYNC);
}

int ctu_fallocate(struct ctu_fs *fs, int fd, int mode, off_t offset, off_t len)
{
	bool unmaps = fs->hooks && (mode & FALLOC_FL_PUNCH_HOLE);
	int err;

	if (unmaps)
		fs_lock(fs, &fs->mappings_lock);
	do
		err = allocate_once(fs, fd, mode, offset, len);
	while (clients_made_room(fs, err));
	if (unmaps)
		fs_unlock(fs, &fs->mappings_lock);
	fs_refresh_mappings(fs);
	return err;
}
