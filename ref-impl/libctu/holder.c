// SPDX-License-Identifier: MIT
#include "holder.h"
#include "descriptor.h"
#include "file_lock.h"

/* Asking after every holder is put off until about as many new ones have come. */
#define MIN_HOLDERS_BETWEEN_REAPS 8U

enum sweep {
	SWEEP_ALL,
	SWEEP_FOR_HEIR,     /* who keeps what was bequeathed */
	SWEEP_WITHOUT_WAIT, /* a stopped process may hold a file's lock for any time */
};

/* Frees a hold or a lock of a process that has gone. False if that would have meant a wait. */
static bool holder_sweep_item(struct ctu_fs *fs, uint32_t holder, uint32_t number, enum sweep how)
{
	const struct item *item = item_at(fs, number);
	bool heir = how == SWEEP_FOR_HEIR;
	struct call call;

	call_begin(&call, fs);
	if (how != SWEEP_WITHOUT_WAIT) {
		call_lock(&call, inode_lock(fs, item->ino));
	} else if (!call_try_lock(&call, inode_lock(fs, item->ino))) {
		call_unlock(&call);
		return false;
	}
	if (item->kind == ITEM_LOCK) {
		file_lock_sweep(fs, holder, number, heir);
	} else if (!hold_is_listed(fs, number)) {
		item_free(fs, number);
	} else if (!heir || !item->bequeathed) {
		struct node node = node_of(fs, item->ino);

		hold_drop(&call, number, &node);
	}
	call_unlock(&call);
	return true;
}

static bool item_is_hold(const struct item *item)
{
	return item->kind == ITEM_DESCRIPTOR || item->kind == ITEM_MAPPING;
}

/* Holds go first: an open file that still has an owner goes with its hold, if that was listed. */
static bool holder_sweep(struct ctu_fs *fs, uint32_t holder, enum sweep how)
{
	for (uint32_t at = 0; (at = item_next_of(fs, holder, at));) {
		if (item_is_hold(item_at(fs, at)) && !holder_sweep_item(fs, holder, at, how))
			return false;
	}
	for (uint32_t at = 0; (at = item_next_of(fs, holder, at));) {
		const struct item *item = item_at(fs, at);

		if (item->kind != ITEM_LOCK && !item_is_hold(item))
			item_free(fs, at);
		else if (item->kind == ITEM_LOCK && !holder_sweep_item(fs, holder, at, how))
			return false;
	}
	return true;
}

static bool holders_reap_locked(struct ctu_fs *fs, enum sweep how)
{
	struct shared *shared = fs->shared;
	uint32_t alive = 0;
	bool any = false;

	for (uint32_t holder = 1; holder < shared->holder_end; holder++) {
		if (fs->holders[holder].state == HOLDER_FREE)
			continue;
		if (holder == fs->holder || fs->hooks->is_alive(fs->file, holder)) {
			alive++;
			continue;
		}
		shared->unswept = any = true;
		if (holder_sweep(fs, holder, how))
			fs->holders[holder].state = HOLDER_FREE;
	}
	shared->holders_until_reap = max64(alive, MIN_HOLDERS_BETWEEN_REAPS);
	return any;
}

/* The holders' lock has no transaction, and each step under it can be taken again. */
static void holders_lock(struct ctu_fs *fs)
{
	fs->env.lock(fs->env.context, &fs->shared->holders.lock);
}

bool holders_reap(struct ctu_fs *fs)
{
	bool any;

	if (!fs->hooks)
		return false;
	holders_lock(fs);
	any = holders_reap_locked(fs, SWEEP_ALL);
	lock_release(fs, &fs->shared->holders);
	return any;
}

/* Taking a lock repairs what its last holder left. One that is busy has a holder to do that. */
static void holders_visit_locks(struct ctu_fs *fs, struct shared_lock *locks, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		if (lock_try(fs, &locks[i]))
			lock_release(fs, &locks[i]);
	}
}

bool holders_reclaim(struct ctu_fs *fs)
{
	struct shared *shared = fs->shared;
	bool any;

	if (!fs->hooks)
		return false;
	holders_lock(fs);
	holders_reap_locked(fs, SWEEP_ALL);
	any = shared->unswept;
	if (any) {
		uint32_t key = key_open(fs);

		holders_visit_locks(fs, fs->inode_locks, fs->inode_lock_mask + 1);
		holders_visit_locks(fs, shared->slots, fs->slots);
		holders_visit_locks(fs, &shared->allocator, 1);
		fs->backend->settle(fs);
		key_close(key);
		shared->unswept = false;
	}
	lock_release(fs, &shared->holders);
	return any;
}

