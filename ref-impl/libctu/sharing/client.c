// SPDX-License-Identifier: MIT
#include "client.h"
#include "file_lock.h"
#include "file_ref.h"

/* Asking after every client is put off until about as many new ones have come. */
#define MIN_HOLDERS_BETWEEN_REAPS 8U

/* Frees a reference or a lock of a process that has gone. False if that would have meant a wait. */
static bool client_sweep_resource(struct ctu_fs *fs, uint32_t client, uint32_t number,
				  enum sweep how)
{
	const struct resource *resource = resource_at(fs, number);
	bool heir = how == SWEEP_FOR_HEIR;
	struct call call;

	call_begin(&call, fs);
	if (how != SWEEP_WITHOUT_WAIT) {
		call_lock(&call, inode_lock(fs, resource->ino));
	} else if (!call_try_lock(&call, inode_lock(fs, resource->ino))) {
		call_unlock(&call);
		return false;
	}
	if (resource->kind == RESOURCE_LOCK) {
		file_lock_sweep(fs, client, number, heir);
	} else if (!file_ref_is_listed(fs, number)) {
		resource_free(fs, number);
	} else if (!heir || !resource->bequeathed) {
		struct node node = node_of(fs, resource->ino);

		file_ref_drop(&call, number, &node);
	}
	call_unlock(&call);
	return true;
}

static bool resource_is_ref(const struct resource *resource)
{
	return resource->kind == RESOURCE_DESCRIPTOR || resource->kind == RESOURCE_MAPPING;
}

/* References go first: one that is listed takes along an open file that still has an owner. */
bool client_sweep(struct ctu_fs *fs, uint32_t client, enum sweep how)
{
	for (uint32_t at = 0; (at = resource_next_of(fs, client, at));) {
		if (resource_is_ref(resource_at(fs, at)) &&
		    !client_sweep_resource(fs, client, at, how))
			return false;
	}
	for (uint32_t at = 0; (at = resource_next_of(fs, client, at));) {
		const struct resource *resource = resource_at(fs, at);

		if (resource->kind != RESOURCE_LOCK && !resource_is_ref(resource))
			resource_free(fs, at);
		else if (resource->kind == RESOURCE_LOCK &&
			 !client_sweep_resource(fs, client, at, how))
			return false;
	}
	return true;
}

static bool clients_reap_locked(struct ctu_fs *fs, enum sweep how)
{
	struct shared *shared = fs->shared;
	uint32_t alive = 0;
	bool any = false;

	for (uint32_t client = 1; client < shared->client_end; client++) {
		if (fs->clients[client].state == CLIENT_FREE)
			continue;
		if (client == fs->client || fs->hooks->is_alive(fs->image, client)) {
			alive++;
			continue;
		}
		shared->unswept = any = true;
		if (client_sweep(fs, client, how))
			fs->clients[client].state = CLIENT_FREE;
	}
	shared->clients_until_reap = max64(alive, MIN_HOLDERS_BETWEEN_REAPS);
	return any;
}

bool clients_reap(struct ctu_fs *fs)
{
	bool any;

	if (!fs->hooks)
		return false;
	clients_lock(fs);
	any = clients_reap_locked(fs, SWEEP_ALL);
	lock_release(fs, &fs->shared->clients);
	return any;
}

/* Taking a lock repairs what its last holder left. One that is busy has a holder to do that. */
static void clients_visit_locks(struct ctu_fs *fs, struct shared_lock *locks, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++) {
		if (lock_try(fs, &locks[i]))
			lock_release(fs, &locks[i]);
	}
}

bool clients_reclaim(struct ctu_fs *fs)
{
	struct shared *shared = fs->shared;
	bool any;

	if (!fs->hooks)
		return false;
	clients_lock(fs);
	clients_reap_locked(fs, SWEEP_ALL);
	any = shared->unswept;
	if (any) {
		uint32_t key = pkey_open(fs);

		clients_visit_locks(fs, fs->inode_locks, fs->inode_lock_mask + 1);
		clients_visit_locks(fs, shared->slots, fs->slots);
		clients_visit_locks(fs, &shared->allocator, 1);
		fs->backend->settle(fs);
		pkey_close(key);
		shared->unswept = false;
	}
	lock_release(fs, &shared->clients);
	return any;
}

static int client_find_free(struct ctu_fs *fs)
{
	for (uint32_t client = 1; client < fs->client_limit; client++) {
		if (fs->clients[client].state == CLIENT_FREE)
			return (int)client;
	}
	return -EAGAIN;
}

int client_create(struct ctu_fs *fs, enum client_state state, int fd)
{
	struct shared *shared = fs->shared;
	int client, err;

	clients_lock(fs);
	if (client_find_free(fs) < 0)
		clients_reap_locked(fs, SWEEP_ALL);
	else if (!shared->clients_until_reap)
		clients_reap_locked(fs, SWEEP_WITHOUT_WAIT);
	shared->clients_until_reap--;

	client = client_find_free(fs);
	err = client < 0 ? client : fs->hooks->announce(fs->image, fd, client);
	if (!err) {
		shared->client_end = max64(shared->client_end, client + 1);
		fs->clients[client].generation++;
		shared_store32(&fs->clients[client].waits_for, 0);
		__atomic_store_n(&fs->clients[client].state, state, __ATOMIC_RELEASE);
	}
	lock_release(fs, &shared->clients);
	return err ? err : client;
}
