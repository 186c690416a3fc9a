// SPDX-License-Identifier: MIT
/*
 * Recovery, of a whole image after a crash and of one call after its process died.
 *
 * ctk has recovered by now, so each pswap has or has not set its flag. Committed transactions are
 * redone, which settles all that a reader can see. The rest only gives back space that a call took
 * before its commit, or had yet to free after it. Each step can be cut short and run again.
 */
#include "file.h"
#include "hold.h"
#include "mount.h"
#include "redo.h"
#include "space.h"

static int recover_slots(struct ctu_fs *fs, unsigned int first, unsigned int end)
{
	for (unsigned int slot = first; slot < end; slot++) {
		if (redo_replay(fs, slot))
			return -EUCLEAN;
	}
	return space_release(fs, staging_address(first), staging_address(end));
}

static int recover_allocator(struct ctu_fs *fs)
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

/* The dead call may have been between two steps, on any inode under @lock. */
static int recover_inodes_under(struct ctu_fs *fs, struct shared_lock *lock)
{
	struct call call;
	int err = 0;

	if (!(lock->note & NOTE_APPENDED))
		space_flush(fs, note_start(lock->note), note_end(lock->note));
	pm_drain(); /* What we are about to see must be durable. */
	lock->note = 0;

	call_begin(&call, fs);
	call.locks[call.held++] = lock;
	for (uint64_t ino = lock - fs->inode_locks; ino < fs->inodes && !err;
	     ino += fs->inode_lock_mask + 1) {
		struct node node;

		if (!ino || !inode_in_use(fs, ino))
			continue;
		node = node_of(fs, ino);
		pm_flush(&node.inode->size, sizeof(node.inode->size));
		pm_drain(); /* The size must be durable before the pages past it are gone. */
		hold_mend_list(fs, ino);
		err = node.inode->nlink || inode_is_held(fs, ino) ? file_trim(&call, &node)
								  : inode_destroy(&call, &node);
	}
	return err;
}

void recover_from_death(struct ctu_fs *fs, struct shared_lock *lock)
{
	struct shared *shared = fs->shared;
	uint64_t ticket = shared_load(&lock->ticket);
	unsigned int slot = ticket_slot(ticket);
	int err = 0;

	shared_store(&shared->untidy, 1);
	routes_expire(fs); /* It may have changed a name, and died before it could say so. */
	/*
	 * The dead call held several locks, and each may have a new holder that is here too. The
	 * first does the work. If that one dies as well, the next does it again.
	 */
	fs->env.lock(fs->env.context, &shared->repair.lock);
	fs->backend->settle(fs);
	if (ticket && shared_load(&shared->slots[slot].ticket) == ticket) {
		space_flush(fs, slot_address(slot), slot_address(slot) + PM_LINE);
		pm_drain(); /* It may have died between setting or clearing that word and its flush.
			     */
		err = recover_slots(fs, slot, slot + 1);
		shared_store(&shared->slots[slot].ticket, 0);
	}
	lock_release(fs, &shared->repair);

	if (!err && lock == &shared->allocator)
		err = recover_allocator(fs);
	if (!err && lock >= fs->inode_locks)
		err = recover_inodes_under(fs, lock);
	if (err)
		fs_mark_damaged(fs);
}
