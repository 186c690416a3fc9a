// SPDX-License-Identifier: MIT
/* Byte-range locks and flock. An inode's locks are a list of items, in no order. */
#include <sys/file.h>

#include "descriptor.h"
#include "file_lock.h"
#include "holder.h"

#define LAST_BYTE ((uint64_t)INT64_MAX)
#define MAX_DEADLOCK_STEPS 10 /* as in Linux */

struct request {
	int fd;
	int type;                  /* F_RDLCK, F_WRLCK or F_UNLCK */
	const struct flock *range; /* NULL for flock */
	bool by_process;
	bool query;
	bool waits;

	/* Set at each attempt. */
	uint32_t ino;
	uint32_t holder, file; /* its owner: the file is 0 for a process */
	uint64_t first, last;

	/* Set when another lock is in the way. */
	struct flock blocker;
	uint32_t blocking_holder;
	uint32_t changes;
};

static void locks_wake(struct ctu_fs *fs)
{
	uint32_t *changes = &fs->shared->lock_changes;

	if (!(item_load(changes) & 1))
		return;
	__atomic_fetch_add(changes, 1, __ATOMIC_ACQ_REL);
	if (fs->env.wake_all)
		fs->env.wake_all(fs->env.context, changes);
}

/* Takes the lock that @link leads to off its list, on behalf of @holder. */
static void lock_remove(struct ctu_fs *fs, uint32_t *link, uint32_t holder)
{
	uint32_t number = *link;

	item_store(&item_at(fs, number)->owner, holder);
	item_store(link, item_at(fs, number)->next);
	item_free(fs, number);
}

void file_locks_drop(struct ctu_fs *fs, const struct item *hold, bool last)
{
	bool closes =
		hold->kind == ITEM_DESCRIPTOR && !(item_at(fs, hold->file)->open.flags & O_PATH);

	for (uint32_t *link = &fs->uses[hold->ino].locks; *link;) {
		struct item *lock = item_at(fs, *link);

		if (lock->file ? last && lock->file == hold->file
			       : closes && item_load(&lock->owner) == item_load(&hold->owner))
			lock_remove(fs, link, item_load(&hold->owner));
		else
			link = &lock->next;
	}
	locks_wake(fs);
}

void file_lock_sweep(struct ctu_fs *fs, uint32_t holder, uint32_t number, bool heir)
{
	const struct item *lock = item_at(fs, number);
	uint32_t *link = &fs->uses[lock->ino].locks;

	while (*link && *link != number)
		link = &item_at(fs, *link)->next;
	if (!*link)
		item_free(fs, number);
	else if (!heir || lock->file)
		lock_remove(fs, link, holder);
	locks_wake(fs);
}

static bool lock_is_own(const struct item *lock, const struct request *request)
{
	return lock->file == request->file &&
	       (lock->file || item_load(&lock->owner) == request->holder);
}

/* Whether the two are of one sort, and overlap or lie at most @gap bytes apart. */
static bool lock_meets(const struct item *lock, const struct request *request, uint64_t gap)
{
	return lock->lock.whole == !request->range && lock->lock.first <= request->last + gap &&
	       request->first <= lock->lock.last + gap;
}

/* Whether another's lock is in the way. If so, describes the one that starts first. */
static bool locks_find_blocker(const struct ctu_fs *fs, struct request *request)
{
	const struct item *found = NULL;

	for (uint32_t at = fs->uses[request->ino].locks; at; at = item_at(fs, at)->next) {
		const struct item *lock = item_at(fs, at);

		if (lock_meets(lock, request, 0) && !lock_is_own(lock, request) &&
		    (lock->lock.exclusive || request->type == F_WRLCK) &&
		    (!found || lock->lock.first < found->lock.first))
			found = lock;
	}
	if (!found)
		return false;

	request->blocking_holder = found->file ? 0 : item_load(&found->owner);
	request->blocker.l_type = found->lock.exclusive ? F_WRLCK : F_RDLCK;
	request->blocker.l_start = (off_t)found->lock.first;
	request->blocker.l_len = found->lock.last == LAST_BYTE
					 ? 0
					 : (off_t)(found->lock.last - found->lock.first + 1);
	request->blocker.l_pid =
		found->file ? -1 : (pid_t)item_load(&fs->holders[item_load(&found->owner)].pid);
	return true;
}

