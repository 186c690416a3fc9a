// SPDX-License-Identifier: MIT
#include "inherit.h"
#include "descriptor.h"

static int client_bequeath_one(struct ctu_fs *fs, uint32_t client, int fd)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);
	uint32_t ref;

	if (!file)
		return -EBADF;
	ref = resource_take(fs, client);
	if (ref) {
		resource_at(fs, ref)->descriptor.fd = fd;
		resource_at(fs, ref)->bequeathed = true;
		file_ref_share(fs, ref, RESOURCE_DESCRIPTOR, file->ref);
	}
	call_unlock(&call);
	return ref ? 0 : -ENFILE;
}

int client_bequeath(struct ctu_fs *fs, uint32_t client, const int *fds, size_t count)
{
	int err = 0;

	for (size_t i = 0; fds && i < count && !err; i++)
		err = client_bequeath_one(fs, client, fds[i]);
	for (int fd = 0; !fds && descriptor_at(fs, fd) && err != -ENFILE; fd++)
		err = client_bequeath_one(fs, client, fd);
	return !fds && err == -EBADF ? 0 : err;
}

static int client_mark(struct ctu_fs *fs, int fd, bool bequeathed)
{
	struct call call;
	const struct descriptor *file = descriptor_lock_any(&call, fs, fd);

	if (!file)
		return -EBADF;
	resource_at(fs, file->ref)->bequeathed = bequeathed;
	call_unlock(&call);
	return 0;
}

int client_offer_own(struct ctu_fs *fs, const int *fds, size_t count)
{
	int err = 0;

	/* An exec that failed has left its marks. */
	for (int fd = 0; descriptor_at(fs, fd); fd++)
		client_mark(fs, fd, false);
	for (size_t i = 0; i < count && !err; i++)
		err = client_mark(fs, fds[i], true);

	clients_lock(fs);
	fs->clients[fs->client].state = CLIENT_OFFERED;
	lock_release(fs, &fs->shared->clients);
	return err;
}

int client_take_over(struct ctu_fs *fs, uint32_t client, uint16_t generation)
{
	struct client *record = &fs->clients[client];
	int err = 0;

	clients_lock(fs);
	if (record->state == CLIENT_OFFERED && record->generation == generation)
		record->state = CLIENT_MOUNTED;
	else
		err = -ESTALE;
	/* A thread that exec ended may have left locks taken, though its client lives. */
	fs->shared->unswept = true;
	lock_release(fs, &fs->shared->clients);
	if (err)
		return err;

	fs->client = client;
	fs->inherited = true;
	shared_store32(&record->waits_for, 0);
	/* exec ends the other threads wherever they are. */
	client_sweep(fs, client, SWEEP_FOR_HEIR);
	for (uint32_t at = resource_next_of(fs, client, 0); at && !err;
	     at = resource_next_of(fs, client, at)) {
		if (resource_at(fs, at)->kind == RESOURCE_DESCRIPTOR)
			err = descriptor_adopt(fs, at);
	}
	return err;
}
