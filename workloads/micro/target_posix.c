// SPDX-License-Identifier: MIT
/* Any file system that the kernel has mounted, through system calls. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "micro.h"

static bool posix_is_dax(int fd)
{
	struct statx status;

	return !statx(fd, "", AT_EMPTY_PATH, 0, &status) &&
	       (status.stx_attributes & STATX_ATTR_DAX);
}

/*
 * On tmpfs the name goes at once, or a killed run would hold memory until the next boot. Elsewhere
 * it stays, as ext4 does less journalling for a file that is already an orphan.
 */
static void posix_drop_name_on_tmpfs(struct target *target)
{
	struct statfs status;

	if (!fstatfs(target->fd, &status) && status.f_type == TMPFS_MAGIC && !unlink(target->path))
		target->path[0] = '\0';
}

static enum status posix_close(struct target *target)
{
	if (target->path[0])
		unlink(target->path);
	close(target->fd);
	return STATUS_OK;
}

static void posix_open(struct target *target, const struct config *config)
{
	int flags = config->sync_each ? O_DSYNC : 0;

	if (config->phase == PHASE_ALL) {
		target->fd = scratch_file(target->path, config->dir, flags);
		posix_drop_name_on_tmpfs(target);
	} else {
		if (config->phase == PHASE_FILL)
			flags = O_CREAT | O_EXCL;
		make_path(target->path, "%s/ctfs-micro-filled", config->dir);
		target->fd = open(target->path, O_RDWR | flags, 0600);
		if (target->fd < 0)
			quit(STATUS_UNAVAILABLE, "cannot open %s: %s", target->path,
			     strerror(errno));
		if (config->phase == PHASE_FILL)
			target->path[0] = '\0';
	}
	target->dax = posix_is_dax(target->fd);
}

static ssize_t posix_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	ssize_t done = pread(target->fd, buf, len, offset);

	return done < 0 ? -errno : done;
}

static ssize_t posix_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	ssize_t done = pwrite(target->fd, buf, len, offset);

	return done < 0 ? -errno : done;
}

static int posix_fsync(struct target *target)
{
	return fsync(target->fd) ? -errno : 0;
}

static off_t posix_size(struct target *target)
{
	struct stat status;

	return fstat(target->fd, &status) ? -errno : status.st_size;
}

const struct target_ops posix_ops = {
	.open = posix_open,
	.pread = posix_pread,
	.pwrite = posix_pwrite,
	.fsync = posix_fsync,
	.size = posix_size,
	.close = posix_close,
};