static void lock_add(struct ctu_fs *fs, uint32_t number, const struct request *request,
		     const uint64_t range[2], bool exclusive)
{
	struct item *lock = item_at(fs, number);

	lock->ino = request->ino;
	lock->file = request->file;
	lock->next = fs->uses[request->ino].locks;
	lock->lock.first = range[0];
	lock->lock.last = range[1];
	lock->lock.exclusive = exclusive;
	lock->lock.whole = !request->range;
	item_become(lock, ITEM_LOCK);
	item_store(&fs->uses[request->ino].locks, number);
	if (request->file)
		item_store(&lock->owner, ITEM_SHARED);
}

/*
 * Takes the request's range out of its owner's locks, and widens @merged by those of its own type
 * that touch it. Uses up *@spare if a lock is cut in two, after which no other can meet the range.
 */
static void locks_clear(struct ctu_fs *fs, const struct request *request, uint64_t merged[2],
			uint32_t *spare)
{
	for (uint32_t *link = &fs->uses[request->ino].locks; *link;) {
		struct item *lock = item_at(fs, *link);
		bool alike = request->type == (lock->lock.exclusive ? F_WRLCK : F_RDLCK);
		bool before = lock->lock.first < request->first;
		bool after = lock->lock.last > request->last;

		if (!lock_is_own(lock, request) || !lock_meets(lock, request, alike)) {
			link = &lock->next;
		} else if (alike) {
			merged[0] = min64(merged[0], lock->lock.first);
			merged[1] = max64(merged[1], lock->lock.last);
			lock_remove(fs, link, request->holder);
		} else if (before && after) {
			const uint64_t rest[2] = {request->last + 1, lock->lock.last};

			lock_add(fs, *spare, request, rest, lock->lock.exclusive);
			lock->lock.last = request->first - 1;
			*spare = 0;
			return;
		} else if (before) {
			lock->lock.last = request->first - 1;
		} else if (after) {
			lock->lock.first = request->last + 1;
		} else {
			lock_remove(fs, link, request->holder);
		}
	}
}

static int locks_apply(struct ctu_fs *fs, const struct request *request, int type)
{
	uint64_t merged[2] = {request->first, request->last};
	uint32_t spare = item_take(fs, request->holder);
	uint32_t added = spare ? item_take(fs, request->holder) : 0;
	int err = added ? 0 : -ENOLCK;

	if (!err) {
		locks_clear(fs, request, merged, &spare);
		locks_wake(fs);
	}
	if (!err && type != F_UNLCK)
		lock_add(fs, added, request, merged, type == F_WRLCK);
	else if (added)
		item_free(fs, added);
	if (spare)
		item_free(fs, spare);
	return err;
}

static int request_find_range(struct request *request, const struct descriptor *file)
{
	const struct flock *range = request->range;
	int64_t start = 0;

	if (range->l_whence == SEEK_CUR)
		start = (int64_t)file->shared->open.offset;
	else if (range->l_whence == SEEK_END)
		start = (int64_t)file->node.inode->size;
	else if (range->l_whence != SEEK_SET)
		return -EINVAL;

	if (range->l_start > INT64_MAX - start)
		return -EOVERFLOW;
	start += range->l_start;
	if (start < 0 || (range->l_len < 0 && start + range->l_len < 0))
		return -EINVAL;
	if (range->l_len > 0 && range->l_len - 1 > INT64_MAX - start)
		return -EOVERFLOW;

	request->first = range->l_len < 0 ? start + range->l_len : start;
	if (range->l_len)
		request->last = range->l_len < 0 ? start - 1 : start + (range->l_len - 1);
	return 0;
}

static int request_check(struct request *request, const struct descriptor *file)
{
	int type = request->type;
	int err;

	request->first = 0;
	request->last = LAST_BYTE;
	if (!request->range)
		return file->readable || file->writable || type == F_UNLCK ? 0 : -EBADF;

	if (request->query && type != F_RDLCK && type != F_WRLCK)
		return -EINVAL;
	err = request_find_range(request, file);
	if (err)
		return err;
	if (type != F_RDLCK && type != F_WRLCK && type != F_UNLCK)
		return -EINVAL;
	if (!request->query && type != F_UNLCK &&
	    !(type == F_RDLCK ? file->readable : file->writable))
		return -EBADF;
	return !request->by_process && request->range->l_pid ? -EINVAL : 0;
}

