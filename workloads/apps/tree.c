// SPDX-License-Identifier: MIT
/*
 * ctfs-tree: makes a tree like a program's source, checks a copy of it, or reads any tree in full.
 *
 * Files hold from 256 bytes to 32 KiB of text that compresses to about half.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "driver.h"

#define FILES_PER_DIRECTORY 20
#define DIRECTORIES_PER_DIRECTORY 16
#define MAX_FILE (32 << 10)

static uint64_t files_seen, files_empty;

static size_t compose(char text[MAX_FILE], uint64_t seed, uint64_t number)
{
	uint64_t word = pattern_mix(pattern_mix(seed) + number);
	size_t least = (size_t)256 << word % 7, len = least + (word >> 8) % least;

	for (size_t at = 0; at < len; at++, word >>= 4) {
		if (at % 16 == 0)
			word = pattern_mix(pattern_mix(seed + at) + number);
		text[at] = "etaoinshrdlu ;_\n"[word % 16];
	}
	return len;
}

static void ensure_directory(const char *path)
{
	if (mkdir(path, 0755) && errno != EEXIST)
		fail("mkdir", path);
}

static void visit(const char *top, uint64_t seed, uint64_t number, bool makes)
{
	static char text[MAX_FILE], found[MAX_FILE + 1];
	uint64_t inner = number / FILES_PER_DIRECTORY, outer = inner / DIRECTORIES_PER_DIRECTORY;
	ssize_t len = (ssize_t)compose(text, seed, number);
	char path[PATH_MAX];
	int fd;

	if (makes && number % FILES_PER_DIRECTORY == 0) {
		ensure_directory(make_path(path, "%s/d%" PRIu64, top, outer));
		ensure_directory(make_path(path, "%s/d%" PRIu64 "/d%" PRIu64, top, outer, inner));
	}
	make_path(path, "%s/d%" PRIu64 "/d%" PRIu64 "/f%" PRIu64 ".c", top, outer, inner, number);
	fd = open(path, makes ? O_WRONLY | O_CREAT | O_EXCL : O_RDONLY, 0644);
	if (fd < 0)
		fail("open", path);
	errno = 0;
	if (makes && write(fd, text, len) != len)
		fail("write", path);
	if (!makes && (read(fd, found, sizeof(found)) != len || memcmp(found, text, len) != 0))
		fail("wrong data in", path);
	if (close(fd))
		fail("close", path);
}

static void read_in_full(const char *path, const struct stat *status)
{
	static char buffer[1 << 16];
	off_t size = 0;
	ssize_t len;
	int fd;

	errno = 0;
	fd = S_ISREG(status->st_mode) ? open(path, O_RDONLY) : -1;
	if (fd < 0)
		fail("open", path);
	errno = 0;
	while ((len = read(fd, buffer, sizeof(buffer))) > 0)
		size += len;
	if (len || size != status->st_size)
		fail("reading all of", path);
	files_seen++;
	files_empty += !size;
	if (close(fd))
		fail("close", path);
}

/* Not by nftw: its calls are inside libc, where a library file system would not see them. */
static void walk(const char *dir) /* NOLINT(misc-no-recursion): PATH_MAX bounds it */
{
	DIR *stream = opendir(dir);
	const struct dirent *entry;
	char path[PATH_MAX];
	struct stat status;

	if (!stream)
		fail("opendir", dir);
	for (errno = 0; (entry = readdir(stream)); errno = 0) {
		if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
			continue;
		if (lstat(make_path(path, "%s/%s", dir, entry->d_name), &status))
			fail("lstat", path);
		if (S_ISDIR(status.st_mode))
			walk(path);
		else
			read_in_full(path, &status);
	}
	if (errno || closedir(stream))
		fail("readdir", dir);
}

int main(int argc, char **argv)
{
	bool reads = argc == 3 && !strcmp(argv[1], "read");
	bool makes = argc == 5 && !strcmp(argv[1], "make");
	bool checks = argc == 5 && !strcmp(argv[1], "check");
	uint64_t files = 0, seed = 0;

	if (!reads &&
	    !((makes || checks) && parse_number(argv[3], &files) && parse_number(argv[4], &seed))) {
		complain("usage: ctfs-tree make|check DIR FILES SEED, or ctfs-tree read DIR");
		return STATUS_USAGE;
	}
	if (makes)
		ensure_directory(argv[2]);
	for (uint64_t number = 0; number < files; number++)
		visit(argv[2], seed, number, makes);
	if (makes)
		return STATUS_OK;

	walk(argv[2]);
	/* Only a file that a thread was about to write when its run ended may be empty. */
	if (checks ? files_seen == files : files_seen > 2 * files_empty)
		return STATUS_OK;
	complain("%s holds %" PRIu64 " files, and %" PRIu64 " are empty", argv[2], files_seen,
		 files_empty);
	return STATUS_FAILED;
}
