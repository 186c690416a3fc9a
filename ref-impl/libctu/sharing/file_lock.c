// SPDX-License-Identifier: MIT
#include "file_lock.h"

static void locks_wake(struct ctu_fs *fs)
{
	uint32_t *changes = &fs->shared->lock_changes;

	if (!(shared_load32(changes) & 1))
		return;
	__atomic_fetch_add(changes, 1, __ATOMIC_ACQ_REL);
	if (fs->env.wake_all)
		fs->env.wake_all(fs->env.context, changes);
}

/* Takes the lock that @link leads to off its list, on behalf of @client. */
static void lock_remove(struct ctu_fs *fs, uint32_t *link, uint32_t client)
{
	uint32_t number = *link;

	shared_store32(&resource_at(fs, number)->owner, client);
	shared_store32(link, resource_at(fs, number)->next);
	resource_free(fs, number);
}

void file_locks_drop(struct ctu_fs *fs, const struct resource *ref, bool last)
{
	bool closes = ref->kind == RESOURCE_DESCRIPTOR &&
		      !(resource_at(fs, ref->file)->open.flags & O_PATH);

	for (uint32_t *link = &fs->uses[ref->ino].locks; *link;) {
		struct resource *lock = resource_at(fs, *link);

		if (lock->file
			    ? last && lock->file == ref->file
			    : closes && shared_load32(&lock->owner) == shared_load32(&ref->owner))
			lock_remove(fs, link, shared_load32(&ref->owner));
		else
			link = &lock->next;
	}
	locks_wake(fs);
}

void file_lock_sweep(struct ctu_fs *fs, uint32_t client, uint32_t number, bool heir)
{
	const struct resource *lock = resource_at(fs, number);
	uint32_t *link = &fs->uses[lock->ino].locks;

	while (*link && *link != number)
		link = &resource_at(fs, *link)->next;
	if (!*link)
		resource_free(fs, number);
	else if (!heir || lock->file)
		lock_remove(fs, link, client);
	locks_wake(fs);
}

static bool lock_is_own(const struct resource *lock, const struct lock_request *request)
{
	return lock->file == request->file &&
	       (lock->file || shared_load32(&lock->owner) == request->client);
}

/* Whether the two are of one sort, and overlap or lie at most @gap bytes apart. */
static bool lock_meets(const struct resource *lock, const struct lock_request *request,
		       uint64_t gap)
{
	return lock->lock.whole == !request->range && lock->lock.first <= request->last + gap &&
	       request->first <= lock->lock.last + gap;
}

bool file_locks_find_blocker(const struct ctu_fs *fs, struct lock_request *request)
{
	const struct resource *found = NULL;

	for (uint32_t at = fs->uses[request->ino].locks; at; at = resource_at(fs, at)->next) {
		const struct resource *lock = resource_at(fs, at);

		if (lock_meets(lock, request, 0) && !lock_is_own(lock, request) &&
		    (lock->lock.exclusive || request->type == F_WRLCK) &&
		    (!found || lock->lock.first < found->lock.first))
			found = lock;
	}
	if (!found)
		return false;

	request->blocking_client = found->file ? 0 : shared_load32(&found->owner);
	request->blocker.l_type = found->lock.exclusive ? F_WRLCK : F_RDLCK;
	request->blocker.l_start = (off_t)found->lock.first;
	request->blocker.l_len = found->lock.last == LAST_BYTE
					 ? 0
					 : (off_t)(found->lock.last - found->lock.first + 1);
	request->blocker.l_pid =
		found->file ? -1
			    : (pid_t)shared_load32(&fs->clients[shared_load32(&found->owner)].pid);
	return true;
}

static void lock_add(struct ctu_fs *fs, uint32_t number, const struct lock_request *request,
		     const uint64_t range[2], bool exclusive)
{
	struct resource *lock = resource_at(fs, number);

	lock->ino = request->ino;
	lock->file = request->file;
	lock->next = fs->uses[request->ino].locks;
	lock->lock.first = range[0];
	lock->lock.last = range[1];
	lock->lock.exclusive = exclusive;
	lock->lock.whole = !request->range;
	resource_become(lock, RESOURCE_LOCK);
	shared_store32(&fs->uses[request->ino].locks, number);
	if (request->file)
		shared_store32(&lock->owner, RESOURCE_SHARED);
}

/*
 * Takes the request's range out of its owner's locks, and widens @merged by those of its own type
 * that touch it. Uses up *@spare if a lock is cut in two, after which no other can meet the range.
 */
static void locks_clear(struct ctu_fs *fs, const struct lock_request *request, uint64_t merged[2],
			uint32_t *spare)
{
	for (uint32_t *link = &fs->uses[request->ino].locks; *link;) {
		struct resource *lock = resource_at(fs, *link);
		bool alike = request->type == (lock->lock.exclusive ? F_WRLCK : F_RDLCK);
		bool before = lock->lock.first < request->first;
		bool after = lock->lock.last > request->last;

		if (!lock_is_own(lock, request) || !lock_meets(lock, request, alike)) {
			link = &lock->next;
		} else if (alike) {
			merged[0] = min64(merged[0], lock->lock.first);
			merged[1] = max64(merged[1], lock->lock.last);
			lock_remove(fs, link, request->client);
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
			lock_remove(fs, link, request->client);
		}
	}
}

int file_locks_apply(struct ctu_fs *fs, const struct lock_request *request, int type)
{
	uint64_t merged[2] = {request->first, request->last};
	uint32_t spare = resource_take(fs, request->client);
	uint32_t added = spare ? resource_take(fs, request->client) : 0;
	int err = added ? 0 : -ENOLCK;

	if (!err) {
		locks_clear(fs, request, merged, &spare);
		locks_wake(fs);
	}
	if (!err && type != F_UNLCK)
		lock_add(fs, added, request, merged, type == F_WRLCK);
	else if (added)
		resource_free(fs, added);
	if (spare)
		resource_free(fs, spare);
	return err;
}
