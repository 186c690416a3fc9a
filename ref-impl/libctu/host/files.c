// SPDX-License-Identifier: MIT
/* mkfs, fsck and mount, on an image that is a file or a device. */
#include <sys/mman.h>
#include <unistd.h>

#include "devdax.h"
#include "disk.h"
#include "libctu/log/pkey.h"
#include "media.h"

#define BACKEND_FLAGS (CTU_MOUNT_EMBEDDED | CTU_MOUNT_MODULE)

/* ---- mkfs ---- */

struct formatting {
	const struct image *image;
	const struct ctu_mkfs_options *options;
	struct ctu_error *error;
	int err;
};

static void mkfs_work(void *argument)
{
	struct formatting *work = argument;

	work->err = ctu_mkfs_memory(work->image->memory, work->options, work->error);
}

/* A failure leaves it in a lock, so its memory is not freed. */
static int mkfs_guarded(const struct image *image, const struct ctu_mkfs_options *options,
			struct ctu_error *error)
{
	struct formatting work = {image, options, error, 0};

	handler_guard();
	if (pm_try(mkfs_work, &work))
		return work.err;
	return mount_fail(error, -EIO,
			  "a page that the metadata needs is bad; clear the device's errors first");
}

static int mkfs_into(struct image *image, struct ctu_mkfs_options *options, struct ctu_error *error)
{
	int err = image_require_idle(image, error);

	if (!err && image->dax_alignment)
		err = devdax_refuse_if_used(image, error);
	if (err)
		return err;
	if (!options->size && image_is_device(image))
		options->size = image->size;
	options->size = align_down(options->size, CTK_PAGE);

	/* All that can be refused comes first, so that a refusal leaves the file unharmed. */
	err = mkfs_check_options(options, error);
	if (!err)
		err = image_allocate(image, options->size, error);
	if (err)
		return err;
	if (!image_is_device(image) && ftruncate(image->fd, (off_t)options->size))
		return image_fail(error, "cannot set the image's size");
	image->size = options->size;

	err = image_map(image, MAP_SHARED, error);
	if (!err)
		err = mkfs_guarded(image, options, error);
	/* devdax has no fsync, and the flushes have made all durable. */
	if (!err && !image->dax_alignment && fsync(image->fd))
		err = image_fail(error, "cannot write the image");
	return err;
}

int ctu_mkfs(const char *path, const struct ctu_mkfs_options *given, struct ctu_error *error)
{
	const struct ctu_identity self = {.uid = geteuid(), .gid = getegid()};
	struct ctu_mkfs_options options = given ? *given : (struct ctu_mkfs_options){0};
	struct image image;
	int err = image_open(&image, path, O_RDWR | O_CREAT | O_EXCL, error);
	bool created = !err;

	if (err == -EEXIST && !(options.flags & CTU_MKFS_FORCE))
		return mount_fail(error, err, "the file exists");
	/* Without O_CREAT, O_EXCL refuses a device that is in use, and means nothing to a file. */
	if (err == -EEXIST)
		err = image_open(&image, path, O_RDWR | O_EXCL, error);
	if (err)
		return err;

	options.owner = options.owner ? options.owner : &self;
	options.env = options.env ? options.env : ctu_env_host();
	err = mkfs_into(&image, &options, error);
	if (!err && created)
		err = image_sync_name(path, error);
	if (err && created)
		unlink(path);
	image_close(&image);
	return err;
}

/* ---- fsck ---- */

static int fsck_idle(struct image *image, ctu_problem_fn *report, void *context,
		     struct ctu_census *census, struct ctu_error *error)
{
	int err = losses_find(image, error);
	int64_t lines;

	if (!err)
		err = trial_run(image, report, context, census, error);
	if (!ctk_has_bad(&image->known) || (err && err != -EIO && err != -EUCLEAN))
		return err;

	lines = losses_report(image, err == -EIO, report, context, error);
	if (lines < 0)
		return (int)lines;
	census->problems += lines;
	census->bad_pages = image->known.bad->count;
	return lines ? mount_refuse(error, -EUCLEAN, "pages that are in use cannot be read") : err;
}

int ctu_fsck(const char *path, ctu_problem_fn *report, void *context, struct ctu_census *census,
	     struct ctu_error *error)
{
	struct ctu_census own_census;
	struct ctu_error own_error;
	struct image image;
	int err;

	census = census ? census : &own_census;
	error = error ? error : &own_error;
	*census = (struct ctu_census){0};

	err = image_open(&image, path, O_RDONLY | O_EXCL, error);
	if (err)
		return err;
	handler_guard();
	err = image_require_idle(&image, error);
	if (!err)
		err = fsck_idle(&image, report, context, census, error);
	image_close(&image);
	return err;
}

