// SPDX-License-Identifier: MIT
/*
 * The calls that change a file's bytes. Each first gets all the space that it needs, then writes
 * what no reader can see yet, and last shows it in one atomic step.
 *
 * For an append that step is the store of the new size. Bytes that readers already see are another
 * matter. Sync mode overwrites them in place, so a crash may leave a mix of old and new. Strict
 * mode puts the new bytes elsewhere first: a few pages go into the log, and more go into a staging
 * partition, whose pages pswap then exchanges with the file's. file_write() chooses among these.
 * calls/quick.h has a shorter way for the commonest cases.
 */
#include "file.h"
#include "permission.h"

struct outcome file_outcome(const struct call *call, const struct node *node, uint64_t size)
{
	return (struct outcome){size, permission_mode_after_write(call->who, node->inode),
				fs_now(call->fs)};
}

static bool file_needs_stamp(const struct node *node, const struct outcome *outcome)
{
	const struct ctu_inode *inode = node->inode;

	return inode->mtime != outcome->now || inode->ctime != outcome->now ||
	       inode->mode != outcome->mode;
}

void file_log_outcome(struct tx *tx, const struct node *node, const struct outcome *outcome)
{
	if (node->inode->size != outcome->size)
		INODE_SET(tx, node, size, outcome->size);
	inode_touch(tx, node, outcome->now);
	if (node->inode->mode != outcome->mode)
		INODE_SET(tx, node, mode, outcome->mode);
}

int file_publish(struct call *call, const struct node *node, const struct outcome *outcome)
{
	struct tx tx;

	ctk_assert(call_has_locked(call, node->ino));
	if (file_needs_stamp(node, outcome)) {
		tx_begin(&tx, call);
		file_log_outcome(&tx, node, outcome);
		return tx_commit(&tx);
	}

	/* The clock is coarse, so most writes get here, and change at most one word. */
	pm_drain(); /* The data must be durable before the size exposes it. */
	if (node->inode->size != outcome->size) {
		pm_store64(&node->inode->size, outcome->size);
		pm_drain(); /* A call that has returned is durable. */
	}
	return 0;
}

/* Backs pages that readers see, so a new one starts as zeros. */
static int file_back_visibly(struct call *call, const struct node *node, uint64_t offset,
			     uint64_t end)
{
	int err = file_revoke_holes(call->fs, node, offset, end);

	if (err)
		return err;
	return space_back(call->fs, node_address(node) + offset, node_address(node) + end,
			  CTK_ZERO);
}

/*
 * Backs the pages of [offset, end) that lie wholly past the end of the file. If there is space to
 * spare, @ahead adds those that the next appends will need.
 */
static int file_back_beyond(struct call *call, const struct node *node, uint64_t offset,
			    uint64_t end, bool ahead)
{
	uint64_t start = max64(offset, align_up(node->inode->size, CTK_PAGE));
	int err = file_upgrade(call, node, end, 0);
	uint64_t file = node_address(node);

	if (err || start >= end)
		return err;
	/* If the rest of the call then finds no space, the trim leaves what lies below `kept`. */
	if (offset < start && start < node->inode->kept &&
	    space_seek(call->fs, file + start, file + end, false) < file + end &&
	    !file_surely_fits(call->fs, (end - offset) / CTK_PAGE))
		return -ENOSPC;
	/* A mapping sees these pages too. */
	if (start < file_mapped_end(call->fs, node->ino))
		return file_back_visibly(call, node, start, end);
	if (ahead && !space_back(call->fs, file + start, file + file_backing_limit(end), CTK_AHEAD))
		return 0;
	return space_back(call->fs, file + start, file + end, 0);
}

/* Backs the other pages. */
static int file_back_within(struct call *call, const struct node *node, uint64_t offset,
			    uint64_t end)
{
	end = min64(end, align_up(node->inode->size, CTK_PAGE));
	return offset < end ? file_back_visibly(call, node, offset, end) : 0;
}

void file_zero_gap(struct call *call, const struct node *node, uint64_t end)
{
	uint64_t size = node->inode->size;

	if (end > size)
		space_zero(call->fs, node_address(node) + size, end - size);
}

static inline bool file_is_bad(const struct call *call, const struct node *node, uint64_t offset,
			       uint64_t end)
{
	return space_is_bad(call->fs, node_address(node) + offset, node_address(node) + end);
}

static int file_release_bad(struct call *call, const struct node *node, uint64_t offset,
			    uint64_t end)
{
	uint64_t last = node_address(node) + min64(end, partition_size(node->inode->partition));
	int err = 0;

	for (uint64_t at = node_address(node) + offset; at < last && !err; at += CTK_PAGE) {
		at = bad_find(call->fs, at, last);
		err = at < last ? space_release(call->fs, at, at + CTK_PAGE) : 0;
	}
	return err;
}

