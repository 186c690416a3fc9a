// SPDX-License-Identifier: MIT
/*
 * Recovery of one call whose process died, while the others run on. Whoever next takes one of its
 * locks is told of the death, and comes here. The lock's ticket names the transaction that was
 * running, which is redone if it was committed. Then the steps of crash.c tidy up what that lock
 * covers.
 *
 * Unlike a crash, a death leaves stores in the caches that were never flushed. They are made
 * durable before anything is built on them.
 */
#include "libctu/files/file.h"
#include "recover.h"

/* A death may have come between linking a reference into the list and setting the way back. */
static void death_mend_refs(struct ctu_fs *fs, uint64_t ino)
{
	uint32_t prev = 0;

	for (uint32_t at = shared_load32(&fs->uses[ino].refs); at; at = resource_at(fs, at)->next) {
		resource_at(fs, at)->prev = prev;
		prev = at;
	}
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
		death_mend_refs(fs, ino);
		err = node.inode->nlink || inode_is_open(fs, ino) ? file_trim(&call, &node)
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
	fs_lock(fs, &shared->repair.lock);
	fs->backend->settle(fs);
	if (ticket && shared_load(&shared->slots[slot].ticket) == ticket) {
		space_flush(fs, slot_address(slot), slot_address(slot) + PM_LINE);
		pm_drain(); /* It may have set or cleared that word, and died before the flush. */
		err = recover_slots(fs, slot, slot + 1);
		shared_store(&shared->slots[slot].ticket, 0);
	}
	lock_release(fs, &shared->repair);

	if (!err && lock == &shared->allocator && !fs->read_only)
		err = recover_allocator(fs);
	if (!err && lock >= fs->inode_locks)
		err = recover_inodes_under(fs, lock);
	if (err)
		fs_mark_damaged(fs);
}