/* ---- mount ---- */

static int hook_sync(struct ctu_fs *fs)
{
	int err = image_sync(fs->image);

	/* The kernel tells of a failed write once, and that may have been to a fence. */
	return err ? err : fs_disk_error(fs);
}

static bool hook_leave(struct image *image)
{
	bool at_gate = segment_enter_gate(image, true) == 0;

	segment_withdraw(image);
	return at_gate && !segment_has_others(image);
}

static void hook_close(struct ctu_fs *fs)
{
	process_leave(fs);
	image_close(fs->image);
	fs_free(fs, fs->image);
}

static const struct image_hooks file_hooks = {
	.sync = hook_sync,
	.announce = segment_announce,
	.is_alive = segment_is_alive,
	.unmap_all = mappings_unmap_all,
	.revoke_holes = shadow_revoke,
	.lock_if_solid = mappings_lock_if_solid,
	.refresh = ctu_mappings_refresh,
	.vacate = views_vacate,
	.mend_fault = ctu_mapping_signal,
	.is_mapped = ctu_is_mapped,
	.copy = mapping_copy,
	.leave = hook_leave,
	.close = hook_close,
};

static int mount_as_this_process(struct ctu_fs *fs)
{
	int count = getgroups(0, NULL);
	gid_t *groups = fs_alloc(fs, max64(count > 0 ? count : 0, 1) * sizeof(*groups));
	struct ctu_identity self = {.uid = geteuid(), .gid = getegid(), .groups = groups};
	int err;

	if (!groups)
		return -ENOMEM;
	count = count > 0 ? getgroups(count, groups) : 0;
	self.group_count = count > 0 ? count : 0;
	err = ctu_set_identity(fs, &self);
	fs_free(fs, groups);
	return err;
}

/*
 * The first mount tries recovery and fsck on a copy. So a damaged image is refused before anything
 * is written to it, and the calls that follow can trust what they read.
 */
static int mount_try_copy(struct image *image, const char *path, struct ctu_error *error)
{
	struct ctu_census census;
	int err = image_is_device(image) ? kmod_wait_for_device(image, path, error) : 0;

	if (!err)
		err = known_ask_kernel(image, error);
	if (err)
		return err;
	err = trial_run(image, NULL, NULL, &census, error);
	image->salvaged = err == -EIO;
	/* A hole in a file on a full file system cannot be read either, and is no bad page. */
	return image->salvaged ? image_allocate(image, image->size, error) : err;
}

/* All mounts of an image on a disk must agree, as each builds on what the others have stored. */
static int mount_on_disk(struct ctu_fs *fs, bool first, const struct ctu_mount_options *options,
			 struct ctu_error *error)
{
	bool scratch = options->flags & CTU_MOUNT_SCRATCH;
	struct image *image = fs->image;
	struct shared *shared = image->shared;

	if (first)
		shared->scratch = scratch;
	if (shared->scratch && !scratch && !options->token)
		return mount_fail(error, -EBUSY,
				  "the image is in use as a scratch image, which a power failure "
				  "can damage; use it as one too, or wait");
	if (shared->scratch) {
		fs->medium = MEDIUM_SCRATCH;
		return 0;
	}
	/* Recovery must build on nothing that a power failure could still take away. */
	if (first && image_sync(image))
		return image_fail(error, "cannot write the image");
	image->disk = disk_add(image->memory, image->size, &shared->damaged);
	return image->disk ? 0 : mount_fail(error, -EMFILE, "the process has too many mounts");
}

static int mount_share(struct ctu_fs *fs, bool first, const struct ctu_mount_options *options,
		       struct ctu_error *error)
{
	const struct ctu_token *token = options->token;
	struct image *image = fs->image;
	int err = first ? image_allocate(image, fs->pages * CTK_PAGE, error) : 0;

	if (token)
		err = segment_join_id(image, token_segment_id(token), fs->shared_size, error);
	else if (!err)
		err = (first ? segment_create : segment_join)(image, fs->shared_size, error);
	if (!err && fs->medium == MEDIUM_DISK)
		err = mount_on_disk(fs, first, options, error);
	if (err)
		return err;

	err = mount_attach(fs, image->shared, first);
	if (!err) {
		known_retire(image, fs);
		err = mount_start(fs, first, NULL);
	}
	return err ? mount_refuse(error, err, fs->why) : 0;
}

/* Only devdax leaves a choice, which its first mount makes. @asked is of BACKEND_FLAGS. */
static int mount_choose_backend(struct image *image, bool first, uint32_t asked,
				struct ctu_error *error)
{
	if (asked == BACKEND_FLAGS)
		return mount_fail(error, -EINVAL, "the options ask for both back ends");
	if (!image->dax_alignment)
		image->on_module = image_is_device(image);
	else if (first)
		image->on_module =
			asked ? asked == CTU_MOUNT_MODULE : !eaccess(CTK_CONTROL_PATH, R_OK | W_OK);

