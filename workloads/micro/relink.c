// SPDX-License-Identifier: MIT
/*
 * ctfs-relink: tries a library's relink, which gives appended blocks to their file with no copy.
 *
 *   append FILE BLOCKS  appends to a new file and calls fsync. It is run under the library
 *   check FILE BLOCKS   compares the file, and removes it. It is run with no library
 *
 * Before the fsync, `append` notes the extents of every file that is open or lies beside its own.
 * If its file then begins with a block that was in none of them, it says that the data was copied.
 * It asks by raw system calls, as the library would answer for itself.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "driver.h"

#define MAX_EXTENTS 65536

struct extents {
	struct fiemap *map; /* room for one file's */
	struct fiemap_extent *all;
	size_t count;
	bool incomplete;
};

static void compose(uint64_t block[BLOCK / 8], uint64_t number)
{
	for (size_t i = 0; i < BLOCK / 8; i++)
		block[i] = pattern_mix(number * BLOCK + i);
}

/* How many extents it has put in @map, or -1 if that is no regular file or the kernel cannot say.
 */
static long map_file(struct fiemap *map, const char *path)
{
	struct stat status;
	long fd, err;

	if (syscall(SYS_stat, path, &status) || !S_ISREG(status.st_mode))
		return -1;
	fd = syscall(SYS_open, path, O_RDONLY);
	*map = (struct fiemap){.fm_length = FIEMAP_MAX_OFFSET, .fm_extent_count = MAX_EXTENTS};
	err = syscall(SYS_ioctl, fd, FS_IOC_FIEMAP, map);
	syscall(SYS_close, fd);
	return err ? -1 : (long)map->fm_mapped_extents;
}

static void note_folder(struct extents *extents, const char *folder)
{
	DIR *dir = opendir(folder);
	char path[PATH_MAX];

	if (!dir)
		fail("cannot list", folder);
	for (const struct dirent *entry; (entry = readdir(dir));) {
		long count =
			map_file(extents->map, make_path(path, "%s/%s", folder, entry->d_name));

		for (long i = 0; i < count && extents->count < MAX_EXTENTS; i++)
			extents->all[extents->count++] = extents->map->fm_extents[i];
	}
	extents->incomplete = extents->count == MAX_EXTENTS;
	closedir(dir);
}

/* A file system that shows no extents, such as tmpfs, gives no sign of a copy. */
static bool was_copied(const struct extents *before, const char *path)
{
	const struct fiemap_extent *first = before->map->fm_extents;

	if (before->incomplete || map_file(before->map, path) <= 0)
		return false;
	for (size_t i = 0; i < before->count; i++)
		if (first->fe_physical - before->all[i].fe_physical < before->all[i].fe_length)
			return false;
	return true;
}

static enum status append(const char *path, uint64_t blocks)
{
	const size_t room = MAX_EXTENTS * sizeof(struct fiemap_extent);
	struct extents before = {
		.map = scratch_memory(sizeof(struct fiemap) + room),
		.all = scratch_memory(room),
	};
	int fd = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
	struct sample marks = {0}; /* ctfs-passed counts only while its clock runs. */
	uint64_t block[BLOCK / 8];
	char folder[PATH_MAX];

	if (fd < 0 || !before.map || !before.all)
		quit(STATUS_UNAVAILABLE, "cannot create %s: %s", path, strerror(errno));
	clock_start(&marks);
	for (uint64_t number = 0; number < blocks; number++) {
		compose(block, number);
		if (pwrite(fd, block, BLOCK, (off_t)(number * BLOCK)) != (ssize_t)BLOCK)
			fail("cannot append to", path);
	}
	note_folder(&before, "/proc/self/fd");
	note_folder(&before, dirname(make_path(folder, "%s", path)));
	if (fsync(fd))
		fail("cannot fsync", path);
	clock_stop(&marks);
	if (was_copied(&before, path))
		puts("ctfs-relink: copied");
	/* With no close and no clean-up, only the fsync can have put the data in the file. */
	_exit(fflush(stdout) ? STATUS_UNAVAILABLE : STATUS_OK);
}

static enum status check(const char *path, uint64_t blocks)
{
	uint64_t expected[BLOCK / 8], found[BLOCK / 8];
	int fd = open(path, O_RDONLY);

	if (fd < 0 || unlink(path))
		fail("the kernel has no", path);
	for (uint64_t number = 0; number < blocks; number++) {
		compose(expected, number);
		if (read(fd, found, BLOCK) != (ssize_t)BLOCK || memcmp(found, expected, BLOCK) != 0)
			quit(STATUS_FAILED, "wrong data: the kernel's file lacks block %d",
			     (int)number);
	}
	close(fd);
	return STATUS_OK;
}

int main(int argc, char **argv)
{
	uint64_t number;

	if (argc == 4 && !strcmp(argv[1], "append") && parse_number(argv[3], &number))
		return append(argv[2], number);
	if (argc == 4 && !strcmp(argv[1], "check") && parse_number(argv[3], &number))
		return check(argv[2], number);
	quit(STATUS_USAGE, "usage: ctfs-relink append|check FILE BLOCKS");
}
