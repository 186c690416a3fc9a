// SPDX-License-Identifier: MIT
/* Any file system that the kernel has mounted, through system calls. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "micro.h"

struct posix_target {
	struct target base;
	int fd;
	char path[PATH_MAX]; /* empty if it is not to be removed */
};

static int posix_fd(const struct target *target)
{
	return ((const struct posix_target *)target)->fd;
}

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
static void posix_drop_name_on_tmpfs(struct posix_target *posix)
{
	struct statfs status;

	if (!fstatfs(posix->fd, &status) && status.f_type == TMPFS_MAGIC && !unlink(posix->path))
		posix->path[0] = '\0';
}

static enum status posix_close(struct target *target)
{
	struct posix_target *posix = (struct posix_target *)target;

	if (posix->path[0])
		unlink(posix->path);
	close(posix->fd);
	free(posix);
	return STATUS_OK;
}

static int posix_open_file(struct posix_target *posix, const struct config *config)
{
	int flags = config->sync_each ? O_DSYNC : 0, fd;

	if (config->phase == PHASE_ALL)
		return scratch_file(posix->path, config->dir, flags);
	if (config->phase == PHASE_FILL)
		flags = O_CREAT | O_EXCL;
	fd = open(make_path(posix->path, "%s/ctfs-micro-filled", config->dir), O_RDWR | flags,
		  0600);
	if (fd < 0)
		complain("cannot open %s: %s", posix->path, strerror(errno));
	if (config->phase == PHASE_FILL)
		posix->path[0] = '\0';
	return fd;
}

static struct target *posix_open(const struct config *config)
{
	struct posix_target *posix = calloc(1, sizeof(*posix));

	if (!posix)
		return NULL;
	posix->fd = posix_open_file(posix, config);
	if (posix->fd < 0) {
		free(posix);
		return NULL;
	}
	if (config->phase == PHASE_ALL)
		posix_drop_name_on_tmpfs(posix);
	posix->base.dax = posix_is_dax(posix->fd);
	return &posix->base;
}

static ssize_t posix_pread(struct target *target, void *buf, size_t len, off_t offset)
{
	ssize_t done = pread(posix_fd(target), buf, len, offset);

	return done < 0 ? -errno : done;
}

static ssize_t posix_pwrite(struct target *target, const void *buf, size_t len, off_t offset)
{
	ssize_t done = pwrite(posix_fd(target), buf, len, offset);

	return done < 0 ? -errno : done;
}

static int posix_fsync(struct target *target)
{
	return fsync(posix_fd(target)) ? -errno : 0;
}

static off_t posix_size(struct target *target)
{
	struct stat status;

	return fstat(posix_fd(target), &status) ? -errno : status.st_size;
}

const struct target_ops posix_ops = {
	.name = "posix",
	.open = posix_open,
	.pread = posix_pread,
	.pwrite = posix_pwrite,
	.fsync = posix_fsync,
	.size = posix_size,
	.close = posix_close,
};
