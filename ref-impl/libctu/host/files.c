// SPDX-License-Identifier: MIT
/* mkfs, fsck and mount, on an image that is a file. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "image.h"

/* ---- mkfs ---- */

static int mkfs_into(struct image *image, const struct ctu_mkfs_options *given,
		     struct ctu_error *error)
{
	const struct ctu_identity self = {.uid = geteuid(), .gid = getegid()};
	struct ctu_mkfs_options options = *given;
	int err;

	options.size = align_down(options.size, CTK_PAGE);
	options.owner = options.owner ? options.owner : &self;
	options.env = options.env ? options.env : ctu_env_host();

	if (segment_has_others(image))
		return mount_fail(error, -EBUSY, "the image is mounted");
	/* The space comes first, so that a file that cannot be replaced is not harmed. */
	err = image_allocate(image, options.size, error);
	if (err)
		return err;
	if (ftruncate(image->fd, (off_t)options.size) || fstat(image->fd, &image->status))
		return image_fail(error, "cannot set the image's size");

	err = image_map(image, MAP_SHARED, error);
	if (!err)
		err = ctu_mkfs_memory(image->memory, &options, error);
	if (!err && fsync(image->fd))
		err = image_fail(error, "cannot write the image");
	return err;
}

int ctu_mkfs(const char *path, const struct ctu_mkfs_options *options, struct ctu_error *error)
{
	struct image image;
	bool created;
	int err = super_check_options(options, error);

	if (err)
		return err;

	err = image_open(&image, path, O_RDWR | O_CREAT | O_EXCL, error);
	created = !err;
	if (err == -EEXIST && !(options->flags & CTU_MKFS_FORCE))
		return mount_fail(error, err, "the file exists");
	if (err == -EEXIST)
		err = image_open(&image, path, O_RDWR, error);
	if (err)
		return err;

	err = mkfs_into(&image, options, error);
	if (err && created)
		unlink(path);
	image_close(&image);
	return err;
}

/* ---- fsck ---- */

struct findings {
	ctu_problem_fn *report;
	void *context;
	struct ctu_error *error;
	bool any;
};

static void findings_add(void *context, const char *problem)
{
	struct findings *findings = context;

	if (!findings->any)
		mount_refuse(findings->error, -EUCLEAN, problem);
	findings->any = true;
	if (findings->report)
		findings->report(findings->context, problem);
}

/* Recovers and checks a private copy of the image. */
static int fsck_copy(const struct image *image, ctu_problem_fn *report, void *context,
		     struct ctu_census *census, struct ctu_error *error)
{
	const struct ctu_mount_options options = {.env = ctu_env_host()};
	struct findings findings = {report, context, error, false};
	struct image copy = *image;
	struct ctu_census mounted = {0};
	struct ctu_fs *fs;
	int err = image_map(&copy, MAP_PRIVATE, error);

	if (err)
		return err;

	err = mount_private(copy.memory, copy.status.st_size, &options, &fs, &mounted, error);
	if (!err) {
		err = ctu_check(fs, findings_add, &findings, census);
		if (err == -ENOMEM)
			mount_refuse(error, err, "");
		ctu_abandon(fs);
	} else if (err == -EUCLEAN) {
		census->problems = 1;
		if (report)
			report(context, error->message);
	}
	census->recovered = mounted.recovered;
	image_unmap(&copy);
	return err;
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

	err = image_open(&image, path, O_RDONLY, error);
	if (err)
		return err;
	if (segment_has_others(&image))
		err = mount_fail(error, -EBUSY, "the image is mounted");
	else
		err = fsck_copy(&image, report, context, census, error);
	image_close(&image);
	return err;
}

/* ---- mount ---- */

static int hook_sync(void *file)
{
	return image_sync(file);
}

static bool hook_leave(void *file)
{
	return segment_enter_gate(file, true) == 0 && !segment_has_others(file);
}

static void hook_close(void *file)
{
	image_close(file);
	free(file);
}

static const struct image_hooks file_hooks = {hook_sync, hook_leave, hook_close};

static int mount_as_this_process(struct ctu_fs *fs)
{
	int count = getgroups(0, NULL);
	gid_t *groups = calloc(count > 0 ? count : 1, sizeof(*groups));
	struct ctu_identity self = {.uid = geteuid(), .gid = getegid(), .groups = groups};
	int err;

	if (!groups)
		return -ENOMEM;
	count = count > 0 ? getgroups(count, groups) : 0;
	self.group_count = count > 0 ? count : 0;
	err = ctu_set_identity(fs, &self);
	free(groups);
	return err;
}

/*
 * The first mount tries recovery and fsck on a copy. So a damaged image is refused before anything
 * is written to it, and the calls that follow can trust what they read.
 */
static int mount_first(struct ctu_fs *fs, void **shared, struct ctu_error *error)
{
	struct ctu_census census;
	struct image *image = fs->file;
	int err = fsck_copy(image, NULL, NULL, &census, error);

	if (!err)
		err = image_allocate(image, fs->pages * CTK_PAGE, error);
	return err ? err : segment_create(image, fs->shared_size, shared, error);
}

static int mount_mapped(struct ctu_fs *fs, const struct ctu_mount_options *options,
			struct ctu_error *error)
{
	void *shared = NULL;
	bool first;
	int err;

	if ((options->flags & CTU_MOUNT_REQUIRE_DAX) && !fs->dax)
		return mount_fail(error, -EOPNOTSUPP,
				  "the image does not lie on a DAX file system");
	if (!options->identity && mount_as_this_process(fs))
		return mount_refuse(error, -ENOMEM, "");

	err = segment_join(fs->file, fs->shared_size, &shared, error);
	first = err == -ENOENT;
	if (first)
		err = mount_first(fs, &shared, error);
	if (err)
		return err;

	err = mount_attach(fs, shared, first);
	if (!err)
		err = mount_start(fs, first, NULL);
	return err ? mount_refuse(error, err, fs->why) : 0;
}

int ctu_mount(const char *path, const struct ctu_mount_options *given, struct ctu_fs **out,
	      struct ctu_error *error)
{
	struct ctu_mount_options options = given ? *given : (struct ctu_mount_options){0};
	struct image *image = malloc(sizeof(*image));
	struct ctu_fs *fs;
	int err = image ? image_open(image, path, O_RDWR, error) : mount_refuse(error, -ENOMEM, "");

	if (err) {
		free(image);
		return err;
	}

	options.env = options.env ? options.env : ctu_env_host();
	err = image_map(image, MAP_SHARED, error);
	if (!err)
		err = mount_prepare(image->memory, image->status.st_size, &options, &fs, error);
	if (err) {
		hook_close(image);
		return err;
	}

	fs->hooks = &file_hooks;
	fs->file = image;
	fs->dax = image->dax;
	err = mount_mapped(fs, &options, error);
	if (err) {
		ctu_abandon(fs);
		return err;
	}

	segment_leave_gate(image);
	if (options.flags & CTU_MOUNT_PREFAULT)
		image_prefault(image);
	*out = fs;
	return 0;
}
