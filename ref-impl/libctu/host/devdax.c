// SPDX-License-Identifier: MIT
/* What sysfs says of a devdax device, and whether anyone is using it. */
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "devdax.h"

#define SYSFS_PATH 64

/* ---- sysfs ---- */

static const char *sysfs_path(char path[SYSFS_PATH], const struct stat *device, const char *name)
{
	(void)snprintf(path, SYSFS_PATH, "/sys/dev/char/%u:%u/%s", major(device->st_rdev),
		       minor(device->st_rdev), name);
	return path;
}

/* 0 if it cannot be read. */
static uint64_t sysfs_number(const struct stat *device, const char *name)
{
	char path[SYSFS_PATH], text[32] = "";
	int fd = open(sysfs_path(path, device, name), O_RDONLY | O_CLOEXEC);
	bool found = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0;

	if (fd >= 0)
		close(fd);
	return found ? strtoull(text, NULL, 10) : 0;
}

static bool sysfs_says_devdax(const struct stat *device)
{
	char path[SYSFS_PATH], link[PATH_MAX] = "";

	return S_ISCHR(device->st_mode) &&
	       readlink(sysfs_path(path, device, "subsystem"), link, sizeof(link) - 1) > 0 &&
	       strcmp(basename(link), "dax") == 0;
}

bool devdax_measure(struct image *image)
{
	char path[SYSFS_PATH];

	if (!sysfs_says_devdax(&image->status))
		return false;
	/* An unbind that waits for the module's mounts would have their children wait for the size.
	 */
	if (access(sysfs_path(path, &image->status, "driver"), F_OK) == 0)
		image->size = sysfs_number(&image->status, "size");
	image->dax_alignment = sysfs_number(&image->status, "align");
	if (!image->dax_alignment) /* Before Linux 5.10, only its parent had one. */
		image->dax_alignment = sysfs_number(&image->status, "../align");
	return image->dax_alignment;
}

bool devdax_is_unbound(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 && sysfs_says_devdax(&status);
}

/* ---- ctFS's use ---- */

/* Whether it was made by hand beside the one that the kernel has made. */
static bool node_has_twin(const struct stat *node)
{
	char path[SYSFS_PATH], folder[PATH_MAX];
	struct stat own;

	if (!realpath(sysfs_path(path, node, ""), folder))
		return false;
	(void)snprintf(path, sizeof(path), "/dev/%.50s", basename(folder));
	return stat(path, &own) == 0 && own.st_dev == node->st_dev && own.st_ino != node->st_ino;
}

/* Locks belong to a node, and Linux has just one devtmpfs, however often it is mounted. */
int devdax_check_node(const struct image *image, struct ctu_error *error)
{
	FILE *mounts = fopen("/proc/self/mountinfo", "re");
	char number[32], *line = NULL;
	bool is_kernels = false;
	size_t room = 0;

	if (!mounts)
		return image_fail(error, "cannot read /proc/self/mountinfo");
	(void)snprintf(number, sizeof(number), " %u:%u ", major(image->status.st_dev),
		       minor(image->status.st_dev));
	while (!is_kernels && getline(&line, &room, mounts) > 0)
		is_kernels = strstr(line, number) && strstr(line, " - devtmpfs ");
	free(line);
	(void)fclose(mounts);
	if (is_kernels && !node_has_twin(&image->status))
		return 0;
	return mount_fail(
		error, -EXDEV,
		"this node is a copy, and would not show who else uses the device; use the "
		"kernel's own in /dev, or a bind mount of it");
}

static struct flock attachment_lock(short type)
{
	return (struct flock){
		.l_type = type, .l_whence = SEEK_SET, .l_start = CTK_DEVDAX_LOCK_BYTE, .l_len = 1};
}

int devdax_mark_attached(const struct image *image)
{
	struct flock lock = attachment_lock(F_RDLCK);

	return fcntl(image->fd, F_OFD_SETLK, &lock);
}

bool devdax_is_attached(const struct image *image)
{
	struct flock lock = attachment_lock(F_WRLCK);

	return fcntl(image->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK;
}

/* ---- Other programs' use ---- */

/* @link is in /proc. Its name comes first: stat would wait for a descriptor on a stalled mount. */
static bool link_leads_to(const char *link, const struct stat *device)
{
	char start[sizeof("/dev/")] = "";
	struct stat status;

	return readlink(link, start, sizeof(start) - 1) > 0 && strcmp(start, "/dev/") == 0 &&
	       stat(link, &status) == 0 && S_ISCHR(status.st_mode) &&
	       status.st_rdev == device->st_rdev;
}

/* A program may close the device once it has mapped it. */
static bool maps_show(const char *path, const struct stat *device)
{
	char file[64], line[256];
	bool found = false;
	FILE *maps;

	(void)snprintf(file, sizeof(file), " %02x:%02x %lu ", major(device->st_dev),
		       minor(device->st_dev), device->st_ino);
	maps = fopen(path, "re");
	while (maps && !found && fgets(line, sizeof(line), maps))
		found = strstr(line, file);
	if (maps)
		(void)fclose(maps);
	return found;
}

/* Another process with an entry in /proc that matches @pattern and @shows the device; or 0. */
static long process_find(const char *pattern, bool (*shows)(const char *, const struct stat *),
			 const struct stat *device)
{
	glob_t entries = {0};
	long found = 0;

	glob(pattern, GLOB_NOSORT, NULL, &entries);
	for (size_t i = 0; i < entries.gl_pathc && !found; i++) {
		long pid = strtol(entries.gl_pathv[i] + strlen("/proc/"), NULL, 10);

		if (pid != getpid() && shows(entries.gl_pathv[i], device))
			found = pid;
	}
	globfree(&entries);
	return found;
}

int devdax_refuse_if_used(const struct image *image, struct ctu_error *error)
{
	long user = process_find("/proc/[0-9]*/fd/*", link_leads_to, &image->status);

	if (!user)
		user = process_find("/proc/[0-9]*/maps", maps_show, &image->status);
	if (user)
		return mount_fail(error, -EBUSY, "the device is in use by process %ld", user);
	/* PMDK locks its pools so, which shows also where another user's processes do not. */
	if (flock(image->fd, LOCK_EX | LOCK_NB))
		return mount_fail(error, -EBUSY, "the device is in use: a program has locked it");
	return 0;
}
