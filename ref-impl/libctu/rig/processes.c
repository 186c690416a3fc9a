// SPDX-License-Identifier: MIT
/* Mounts that stand for processes. */
#include "libctu/layout/kmod.h"
#include "libctu/mount/mount.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/inherit.h"
#include "mappings.h"
#include "rig.h"

#define RIG_CLIENTS 64U
#define RIG_DESCRIPTORS 128

/* All mounts of an image share one, in place of the host's struct image. */
struct rig {
	uint64_t alive; /* a bit for each client */
};

static struct rig *rig_of(const struct image *image)
{
	return (struct rig *)image;
}

static int rig_sync(struct ctu_fs *fs)
{
	if (fs->medium == MEDIUM_DISK) {
		pm_flush(fs->ctk.image, fs->pages * CTK_PAGE);
		pm_drain(); /* Together they stand for fdatasync(). */
	}
	return 0;
}

static int rig_announce(const struct image *image, int fd, uint32_t client)
{
	(void)fd;
	rig_of(image)->alive |= 1ULL << client;
	return 0;
}

static bool rig_is_alive(const struct image *image, uint32_t client)
{
	return rig_of(image)->alive >> client & 1;
}

static int rig_revoke_holes(struct ctu_fs *fs, uint32_t client)
{
	(void)fs;
	(void)client;
	return 0;
}

static bool rig_leave(struct image *image)
{
	return __builtin_popcountll(rig_of(image)->alive) == 1;
}

static void rig_close(struct ctu_fs *fs)
{
	rig_of(fs->image)->alive &= ~(1ULL << fs->client);
}

/* No access faults, so there is none to mend. */
static const struct image_hooks rig_hooks = {
	.sync = rig_sync,
	.announce = rig_announce,
	.is_alive = rig_is_alive,
	.unmap_all = rig_unmap_all,
	.revoke_holes = rig_revoke_holes,
	.vacate = rig_vacate,
	.lock_if_solid = rig_lock_if_solid,
	.refresh = rig_refresh,
	.is_mapped = rig_is_mapped,
	.copy = rig_copy,
	.leave = rig_leave,
	.close = rig_close,
};

/* A real segment has every resource from the start. Here they are allocated as they are needed. */
static void rig_share_resources(struct ctu_fs *fs, const struct ctu_fs *from)
{
	memcpy(fs->resource_chunks, from->resource_chunks, sizeof(fs->resource_chunks));
}

static int rig_start(struct ctu_fs *fs, const struct ctu_fs *beside)
{
	void *shared = beside ? beside->shared : fs_alloc(fs, fs->shared_size);
	struct image *image = beside ? beside->image : fs_alloc(fs, sizeof(struct rig));
	int err = shared && image ? mount_attach(fs, shared, !beside) : -ENOMEM;
	int client;

	if (!err)
		err = mount_start(fs, !beside, NULL);
	if (err)
		return err;

	if (beside)
		rig_share_resources(fs, beside);
	fs->env.lock_init(fs->env.context, &fs->mappings_lock);
	fs->hooks = &rig_hooks;
	fs->image = image;
	fs->client = 0;
	client = client_create(fs, CLIENT_MOUNTED, -1);
	if (client < 0)
		return fs_refuse(fs, client, "too many processes have it mounted");
	fs->client = client;
	return 0;
}

int rig_mount(void *image, uint64_t size, const struct ctu_mount_options *options,
	      const struct rig_host *host, struct ctu_fs **out, struct ctu_error *error)
{
	struct kmod_link *module = host->beside ? host->beside->module : NULL;
	struct ctu_fs *fs;
	int err = mount_prepare(image, size, options, &fs, error);

	if (!err && host->kernel && !module)
		err = rig_attach_module(image, size, options->env, host->kernel, &module, error);
	if (err)
		return err;
	if (module)
		kmod_take_over(fs, module);
	fs->medium = host->on_disk ? MEDIUM_DISK : MEDIUM_DAX;
	if (!host->beside)
		rig_sync(fs);
	fs->shared_size += (RIG_CLIENTS - fs->client_limit) * sizeof(struct client);
	fs->client_limit = RIG_CLIENTS;

	err = rig_start(fs, host->beside);
	if (err)
		return mount_refuse(error, err, fs->why);
	fs->mapped_high = host->mapped_buffers ? UINT64_MAX : 0;
	*out = fs;
	return 0;
}

void rig_died(struct ctu_fs *fs, struct ctu_fs *survivor)
{
	rig_share_resources(survivor, fs);
	rig_close(fs);
}

int rig_exec(struct ctu_fs *fs, int fd)
{
	const struct descriptor *file = descriptor_at(fs, fd);
	int kept[RIG_DESCRIPTORS];
	size_t count = 0;
	int err;

	if (!file || !file->ino)
		return -EBADF;
	for (int each = 0; each < RIG_DESCRIPTORS && descriptor_at(fs, each); each++) {
		if (descriptor_at(fs, each)->ino && each != fd)
			kept[count++] = each;
	}
	for (uint32_t ref = 0; (ref = resource_next_of(fs, fs->client, ref));)
		resource_at(fs, ref)->bequeathed = resource_at(fs, ref)->kind == RESOURCE_MAPPING;
	err = client_offer_own(fs, kept, count);
	if (err)
		return err;
	descriptor_forget_all(fs);
	return client_take_over(fs, fs->client, fs->clients[fs->client].generation);
}