int file_clear_bad_gap(struct call *call, const struct node *node, uint64_t limit)
{
	uint64_t size = node->inode->size;
	uint64_t mapped = min64(limit, file_mapped_end(call->fs, node->ino));

	if (file_is_bad(call, node, size, max64(align_up(size, CTK_PAGE), mapped)))
		return -EIO;
	return file_release_bad(call, node, align_up(size, CTK_PAGE), limit);
}

/* Whether a write would leave part of a bad page's bytes as they are. */
static bool file_keeps_bad_bytes(const struct call *call, const struct node *node, uint64_t offset,
				 uint64_t end)
{
	uint64_t size = node->inode->size;

	return file_is_bad(call, node, align_down(offset, CTK_PAGE), min64(offset, size)) ||
	       file_is_bad(call, node, end, min64(align_up(end, CTK_PAGE), size));
}

/* A write at or past the end, in either mode; and any write in sync mode. */
static int write_in_place(struct call *call, const struct node *node, uint64_t offset,
			  const char *buf, uint64_t end, const struct outcome *outcome)
{
	struct shared_lock *lock = inode_lock(call->fs, node->ino);
	uint64_t size = node->inode->size;
	int err = file_back_within(call, node, offset, end);

	/* New bytes must not show under the old time, or in a program that is still set-id. */
	if (!err && offset < size && file_needs_stamp(node, outcome))
		err = file_publish(call, node,
				   &(struct outcome){size, outcome->mode, outcome->now});
	if (err)
		return err;

	file_zero_gap(call, node, offset);
	if (ctk_has_bad(&call->fs->ctk) && offset > size &&
	    file_clear_bad_gap(call, node, align_down(offset, CTK_PAGE)))
		return -EIO;
	lock_note_storing(lock, node_address(node) + offset, end - offset);
	space_write(call->fs, node_address(node) + offset, buf, end - offset);
	err = file_is_bad(call, node, offset, end) ? -EIO : file_publish(call, node, outcome);
	lock->note = 0;
	return err;
}

/*
 * Strict, through the log. That beats a swap over a few pages, and is the only way for pages that
 * are mapped, and so must not move.
 */
static int write_logged(struct call *call, const struct node *node, uint64_t offset,
			const char *buf, uint64_t end, const struct outcome *outcome)
{
	uint64_t addr = node_address(node) + offset;
	uint64_t over = min64(end, node->inode->size) - offset;
	struct tx tx;

	tx_begin(&tx, call);
	tx_write(&tx, addr, buf, over);
	/* Holes come last, as staging goes back if there is no space, and their pages would not. */
	if (tx.err || !tx_check(&tx, file_back_within(call, node, offset, end)))
		return tx_commit(&tx);
	/* If the file is mapped, @buf may be among the bytes that it overwrites. */
	tx.written = file_mapped_end(call->fs, node->ino) ? NULL : buf;
	space_write(call->fs, addr + over, buf + over, end - offset - over);
	tx_check_range(&tx, addr, addr + (end - offset));
	file_log_outcome(&tx, node, outcome);
	return tx_commit(&tx);
}

/* Strict: new versions of the pages that readers see are staged, and swapped in. */
static int write_staged(struct call *call, const struct node *node, uint64_t offset,
			const char *buf, uint64_t end, const struct outcome *outcome)
{
	struct ctu_fs *fs = call->fs;
	uint64_t file = node_address(node);
	uint64_t size = node->inode->size;
	uint64_t first = align_down(offset, CTK_PAGE);
	uint64_t last = align_up(min64(end, size), CTK_PAGE);
	uint64_t split = min64(end, last);
	uint64_t staged;
	struct tx tx;

	tx_begin(&tx, call);
	staged = tx_stage(&tx, file + first, file + last) - first;
	if (tx.err)
		return tx_commit(&tx);

	/* The first and the last page keep the bytes that the write does not cover. */
	space_copy(fs, staged + first, file + first, offset - first);
	if (end < size)
		space_copy(fs, staged + end, file + end, min64(last, size) - end);

	space_write(fs, staged + offset, buf, split - offset);
	space_write(fs, file + split, buf + (split - offset), end - split);
	if (file_keeps_bad_bytes(call, node, offset, end) || file_is_bad(call, node, split, end))
		tx_check(&tx, -EIO);
	file_log_outcome(&tx, node, outcome);
	return tx_commit(&tx);
}

