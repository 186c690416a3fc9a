// SPDX-License-Identifier: MIT
/* fcntl's locks and flock: checking a request, waiting for its turn, and seeing a deadlock. */
#include <sys/file.h>

#include "libctu/sharing/client.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/file_lock.h"

#define MAX_DEADLOCK_STEPS 10 /* as in Linux */

static int request_find_range(struct lock_request *request, const struct descriptor *file)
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

static int request_check(struct lock_request *request, const struct descriptor *file)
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
static int request_attempt(struct ctu_fs *fs, struct lock_request *request)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, request->fd);
	int err = file ? request_check(request, file) : -EBADF;

	if (err)
		goto unlock;
	request->ino = file->node.ino;
	request->client = fs->client;
	request->file = request->by_process ? 0 : resource_at(fs, file->ref)->file;

	if (request->type == F_UNLCK || !file_locks_find_blocker(fs, request)) {
		err = request->query ? 0 : file_locks_apply(fs, request, request->type);
		goto unlock;
	}
	/* flock gives up the old lock first, so two that convert theirs do not wait for ever. */
	if (!request->range)
		file_locks_apply(fs, request, F_UNLCK);
	if (request->waits)
		request->changes =
			__atomic_fetch_or(&fs->shared->lock_changes, 1, __ATOMIC_ACQ_REL) | 1;
	err = -EAGAIN;
unlock:
	call_unlock(&call);
	return err;
}

/* Says whom this process waits for, unless that closes a circle. */
static int request_note_wait(struct ctu_fs *fs, const struct lock_request *request)
{
	uint32_t client = request->blocking_client;
	int err = 0;

	clients_lock(fs);
	for (int step = 0; client && !err && step < MAX_DEADLOCK_STEPS; step++) {
		const struct client *other = &fs->clients[client];

		client = other->waits_since == request->changes ? shared_load32(&other->waits_for)
								: 0;
		err = client == fs->client ? -EDEADLK : 0;
	}
	if (!err) {
		fs->clients[fs->client].waits_since = request->changes;
		shared_store32(&fs->clients[fs->client].waits_for, request->blocking_client);
	}
	lock_release(fs, &fs->shared->clients);
	return err;
}

static int request_wait(struct ctu_fs *fs, const struct lock_request *request)
{
	int err = fs->env.wait ? 0 : -ENOLCK;

	if (!err && request->by_process)
		err = request_note_wait(fs, request);
	return err ? err
		   : fs->env.wait(fs->env.context, &fs->shared->lock_changes, request->changes);
}

static int request_run(struct ctu_fs *fs, struct lock_request *request)
{
	int err;

	while ((err = request_attempt(fs, request)) == -EAGAIN) {
		if (clients_reap(fs))
			continue;
		if (!request->waits)
			break;
		err = request_wait(fs, request);
		if (err)
			break;
	}
	if (request->waits && request->by_process)
		shared_store32(&fs->clients[fs->client].waits_for, 0);
	return err;
}

int ctu_lock_range(struct ctu_fs *fs, int fd, int command, struct flock *lock)
{
	struct lock_request request = {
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
	struct lock_request request = {.fd = fd, .waits = !(operation & LOCK_NB)};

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
