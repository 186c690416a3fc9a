// SPDX-License-Identifier: MIT
/* ctFS on a new image: a prefaulted file, or a device. */
#include <string.h>

#include "ctu.h"
#include "ctu_env.h"
#include "ctu_posix.h"
#include "micro.h"

/* A file loses its name once it is mounted, so its memory goes when the process does. */
static void ctfs_mount_new(struct target *target, const struct config *config)
{
	struct ctu_mkfs_options format = {.size = config->image_size, .flags = CTU_MKFS_FORCE};
	struct ctu_mount_options options = {.mode = config->strict ? CTU_STRICT : CTU_SYNC,
					    .flags = CTU_MOUNT_PREFAULT};
	struct ctu_error error = {""};
	char file[PATH_MAX];
	const char *path = config->device ? config->device : file;
	int err;

	if (config->require_dax)
		options.flags |= CTU_MOUNT_REQUIRE_DAX;
	if (config->small_pages)
		options.flags |= CTU_MOUNT_NO_HUGE_PAGES;
	if (config->keys)
		options.flags |= CTU_MOUNT_KEYS;
	if (config->device)
		options.flags |= config->embedded ? CTU_MOUNT_EMBEDDED : CTU_MOUNT_MODULE;
	if (config->device)
		require_device(path);
	else
		close(scratch_file(file, config->dir, 0));

	err = ctu_mkfs(path, &format, &error);
	if (!err) {
		uint64_t start = now_ns();

		err = ctu_mount(path, &options, &target->fs, &error);
		target->prefault_ns = now_ns() - start;
	}
	if (!config->device)
		unlink(file);
	if (err)
		quit(STATUS_UNAVAILABLE, "cannot set up ctFS on %s: %s", path,
		     error.message[0] ? error.message : strerror(-err));
}

static void ctfs_open(struct target *target, const struct config *config)
{
	ctfs_mount_new(target, config);
	if (config->keys && !ctu_has_key(target->fs)) {
		ctu_unmount(target->fs);
		quit(STATUS_UNAVAILABLE, "ctFS got no protection key");
	}
	target->dax = ctu_is_dax(target->fs);
	target->fd = ctu_open(target->fs, "/file", O_RDWR | O_CREAT | O_EXCL, 0600);
	if (target->fd < 0) {
		ctu_unmount(target->fs);
		quit(STATUS_UNAVAILABLE, "cannot create a file on ctFS: %s", strerror(-target->fd));
	}
}

static ssize_t ctfs_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	return ctu_pread(target->fs, target->fd, buf, len, offset);
}

static ssize_t ctfs_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	return ctu_pwrite(target->fs, target->fd, buf, len, offset);
}

static off_t ctfs_size(struct target *target)
{
	struct stat status;
	int err = ctu_fstat(target->fs, target->fd, &status);

	return err ? err : status.st_size;
}

static void ctfs_report(void *context, const char *problem)
{
	(void)context;
	complain("fsck: %s", problem);
}

/* A sample counts only if it leaves a sound image. */
static enum status ctfs_close(struct target *target)
{
	struct ctu_census census;
	int closed = ctu_close(target->fs, target->fd);
	int checked = ctu_check(target->fs, ctfs_report, NULL, &census);
	int unmounted = ctu_unmount(target->fs);

	if (closed)
		complain("close: %s", strerror(-closed));
	if (checked)
		complain("fsck: %s", strerror(-checked));
	if (unmounted)
		complain("unmount: %s", strerror(-unmounted));
	return closed || checked || unmounted ? STATUS_FAILED : STATUS_OK;
}

const struct target_ops ctfs_ops = {
	.open = ctfs_open,
	.pread = ctfs_pread,
	.pwrite = ctfs_pwrite,
	.size = ctfs_size,
	.close = ctfs_close,
};
