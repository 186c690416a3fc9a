// SPDX-License-Identifier: MIT
/* A mount's life: setting it up, recovering the image, and taking it down. */
#include <stdarg.h>
#include <stdio.h>

#include "libctu/layout/super.h"
#include "libctu/recovery/recover.h"
#include "libctu/sharing/client.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/stores.h"
#include "mount.h"

/* Inodes share locks by their number: a mutex for each of 2^30 could not be set up at mount. */
#define MIN_INODE_LOCKS 16U
#define MAX_INODE_LOCKS 4096U
#define PAGES_PER_INODE_LOCK 256U
#define MAX_GROUPS 65536U
#define MOUNT_FLAGS                                                                                \
	(CTU_MOUNT_PREFAULT | CTU_MOUNT_NO_HUGE_PAGES | CTU_MOUNT_REQUIRE_DAX | CTU_MOUNT_KEYS |   \
	 CTU_MOUNT_HERITABLE | CTU_MOUNT_SCRATCH | CTU_MOUNT_FAULTS)

void mount_say(struct ctu_error *error, const char *format, ...)
{
	va_list args;

	if (!error)
		return;
	va_start(args, format);
	(void)vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
}

void mount_say_refusal(struct ctu_error *error, int err, const char *why)
{
	if (err == -ENOMEM)
		mount_say(error, "out of memory");
	else if (err == -EMEDIUMTYPE)
		mount_say(error, "not a ctFS image: %s", why);
	else if (err == -EOPNOTSUPP)
		mount_say(error, "the image needs a newer version of ctFS: %s", why);
	else if (err == -EUCLEAN)
		mount_say(error, "the image is damaged: %s", why);
	else
		mount_say(error, "%s", why);
}

static bool identity_equal(const struct ctu_identity *a, const struct ctu_identity *b)
{
	return a->uid == b->uid && a->gid == b->gid && a->group_count == b->group_count &&
	       (!a->group_count ||
		memcmp(a->groups, b->groups, a->group_count * sizeof(gid_t)) == 0);
}

/* The mount's own copy of @who. A program that goes back and forth between a few needs no more. */
static struct identity *identity_keep(struct ctu_fs *fs, const struct ctu_identity *who)
{
	struct identity *kept = fs->identities;

	while (kept && !identity_equal(&kept->who, who))
		kept = kept->earlier;
	if (kept)
		return kept;

	kept = fs_alloc(fs, sizeof(*kept) + who->group_count * sizeof(gid_t));
	if (!kept)
		return NULL;
	if (who->group_count)
		memcpy(kept->groups, who->groups, who->group_count * sizeof(gid_t));
	kept->who = *who;
	kept->who.groups = kept->groups;
	kept->earlier = fs->identities;
	__atomic_store_n(&fs->identities, kept, __ATOMIC_RELEASE);
	return kept;
}

int ctu_set_identity(struct ctu_fs *fs, const struct ctu_identity *identity)
{
	const struct identity *kept;

	if (!identity || identity->group_count > MAX_GROUPS)
		return -EINVAL;
	fs_lock(fs, &fs->fd_lock);
	kept = identity_keep(fs, identity);
	if (kept)
		__atomic_store_n(&fs->identity, &kept->who, __ATOMIC_RELEASE);
	fs_unlock(fs, &fs->fd_lock);
	return kept ? 0 : -ENOMEM;
}

int ctu_is_dax(const struct ctu_fs *fs)
{
	return fs->medium == MEDIUM_DAX;
}

/*
 * The shared state's parts follow each other: struct shared, inode locks, uses, bad pages, the
 * back end's state, clients, and resources if processes share them. Pages that are never touched
 * cost nothing.
 */
static size_t shared_uses_at(const struct ctu_fs *fs)
{
	return sizeof(struct shared) + (fs->inode_lock_mask + 1) * sizeof(struct shared_lock);
}

static size_t shared_bad_at(const struct ctu_fs *fs)
{
	return shared_uses_at(fs) + super_max_inodes(fs->pages) * sizeof(*fs->uses);
}

