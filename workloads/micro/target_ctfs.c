// SPDX-License-Identifier: MIT
/* ctFS through libctu's embedded back end, on a new, prefaulted image. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ctu.h"
#include "ctu_env.h"
#include "micro.h"

struct ctfs_target {
	struct target base;
	struct ctu_fs *fs;
	int fd;
};

/* The image loses its name once it is mounted, so its memory goes when the process does. */
static int ctfs_mount_new(struct ctfs_target *ctfs, const struct config *config, enum ctu_mode mode)
{
	struct ctu_mkfs_options format = {.size = config->image_size, .flags = CTU_MKFS_FORCE};
	struct ctu_mount_options options = {.mode = mode, .flags = CTU_MOUNT_PREFAULT};
	struct ctu_error error = {""};
	char path[PATH_MAX];
	int fd = scratch_file(path, config->dir, 0);
	int err;

	if (fd < 0)
		return -1;
	close(fd);
	if (config->require_dax)
		options.flags |= CTU_MOUNT_REQUIRE_DAX;
	err = ctu_mkfs(path, &format, &error);
	if (!err) {
		uint64_t start = now_ns();

		err = ctu_mount(path, &options, &ctfs->fs, &error);
		ctfs->base.prefault_ns = now_ns() - start;
	}
	unlink(path);
	if (err)
		complain("cannot set up a ctFS image in %s: %s", config->dir,
			 error.message[0] ? error.message : strerror(-err));
	return err;
}

static struct target *ctfs_open(const struct config *config, enum ctu_mode mode)
{
	struct ctfs_target *ctfs = calloc(1, sizeof(*ctfs));

	if (!ctfs || ctfs_mount_new(ctfs, config, mode))
		goto fail;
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
	.open = ctfs_open_sync,
	.pread = ctfs_pread,
	.pwrite = ctfs_pwrite,
	.size = ctfs_size,
	.close = ctfs_close,
};

const struct target_ops ctfs_strict_ops = {
	.name = "ctfs-strict",
	.open = ctfs_open_strict,
	.pread = ctfs_pread,
	.pwrite = ctfs_pwrite,
	.size = ctfs_size,
	.close = ctfs_close,
};