/* -EAGAIN if another's lock is in the way. */
static int request_attempt(struct ctu_fs *fs, struct request *request)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, request->fd);
	int err = file ? request_check(request, file) : -EBADF;

	if (err)
		goto unlock;
	request->ino = file->node.ino;
	request->holder = fs->holder;
	request->file = request->by_process ? 0 : item_at(fs, file->hold)->file;

	if (request->type == F_UNLCK || !locks_find_blocker(fs, request)) {
		err = request->query ? 0 : locks_apply(fs, request, request->type);
		goto unlock;
	}
	/* flock gives up the old lock first, so two that convert theirs do not wait for ever. */
	if (!request->range)
		locks_apply(fs, request, F_UNLCK);
	if (request->waits)
		request->changes =
			__atomic_fetch_or(&fs->shared->lock_changes, 1, __ATOMIC_ACQ_REL) | 1;
	err = -EAGAIN;
unlock:
	call_unlock(&call);
	return err;
}

/* Says whom this process waits for, unless that closes a circle. */
static int request_note_wait(struct ctu_fs *fs, const struct request *request)
{
	uint32_t holder = request->blocking_holder;
	int err = 0;

	fs->env.lock(fs->env.context, &fs->shared->holders.lock);
	for (int step = 0; holder && !err && step < MAX_DEADLOCK_STEPS; step++) {
		const struct holder *other = &fs->holders[holder];

		holder = other->waits_since == request->changes ? item_load(&other->waits_for) : 0;
		err = holder == fs->holder ? -EDEADLK : 0;
	}
	if (!err) {
		fs->holders[fs->holder].waits_since = request->changes;
		item_store(&fs->holders[fs->holder].waits_for, request->blocking_holder);
	}
	lock_release(fs, &fs->shared->holders);
	return err;
}

static int request_wait(struct ctu_fs *fs, const struct request *request)
{
	int err = fs->env.wait ? 0 : -ENOLCK;

	if (!err && request->by_process)
		err = request_note_wait(fs, request);
	return err ? err
		   : fs->env.wait(fs->env.context, &fs->shared->lock_changes, request->changes);
}

static int request_run(struct ctu_fs *fs, struct request *request)
{
	int err;

	while ((err = request_attempt(fs, request)) == -EAGAIN) {
		if (holders_reap(fs))
			continue;
		if (!request->waits)
			break;
		err = request_wait(fs, request);
		if (err)
			break;
	}
	if (request->waits && request->by_process)
		item_store(&fs->holders[fs->holder].waits_for, 0);
	return err;
}

int ctu_lock_range(struct ctu_fs *fs, int fd, int command, struct flock *lock)
{
	struct request request = {
		.fd = fd,
		.range = lock,
		.by_process = command == F_GETLK || command == F_SETLK || command == F_SETLKW,
		.query = command == F_GETLK || command == F_OFD_GETLK,
		.waits = command == F_SETLKW || command == F_OFD_SETLKW,
	};
	int err;

	if (!request.by_process && !request.query && !request.waits && command != F_OFD_SETLK)
		return -EINVAL;
	if (!lock)
		return -EFAULT;

	request.type = lock->l_type;
	err = request_run(fs, &request);
	if (!request.query || (err && err != -EAGAIN))
		return err;
	if (err)
		*lock = request.blocker;
	else
		lock->l_type = F_UNLCK;
	return 0;
}

int ctu_flock(struct ctu_fs *fs, int fd, int operation)
{
	struct request request = {.fd = fd, .waits = !(operation & LOCK_NB)};

	operation &= ~LOCK_NB;
	if (operation == LOCK_SH)
		request.type = F_RDLCK;
	else if (operation == LOCK_EX)
		request.type = F_WRLCK;
	else if (operation == LOCK_UN)
		request.type = F_UNLCK;
	else
		return -EINVAL;
	return request_run(fs, &request);
}