	if (asked != (image->on_module ? CTU_MOUNT_EMBEDDED : CTU_MOUNT_MODULE))
		return 0;
	if (image->dax_alignment)
		return mount_fail(error, -EBUSY, "the image is in use on the other back end");
	return mount_fail(error, -EOPNOTSUPP, "%s",
			  image->on_module ? "only the ctk module can serve a block device"
					   : "the ctk module cannot serve a file");
}

static int mount_salvage(struct image *image, struct ctu_error *error)
{
	int err = known_ask_kernel(image, error);

	image->salvaged = true;
	image->on_module = false;
	return err ? err : salvage_map(image, error);
}

static int mount_map(struct image *image, bool first, const struct ctu_mount_options *options,
		     struct ctu_error *error)
{
	uint32_t asked = options->flags & BACKEND_FLAGS;
	int err;

	/*
	 * The join will fail, and say why. Until then the module must not get devdax: the others
	 * may be on the embedded back end, and it would recover the page table under them.
	 */
	if (!first && !segment_follow_backend(image, options->token) && image->dax_alignment)
		return image_map(image, MAP_SHARED, error);
	if (image->salvaged)
		return mount_salvage(image, error);
	err = mount_choose_backend(image, first, asked, error);
	if (!err && image->on_module) {
		err = kmod_map(image, error);
		/* The module has met a bad line of the page table that our copy has not. */
		if (err == -EIO && first)
			return mount_salvage(image, error);
		/* The device is one that the module cannot take, or the module is an older one. */
		if (!image->dax_alignment || !first || asked || (err != -ENODEV && err != -ENOTBLK))
			return err;
		image->on_module = false;
		err = 0;
	}
	return err ? err : image_map(image, MAP_SHARED, error);
}

/* Takes over @image, which is open. */
static int mount_image(struct image *image, const char *path,
		       const struct ctu_mount_options *options, struct ctu_fs **out,
		       struct ctu_error *error)
{
	struct ctu_mount_options rest = *options;
	bool first = !options->token && !segment_has_others(image);
	int err = first ? mount_try_copy(image, path, error) : 0;
	struct ctu_fs *fs;

	if (!err)
		err = mount_map(image, first, options, error);
	if (!err && (options->flags & CTU_MOUNT_REQUIRE_DAX) && image->medium != MEDIUM_DAX &&
	    !image->salvaged)
		err = mount_fail(error, -EOPNOTSUPP, "the image does not lie on a DAX file system");
	rest.flags &= ~BACKEND_FLAGS;
	if (!err)
		err = mount_prepare(image->memory, image->size, &rest, &fs, error);
	if (err) {
		image_close(image);
		options->env->free(options->env->context, image);
		return err;
	}

	mount_set_hooks(fs, &file_hooks, image);
	image->heritable = options->flags & CTU_MOUNT_HERITABLE;
	image->views.forwarded = options->flags & CTU_MOUNT_FAULTS;
	fs->medium = image->medium;
	if (image->on_module)
		kmod_take_over(fs, &image->module);
	else
		shadow_open(image);
	if (image->salvaged)
		frozen_take_over(fs);
	if (!options->identity && mount_as_this_process(fs))
		err = mount_refuse(error, -ENOMEM, "");
	else
		err = mount_share(fs, first, options, error);
	if (!err)
		err = process_enrol(fs, options, error);
	if (err) {
		ctu_abandon(fs);
		return err;
	}

	segment_leave_gate(image);
	if ((options->flags & CTU_MOUNT_PREFAULT) && !image->on_module && !image->salvaged) {
		uint32_t key = pkey_open(fs);

		image_prefault(image);
		pkey_close(key);
	}
	*out = fs;
	return 0;
}

int ctu_mount(const char *path, const struct ctu_mount_options *given, struct ctu_fs **out,
	      struct ctu_error *error)
{
	struct ctu_mount_options options = given ? *given : (struct ctu_mount_options){0};
	int err;

	options.env = options.env ? options.env : ctu_env_host();
	if (!(options.flags & CTU_MOUNT_FAULTS))
		handler_guard();
	do {
		struct image *image = options.env->alloc(options.env->context, sizeof(*image));

		if (!image)
			return mount_refuse(error, -ENOMEM, "");
		err = image_open_to_mount(image, path, options.token, error);
		if (err) {
			options.env->free(options.env->context, image);
			return err;
		}
		err = mount_image(image, path, &options, out, error);
	} while (err == -ESRCH); /* The mounts that we meant to join have died meanwhile. */
	return err;
}