static size_t shared_backend_at(const struct ctu_fs *fs)
{
	return shared_bad_at(fs) + align_up(ctk_bad_size(fs->pages), PM_LINE);
}

static size_t shared_resources_size(const struct ctu_fs *fs)
{
	return fs->hooks ? RESOURCE_LIMIT * sizeof(struct resource) : 0;
}

static size_t shared_tail_size(const struct ctu_fs *fs)
{
	return fs->client_limit * sizeof(struct client) + shared_resources_size(fs);
}

void mount_set_hooks(struct ctu_fs *fs, const struct image_hooks *hooks, struct image *image)
{
	fs->shared_size -= shared_tail_size(fs);
	fs->hooks = hooks;
	fs->image = image;
	fs->client = 0;
	fs->client_limit = CLIENT_LIMIT;
	fs->shared_size += shared_tail_size(fs);
}

int mount_prepare(void *image, uint64_t size, const struct ctu_mount_options *options,
		  struct ctu_fs **out, struct ctu_error *error)
{
	static const struct ctu_identity root;
	uint64_t locks = MIN_INODE_LOCKS;
	size_t backend_size = 0;
	struct ctu_fs *fs;
	int err;

	if (!options || !options->env)
		return mount_fail(error, -EINVAL, "the options name no environment");
	if (options->mode > CTU_STRICT || (options->flags & ~MOUNT_FLAGS))
		return mount_fail(error, -EINVAL, "the options have an unknown mode or flag");
	fs = options->env->alloc(options->env->context, sizeof(*fs));
	if (!fs)
		return mount_refuse(error, -ENOMEM, "");

	fs->env = *options->env;
	fs->strict = options->mode == CTU_STRICT;
	fs->page_flags = options->flags & CTU_MOUNT_NO_HUGE_PAGES ? CTK_NO_HUGE : 0;
	fs->env.lock_init(fs->env.context, &fs->fd_lock);
	fs->identity = &root;
	fs->repair = recover_from_death;
	fs->client = 1;
	fs->client_limit = 2;
	fs->why = "the identity has too many groups";
	err = options->identity ? ctu_set_identity(fs, options->identity) : 0;
	if (!err)
		err = embedded_open(fs, image, size, &backend_size);
	if (err) {
		mount_refuse(error, err, fs->why);
		ctu_abandon(fs);
		return err;
	}

	while (locks < MAX_INODE_LOCKS && locks * PAGES_PER_INODE_LOCK < fs->pages)
		locks *= 2;
	fs->inode_lock_mask = locks - 1;
	fs->size_limit = fs_max_file_size(fs);
	fs->shared_size =
		align_up(shared_backend_at(fs) + backend_size, PM_LINE) + shared_tail_size(fs);
	*out = fs;
	return 0;
}

static void mount_init_locks(struct ctu_fs *fs, struct shared_lock *locks, uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		fs->env.lock_init(fs->env.context, &locks[i].lock);
}

int mount_attach(struct ctu_fs *fs, void *shared, bool first)
{
	char *end = (char *)shared + fs->shared_size;

	fs->shared = shared;
	fs->inode_locks = (struct shared_lock *)(fs->shared + 1);
	fs->uses = (struct inode_uses *)((char *)shared + shared_uses_at(fs));
	fs->ctk.bad = (struct ctk_bad *)((char *)shared + shared_bad_at(fs));
	fs->clients = (struct client *)(end - shared_tail_size(fs));
	for (unsigned int i = 0; fs->hooks && i < RESOURCE_CHUNKS; i++)
		fs->resource_chunks[i] = (struct resource *)(end - shared_resources_size(fs)) +
					 resource_chunk_start(i);
	if (first) {
		mount_init_locks(fs, &fs->shared->turnstile, 1);
		mount_init_locks(fs, &fs->shared->clients, 1);
		mount_init_locks(fs, &fs->shared->rename, 1);
		mount_init_locks(fs, &fs->shared->allocator, 1);
		mount_init_locks(fs, &fs->shared->repair, 1);
		mount_init_locks(fs, &fs->shared->backend, 1);
		mount_init_locks(fs, fs->inode_locks, fs->inode_lock_mask + 1);
	}
	return fs->backend->attach(fs, (char *)shared + shared_backend_at(fs), first);
}