static int holder_find_free(struct ctu_fs *fs)
{
	for (uint32_t holder = 1; holder < fs->holder_limit; holder++) {
		if (fs->holders[holder].state == HOLDER_FREE)
			return (int)holder;
	}
	return -EAGAIN;
}

int holder_create(struct ctu_fs *fs, enum holder_state state, holder_announce_fn *announce,
		  void *context)
{
	struct shared *shared = fs->shared;
	int holder, err;

	holders_lock(fs);
	if (holder_find_free(fs) < 0)
		holders_reap_locked(fs, SWEEP_ALL);
	else if (!shared->holders_until_reap)
		holders_reap_locked(fs, SWEEP_WITHOUT_WAIT);
	shared->holders_until_reap--;

	holder = holder_find_free(fs);
	err = holder < 0 ? holder : announce(context, holder);
	if (!err) {
		shared->holder_end = max64(shared->holder_end, holder + 1);
		fs->holders[holder].generation++;
		item_store(&fs->holders[holder].waits_for, 0);
		__atomic_store_n(&fs->holders[holder].state, state, __ATOMIC_RELEASE);
	}
	lock_release(fs, &shared->holders);
	return err ? err : holder;
}

static int holder_bequeath_one(struct ctu_fs *fs, uint32_t holder, int fd)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);
	uint32_t hold;

	if (!file)
		return -EBADF;
	hold = item_take(fs, holder);
	if (hold) {
		item_at(fs, hold)->descriptor.fd = fd;
		item_at(fs, hold)->bequeathed = true;
		hold_share(fs, hold, ITEM_DESCRIPTOR, file->hold);
	}
	call_unlock(&call);
	return hold ? 0 : -ENFILE;
}

int holder_bequeath(struct ctu_fs *fs, uint32_t holder, const int *fds, size_t count)
{
	int err = 0;

	for (size_t i = 0; fds && i < count && !err; i++)
		err = holder_bequeath_one(fs, holder, fds[i]);
	for (int fd = 0; !fds && descriptor_at(fs, fd) && err != -ENFILE; fd++)
		err = holder_bequeath_one(fs, holder, fd);
	return !fds && err == -EBADF ? 0 : err;
}

static int holder_mark(struct ctu_fs *fs, int fd, bool bequeathed)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);

	if (!file)
		return -EBADF;
	item_at(fs, file->hold)->bequeathed = bequeathed;
	call_unlock(&call);
	return 0;
}

int holder_offer_own(struct ctu_fs *fs, const int *fds, size_t count)
{
	int err = 0;

	/* An exec that failed has left its marks. */
	for (int fd = 0; descriptor_at(fs, fd); fd++)
		holder_mark(fs, fd, false);
	for (size_t i = 0; i < count && !err; i++)
		err = holder_mark(fs, fds[i], true);

	holders_lock(fs);
	fs->holders[fs->holder].state = HOLDER_OFFERED;
	lock_release(fs, &fs->shared->holders);
	return err;
}

int holder_take_over(struct ctu_fs *fs, uint32_t holder, uint16_t generation)
{
	struct holder *record = &fs->holders[holder];
	int err = 0;

	holders_lock(fs);
	if (record->state == HOLDER_OFFERED && record->generation == generation)
		record->state = HOLDER_MOUNTED;
	else
		err = -ESTALE;
	/* A thread that exec ended may have left locks taken, though its holder lives. */
	fs->shared->unswept = true;
	lock_release(fs, &fs->shared->holders);
	if (err)
		return err;

	fs->holder = holder;
	fs->inherited = true;
	item_store(&record->waits_for, 0);
	/* exec ends the other threads wherever they are. */
	holder_sweep(fs, holder, SWEEP_FOR_HEIR);
	for (uint32_t at = item_next_of(fs, holder, 0); at && !err;
	     at = item_next_of(fs, holder, at)) {
		if (item_at(fs, at)->kind == ITEM_DESCRIPTOR)
			err = descriptor_adopt(fs, at);
	}
	return err;
}
