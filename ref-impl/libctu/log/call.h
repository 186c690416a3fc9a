/* SPDX-License-Identifier: MIT */
/*
 * A call in progress, and the locks that it holds.
 *
 * The locks lie in memory that processes share, and a process may be killed while it holds some. So
 * each transaction has a number, its ticket, and writes that on each lock that it runs under.
 * Whoever finds that a lock's holder died reads the ticket, and finishes or discards that
 * transaction before going on: see recovery/death.c.
 */
#pragma once

#include "pkey.h"

#define CALL_MAX_LOCKS 5 /* a rename: its own lock, two directories and two inodes */

struct call {
	struct ctu_fs *fs;
	const struct ctu_identity *who;
	unsigned int held;
	uint32_t key; /* for pkey_close(): the image is open to a call while it holds a lock */

	/* Of a call on paths. */
	uint64_t routes; /* of struct shared, when this attempt began */
	unsigned int attempts;
	uint32_t outer_key;

	struct shared_lock *locks[CALL_MAX_LOCKS];
};

static inline void lock_acquire(struct ctu_fs *fs, struct shared_lock *lock)
{
	if (fs_lock(fs, &lock->lock) == -EOWNERDEAD)
		fs->repair(fs, lock);
}

static inline bool lock_try(struct ctu_fs *fs, struct shared_lock *lock)
{
	int err = fs->env.trylock(fs->env.context, &lock->lock);

	if (err == -EOWNERDEAD)
		fs->repair(fs, lock);
	return err != -EBUSY;
}

static inline void lock_release(struct ctu_fs *fs, struct shared_lock *lock)
{
	fs_unlock(fs, &lock->lock);
}

static inline struct shared_lock *inode_lock(const struct ctu_fs *fs, uint64_t ino)
{
	return &fs->inode_locks[ino & fs->inode_lock_mask];
}

/* Has each call that found an inode under @lock by name, and is yet to lock it, look again. */
static inline void lock_expire_refs(struct shared_lock *lock)
{
	shared_store(&lock->epoch, shared_load(&lock->epoch) + 1);
}

/* Has each call that is walking a path start again. */
static inline void routes_expire(struct ctu_fs *fs)
{
	__atomic_fetch_add(&fs->shared->routes, 1, __ATOMIC_RELEASE);
}

static inline void call_begin(struct call *call, struct ctu_fs *fs)
{
	call->fs = fs;
	call->who = __atomic_load_n(&fs->identity, __ATOMIC_ACQUIRE);
	call->held = 0;
	call->key = 0;
}

static inline void call_keep_lock(struct call *call, struct shared_lock *lock)
{
	ctk_assert(call->held < CALL_MAX_LOCKS);
	call->locks[call->held++] = lock;
	lock->note = 0;
}

static inline void call_lock(struct call *call, struct shared_lock *lock)
{
	if (!call->held)
		call->key = pkey_open(call->fs);
	lock_acquire(call->fs, lock);
	call_keep_lock(call, lock);
}

static inline bool call_has_locked(const struct call *call, uint64_t ino)
{
	for (unsigned int i = 0; i < call->held; i++) {
		if (call->locks[i] == inode_lock(call->fs, ino))
			return true;
	}
	return false;
}

/* For a call's first lock. It needs call_unlock() even if that is busy. */
static inline bool call_try_lock(struct call *call, struct shared_lock *lock)
{
	ctk_assert(!call->held);
	call->key = pkey_open(call->fs);
	if (!lock_try(call->fs, lock))
		return false;
	call_keep_lock(call, lock);
	return true;
}

/* Drops every lock. The call may then take others. */
static inline void call_unlock(struct call *call)
{
	while (call->held)
		lock_release(call->fs, call->locks[--call->held]);
	pkey_close(call->key);
	call->key = 0;
}

/*
 * A lock's note is one of two. While its holder stores outside the log, it has the first of those
 * pages and their number. After an append it names the descriptor, whose tail is then up to date.
 */
#define NOTE_COUNT_BITS 24
#define NOTE_APPENDED (1ULL << 63)
static_assert(CTU_IO_MAX / CTK_PAGE + 2 < 1U << NOTE_COUNT_BITS, "any write fits");

/* Readers see bytes that are overwritten in place at once. If we die, they must flush them. */
static inline void lock_note_storing(struct shared_lock *lock, uint64_t addr, uint64_t len)
{
	lock->note = addr / CTK_PAGE << NOTE_COUNT_BITS |
		     (addr % CTK_PAGE + len + CTK_PAGE - 1) / CTK_PAGE;
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

static inline uint64_t note_start(uint64_t note)
{
	return (note >> NOTE_COUNT_BITS) * CTK_PAGE;
}

static inline uint64_t note_end(uint64_t note)
{
	return note_start(note) + note % (1U << NOTE_COUNT_BITS) * CTK_PAGE;
}

static inline uint64_t ticket_make(uint64_t use, unsigned int slot)
{
	return use * CTU_MAX_SLOTS + slot;
}

static inline unsigned int ticket_slot(uint64_t ticket)
{
	return ticket % CTU_MAX_SLOTS;
}