static void mount_set_mark(struct ctu_fs *fs, uint64_t mounted)
{
	struct ctu_super *super = space_at(fs, 0);

	pm_store64(&super->mounted, mounted);
	pm_drain(); /* No call may leave work for recovery in an image that does not ask for it. */
}

int mount_start(struct ctu_fs *fs, bool first, struct ctu_census *census)
{
	const struct ctu_super *super = space_at(fs, 0);
	int err = super_load(fs);

	if (!err && first) {
		mount_init_locks(fs, fs->shared->slots, fs->slots);
		if (census)
			census->recovered = super->mounted;
		if (fs->medium == MEDIUM_DAX)
			recover_write_back(fs);
		if (super->mounted) {
			err = recover_image(fs);
			if (!err && fs->medium == MEDIUM_DAX)
				stores_suspect_all(fs);
		} else {
			inode_recount(fs);
			mount_set_mark(fs, 1);
		}
	}
	return err;
}

int mount_private(void *image, uint64_t size, const struct ctu_mount_options *options,
		  struct ctu_fs **out, struct ctu_census *census, struct ctu_error *error)
{
	struct ctu_fs *fs;
	void *shared;
	int err = mount_prepare(image, size, options, &fs, error);

	if (err)
		return err;

	shared = fs_alloc(fs, fs->shared_size);
	err = shared ? mount_attach(fs, shared, true) : -ENOMEM;
	if (!err)
		err = mount_start(fs, true, census);
	if (err) {
		mount_refuse(error, err, fs->why);
		ctu_abandon(fs);
		return err;
	}
	*out = fs;
	return 0;
}

int ctu_mount_memory(void *image, uint64_t size, const struct ctu_mount_options *options,
		     struct ctu_fs **fs, struct ctu_error *error)
{
	return mount_private(image, size, options, fs, NULL, error);
}

void ctu_abandon(struct ctu_fs *fs)
{
	if (fs->hooks) {
		fs->hooks->close(fs);
	} else {
		fs_free(fs, fs->shared);
		for (unsigned int i = 0; i < RESOURCE_CHUNKS; i++)
			fs_free(fs, fs->resource_chunks[i]);
	}
	for (unsigned int i = 0; i < CTU_OPEN_MAX / FD_CHUNK && fs->fd_chunks[i]; i++)
		fs_free(fs, fs->fd_chunks[i]);
	for (struct identity *kept = fs->identities, *earlier; kept; kept = earlier) {
		earlier = kept->earlier;
		fs_free(fs, kept);
	}
	fs_free(fs, fs);
}

/* The last mount tidies up after processes that died, and marks the image as clean. */
static int unmount_last(struct ctu_fs *fs)
{
	int err;

	clients_reclaim(fs);
	err = shared_load(&fs->shared->damaged) ? -EUCLEAN : 0;
	if (!err && shared_load(&fs->shared->untidy) && !fs->read_only)
		err = recover_image(fs);
	/* In a scratch image, the mark must not reach the disk before what it vouches for. */
	if (!err)
		err = ctu_sync(fs);
	if (!err)
		mount_set_mark(fs, 0);
	return err;
}

int ctu_unmount(struct ctu_fs *fs)
{
	uint32_t key = pkey_open(fs);
	int err, sync_err = 0;
	bool last;

	if (fs->hooks)
		fs->hooks->unmap_all(fs);
	err = descriptor_close_all(fs);
	last = !fs->hooks || fs->hooks->leave(fs->image);
	if (!err && last)
		err = unmount_last(fs);
	/* Each program that a shell starts would otherwise wait for the disk. */
	if (last || !fs->inherited)
		sync_err = fs_sync(fs);
	pkey_close(key);
	ctu_abandon(fs);
	return err ? err : sync_err;
}
