// SPDX-License-Identifier: MIT
/* ctFS on a new image: a prefaulted file (embedded back end) or a device (kmod back end). */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctu.h"
#include "ctu_env.h"
#include "ctu_posix.h"
#include "micro.h"

struct ctfs_target {
	struct target base;
	struct ctu_fs *fs;
	int fd;
};

static int ctfs_mount_at(struct ctfs_target *ctfs, const struct config *config, enum ctu_mode mode,
			 const char *path)
{
	struct ctu_mkfs_options format = {.size = config->image_size, .flags = CTU_MKFS_FORCE};
	struct ctu_mount_options options = {.mode = mode, .flags = CTU_MOUNT_PREFAULT};
	struct ctu_error error = {""};
	int err = ctu_mkfs(path, &format, &error);

	if (config->require_dax)
		options.flags |= CTU_MOUNT_REQUIRE_DAX;
	if (config->small_pages)
		options.flags |= CTU_MOUNT_NO_HUGE_PAGES;
	if (config->keys)
		options.flags |= CTU_MOUNT_KEYS;
	if (!err) {
		uint64_t start = now_ns();

		err = ctu_mount(path, &options, &ctfs->fs, &error);
		ctfs->base.prefault_ns = now_ns() - start;
	}
	if (err)
		complain("cannot set up ctFS on %s: %s", path,
			 error.message[0] ? error.message : strerror(-err));
	return err;
}

/* A file loses its name once it is mounted, so its memory goes when the process does. */
static int ctfs_mount_new(struct ctfs_target *ctfs, const struct config *config, enum ctu_mode mode)
{
	char path[PATH_MAX];
	int err, fd;

	if (config->device)
		return is_device(config->device) ? ctfs_mount_at(ctfs, config, mode, config->device)
						 : -1;
	fd = scratch_file(path, config->dir, 0);
	if (fd < 0)
		return -1;
	close(fd);
	err = ctfs_mount_at(ctfs, config, mode, path);
	unlink(path);
	return err;
}

static struct target *ctfs_open(const struct config *config, enum ctu_mode mode)
{
	struct ctfs_target *ctfs = calloc(1, sizeof(*ctfs));

	if (!ctfs || ctfs_mount_new(ctfs, config, mode))
		goto fail;
	if (config->keys && !ctu_has_key(ctfs->fs)) {
		complain("ctFS got no protection key");
		ctu_unmount(ctfs->fs);
		goto fail;
	}
	ctfs->base.dax = ctu_is_dax(ctfs->fs);
	ctfs->fd = ctu_open(ctfs->fs, "/file", O_RDWR | O_CREAT | O_EXCL, 0600);
	if (ctfs->fd >= 0)
		return &ctfs->base;
	complain("cannot create a file on ctFS: %s", strerror(-ctfs->fd));
	ctu_unmount(ctfs->fs);
fail:
	free(ctfs);
	return NULL;
}

static struct target *ctfs_open_sync(const struct config *config)
{
	return ctfs_open(config, CTU_SYNC);
}

static struct target *ctfs_open_strict(const struct config *config)
{
	return ctfs_open(config, CTU_STRICT);
}

static ssize_t ctfs_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	struct ctfs_target *ctfs = (struct ctfs_target *)target;

	return ctu_pread(ctfs->fs, ctfs->fd, buf, len, offset);
}

static ssize_t ctfs_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	struct ctfs_target *ctfs = (struct ctfs_target *)target;

	return ctu_pwrite(ctfs->fs, ctfs->fd, buf, len, offset);
}

static off_t ctfs_size(struct target *target)
{
	struct ctfs_target *ctfs = (struct ctfs_target *)target;
	struct stat status;
	int err = ctu_fstat(ctfs->fs, ctfs->fd, &status);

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
	struct ctfs_target *ctfs = (struct ctfs_target *)target;
	struct ctu_census census;
	int closed = ctu_close(ctfs->fs, ctfs->fd);
	int checked = ctu_check(ctfs->fs, ctfs_report, NULL, &census);
	int unmounted = ctu_unmount(ctfs->fs);

	free(ctfs);
	if (closed)
		complain("close: %s", strerror(-closed));
	if (checked)
		complain("fsck: %s", strerror(-checked));
	if (unmounted)
		complain("unmount: %s", strerror(-unmounted));
	return closed || checked || unmounted ? STATUS_FAILED : STATUS_OK;
}

const struct target_ops ctfs_sync_ops = {
	.name = "ctfs-sync",
	.takes_device = true,
	.open = ctfs_open_sync,
	.pread = ctfs_pread,
	.pwrite = ctfs_pwrite,
	.size = ctfs_size,
	.close = ctfs_close,
};

const struct target_ops ctfs_strict_ops = {
	.name = "ctfs-strict",
	.takes_device = true,
	.open = ctfs_open_strict,
	.pread = ctfs_pread,
	.pwrite = ctfs_pwrite,
	.size = ctfs_size,
	.close = ctfs_close,
};