int file_write(struct call *call, const struct node *node, uint64_t offset, const void *buf,
	       uint64_t len)
{
	uint64_t size = node->inode->size;
	uint64_t end = offset + len;
	const struct outcome outcome = file_outcome(call, node, max64(size, end));
	/* A large file that grows without gaps is likely to fill the huge page that it enters. */
	bool ahead = offset <= size && end > max64(align_up(size, CTK_HUGE_PAGE), CTK_HUGE_PAGE);
	int err = end > size ? file_back_beyond(call, node, offset, end, ahead) : 0;

	ctk_assert(len && len <= CTU_IO_MAX && end <= fs_max_file_size(call->fs));
	if (!err && file_is_bad(call, node, offset, end))
		err = -EIO;
	if (err)
		goto trim;

	if (offset >= size || !call->fs->strict)
		err = write_in_place(call, node, offset, buf, end, &outcome);
	else if (min64(end, size) - offset <= CTU_SLOT_DATA ||
		 align_down(offset, CTK_PAGE) < file_mapped_end(call->fs, node->ino))
		err = write_logged(call, node, offset, buf, end, &outcome);
	else
		err = write_staged(call, node, offset, buf, end, &outcome);
	/* The log's copy comes after its commit. */
	if (!err && file_is_bad(call, node, offset, end))
		err = -EIO;
trim:
	if (err && end > size)
		file_trim(call, node);
	return err;
}

/*
 * No store mends a bad page, but a pswap takes it out of the file. So the write is staged, in
 * either mode. Bad pages past the end hold nothing, and are just released.
 */
int file_rewrite(struct call *call, const struct node *node, uint64_t offset, const void *buf,
		 uint64_t len)
{
	uint64_t size = node->inode->size, end = offset + len;
	const struct outcome outcome = file_outcome(call, node, max64(size, end));
	int err;

	if (align_down(offset, CTK_PAGE) < file_mapped_end(call->fs, node->ino) ||
	    file_keeps_bad_bytes(call, node, offset, end))
		return -EIO;
	err = file_release_bad(call, node,
			       max64(align_down(offset, CTK_PAGE), align_up(size, CTK_PAGE)), end);
	if (err || offset >= size)
		return err ? err : file_write(call, node, offset, buf, len);

	err = end > size ? file_back_beyond(call, node, offset, end, false) : 0;
	if (!err)
		err = write_staged(call, node, offset, buf, end, &outcome);
	if (err && end > size)
		file_trim(call, node);
	return err;
}

int file_cut(struct call *call, const struct node *node, uint64_t old_size)
{
	uint64_t mapped = min64(old_size, file_mapped_end(call->fs, node->ino));

	/* Pages that are mapped stay until their process lets go, and show zeros meanwhile. */
	if (mapped > node->inode->size) {
		file_zero_gap(call, node, mapped);
		pm_drain(); /* No zero may land after the next writer's bytes. */
		file_announce_cut(call->fs, node);
	}
	/* If a crash comes between the new size and the trim, recovery trims. */
	return file_trim(call, node);
}

/* As on Linux, a truncate that does not extend the file gives up what was kept past its end. */
static int truncate_kept(struct call *call, const struct node *node, const struct outcome *outcome)
{
	struct tx tx;

	tx_begin(&tx, call);
	INODE_SET(&tx, node, kept, 0);
	file_log_outcome(&tx, node, outcome);
	return tx_commit(&tx);
}

int file_truncate(struct call *call, const struct node *node, uint64_t size)
{
	struct outcome outcome = file_outcome(call, node, size);
	uint64_t old_size = node->inode->size;
	int err = file_upgrade(call, node, size, CTK_USE_RESERVE);

	if (err)
		return err;

	file_zero_gap(call, node, size);
	if (ctk_has_bad(&call->fs->ctk) && size > old_size && file_clear_bad_gap(call, node, size))
		return file_trim(call, node) ? -EUCLEAN : -EIO;
	err = node->inode->kept && size <= old_size ? truncate_kept(call, node, &outcome)
						    : file_publish(call, node, &outcome);
	return err ? err : file_cut(call, node, old_size);
}

int file_back(struct call *call, const struct node *node, uint64_t offset, uint64_t end)
{
	int err = file_back_beyond(call, node, offset, end, false);

	if (!err)
		err = file_back_within(call, node, offset, end);
	if (err)
		file_trim(call, node);
	return err;
}

int file_stamp(struct call *call, const struct node *node)
{
	const struct outcome outcome = {node->inode->size, node->inode->mode, fs_now(call->fs)};

	return file_publish(call, node, &outcome);
}
