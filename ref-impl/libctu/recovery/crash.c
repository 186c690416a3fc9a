// SPDX-License-Identifier: MIT
/*
 * Recovery of a whole image, after a crash.
 *
 * ctk has recovered by now, so each pswap has or has not set its flag. Committed transactions are
 * redone, which settles all that a reader can see. The rest only gives back space that a call took
 * before its commit, or had yet to free after it. Each step can be cut short and run again.
 */
#include "libctu/files/file.h"
#include "libctu/log/redo.h"
#include "recover.h"

int recover_slots(struct ctu_fs *fs, unsigned int first, unsigned int end)
{
	for (unsigned int slot = first; slot < end; slot++) {
		if (redo_replay(fs, slot))
			return -EUCLEAN;
	}
	return space_release(fs, staging_address(first), staging_address(end));
}

int recover_allocator(struct ctu_fs *fs)
{
	int err = partition_sweep(fs);

	inode_recount(fs);
	return err ? err : inode_sweep(fs);
}

/*
 * An inode with no links was open when it lost its last name. The bitmap and the link counts are
 * the list of those: every inode is visited here in any case, and unlink has no list to keep.
 */
static int recover_inode(struct ctu_fs *fs, uint64_t ino)
{
	struct node node = node_of(fs, ino);
	struct call call;
	int err;

	/* What is damaged is left as it is, for fsck to describe. */
	if (!node.inode || inode_fault(fs, node.inode))
		return 0;

	call_begin(&call, fs);
	call_lock(&call, inode_lock(fs, ino));
	err = node.inode->nlink ? file_trim(&call, &node) : inode_destroy(&call, &node);
	call_unlock(&call);
	return err;
}

static int recover_steps(struct ctu_fs *fs)
{
	if (recover_slots(fs, 0, fs->slots))
		return fs_refuse(fs, -EUCLEAN, "the redo log holds a damaged transaction");
	if (recover_allocator(fs))
		return fs_refuse(fs, -EUCLEAN, "a partition's header is missing or wrong");

	for (uint64_t ino = inode_next(fs, CTU_ROOT_INO); ino; ino = inode_next(fs, ino + 1)) {
		if (recover_inode(fs, ino))
			return fs_refuse(fs, -EUCLEAN,
					 "a file lies in a partition that is not its own");
	}
	return 0;
}

int recover_image(struct ctu_fs *fs)
{
	int err;

	pm_phase_enter(PM_PHASE_RECOVERY);
	err = recover_steps(fs);
	pm_phase_leave();
	return err;
}

void recover_write_back(struct ctu_fs *fs)
{
	space_flush(fs, 0, inode_address(fs, fs->inodes));
	pm_drain(); /* Recovery must build on nothing that a power failure could still take away. */
}
