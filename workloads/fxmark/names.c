// SPDX-License-Identifier: MIT
/* The patterns of metadata. A last l is a private directory, m a shared one, h a shared file. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fxmark.h"

/* Reads change nothing, so they are repeated to last about as long as the writes. */
#define READ_PASSES 4
#define DEPTH 5
#define FAN_OUT 4
#define LEAVES 1024 /* FAN_OUT to the power of DEPTH */

static char *file_path(char path[PATH_MAX], const char *dir, uint64_t number)
{
	return make_path(path, "%s/%" PRIu64, dir, number);
}

static _Noreturn void wrong(const char *what, const char *path)
{
	errno = 0;
	fail(what, path);
}

static void touch(const char *path, int flags)
{
	int fd = open(path, flags, 0600);

	if (fd < 0 || close(fd))
		fail("open", path);
}

/* Lists @dir, which must hold each number of the range once, and nothing else. */
static uint64_t list(const char *dir, uint64_t first, uint64_t end, uint64_t expected)
{
	DIR *stream = opendir(dir);
	uint64_t count = 0, sum = 0, number;
	const struct dirent *entry;

	if (!stream)
		fail("opendir", dir);
	for (;;) {
		errno = 0;
		entry = readdir(stream);
		if (!entry)
			break;
		if (entry->d_name[0] == '.')
			continue;
		number = 0;
		for (const char *digit = entry->d_name; *digit; digit++)
			number = number * 10 + (*digit - '0');
		sum += pattern_mix(number);
		count++;
	}
	if (errno || closedir(stream))
		fail("readdir", dir);
	if (count != end - first || sum != expected)
		wrong("listing", dir);
	return count;
}

static uint64_t range_sum(uint64_t first, uint64_t end)
{
	uint64_t sum = 0;

	while (first < end)
		sum += pattern_mix(first++);
	return sum;
}

/* Both ways: by listing, and by looking up. */
static void expect(const char *dir, uint64_t first, uint64_t end)
{
	char path[PATH_MAX];
	struct stat status;

	list(dir, first, end, range_sum(first, end));
	for (; first < end; first++) {
		if (stat(file_path(path, dir, first), &status))
			fail("stat", path);
		if (!S_ISREG(status.st_mode))
			wrong("stat", path);
	}
}

static void expect_files(const struct worker *worker)
{
	if (!worker->pattern->shared)
		expect(worker->own, worker->first, worker->end);
	else if (!worker->index)
		expect(worker->shared, 0, worker->total);
}

static void expect_none(const struct worker *worker)
{
	expect(worker_home(worker), 0, 0);
}

static uint64_t create_in(const struct worker *worker, const char *dir)
{
	char path[PATH_MAX];

	for (uint64_t number = worker->first; number < worker->end; number++)
		touch(file_path(path, dir, number), O_RDWR | O_CREAT | O_EXCL);
	return worker->end - worker->first;
}

static uint64_t run_create(const struct worker *worker)
{
	return create_in(worker, worker_home(worker));
}

static void prepare_files(const struct worker *worker)
{
	run_create(worker);
}

static uint64_t run_unlink(const struct worker *worker)
{
	char path[PATH_MAX];

	for (uint64_t number = worker->first; number < worker->end; number++)
		if (unlink(file_path(path, worker_home(worker), number)))
			fail("unlink", path);
	return worker->end - worker->first;
}

static void prepare_rename(const struct worker *worker)
{
	char path[PATH_MAX];

	touch(file_path(path, worker->own, worker->first), O_RDWR | O_CREAT | O_EXCL);
}

static uint64_t run_rename(const struct worker *worker)
{
	char from[PATH_MAX], to[PATH_MAX];

	for (uint64_t number = worker->first; number < worker->end; number++)
		if (rename(file_path(from, worker->own, number),
			   file_path(to, worker->own, number + 1)))
			fail("rename", from);
	return worker->end - worker->first;
}

static void verify_rename(const struct worker *worker)
{
	expect(worker->own, worker->end, worker->end + 1);
}

static void prepare_move(const struct worker *worker)
{
	create_in(worker, worker->own);
}

static uint64_t run_move(const struct worker *worker)
{
	char from[PATH_MAX], to[PATH_MAX];

	for (uint64_t number = worker->first; number < worker->end; number++)
		if (rename(file_path(from, worker->own, number),
			   file_path(to, worker->shared, number)))
			fail("rename", from);
	return worker->end - worker->first;
}

static void verify_move(const struct worker *worker)
{
	expect(worker->own, 0, 0);
	expect_files(worker);
}

/* The digits of @leaf are its directories, and then its name. */
static char *leaf_path(char path[PATH_MAX], const struct worker *worker, uint64_t leaf, int depth)
{
	char tail[2 * DEPTH + 1] = "";

	for (size_t level = 0; level < (size_t)depth; level++, leaf /= FAN_OUT) {
		tail[2 * level] = '/';
		tail[2 * level + 1] = (char)('0' + leaf % FAN_OUT);
	}
	return make_path(path, "%s%s", worker_home(worker), tail);
}

/* Only mrpm chooses among them. A shared tree is the first worker's to make and check. */
static uint64_t leaves(const struct worker *worker)
{
	return strcmp(worker->pattern->name, "mrpm") == 0 ? LEAVES : 1;
}

static void visit_leaves(const struct worker *worker, bool makes)
{
	char path[PATH_MAX];

	if (worker->pattern->shared && worker->index)
		return;
	for (uint64_t leaf = 0; leaf < leaves(worker); leaf++) {
		uint64_t found = leaf;
		int fd;

		for (int depth = 1; makes && depth < DEPTH; depth++)
			if (mkdir(leaf_path(path, worker, leaf, depth), 0700) && errno != EEXIST)
				fail("mkdir", path);
		errno = 0;
		fd = open(leaf_path(path, worker, leaf, DEPTH), O_RDWR | (makes ? O_CREAT : 0),
			  0600);
		if (fd < 0)
			fail("open", path);
		if ((makes ? write(fd, &leaf, sizeof(leaf)) : read(fd, &found, sizeof(found))) !=
			    sizeof(leaf) ||
		    found != leaf || close(fd))
			fail(makes ? "write" : "read", path);
	}
}

static void prepare_open(const struct worker *worker)
{
	visit_leaves(worker, true);
}

static uint64_t run_open(const struct worker *worker)
{
	uint64_t calls = READ_PASSES * (worker->end - worker->first), among = leaves(worker);
	char path[PATH_MAX];

	for (uint64_t call = 0; call < calls; call++)
		touch(leaf_path(path, worker, pattern_mix(worker->seed + call) % among, DEPTH),
		      O_RDONLY);
	return calls;
}

static void verify_open(const struct worker *worker)
{
	visit_leaves(worker, false);
}

static uint64_t run_list(const struct worker *worker)
{
	uint64_t first = worker->pattern->shared ? 0 : worker->first;
	uint64_t end = worker->pattern->shared ? worker->total : worker->end;
	uint64_t expected = range_sum(first, end), calls = 0;

	for (int pass = 0; pass < READ_PASSES; pass++)
		calls += list(worker_home(worker), first, end, expected);
	return calls;
}

static uint64_t run_stat(const struct worker *worker)
{
	uint64_t calls = READ_PASSES * (worker->end - worker->first);
	char path[PATH_MAX];
	struct stat status;

	for (uint64_t call = 0; call < calls; call++) {
		file_path(path, worker->shared, pattern_mix(worker->seed + call) % worker->total);
		if (stat(path, &status))
			fail("stat", path);
	}
	return calls;
}

static int open_own(const struct worker *worker, char path[PATH_MAX], int flags)
{
	int fd = open(file_path(path, worker->own, 0), O_RDWR | flags, 0600);

	if (fd < 0)
		fail("open", path);
	errno = 0;
	return fd;
}

/* A block for each call, and one more that must survive them all. */
static void prepare_truncate(const struct worker *worker)
{
	char path[PATH_MAX], block[BLOCK];
	int fd = open_own(worker, path, O_CREAT | O_EXCL);

	for (uint64_t number = 0; number <= worker->end - worker->first; number++) {
		memset(block, (int)(number % 255 + 1), BLOCK);
		if (write(fd, block, BLOCK) != BLOCK)
			fail("write", path);
	}
	if (fsync(fd) || close(fd))
		fail("fsync", path);
}

static uint64_t run_truncate(const struct worker *worker)
{
	char path[PATH_MAX];
	int fd = open_own(worker, path, 0);

	for (uint64_t blocks = worker->end - worker->first; blocks; blocks--)
		if (ftruncate(fd, (off_t)(blocks * BLOCK)))
			fail("ftruncate", path);
	close(fd);
	return worker->end - worker->first;
}

static void verify_truncate(const struct worker *worker)
{
	char path[PATH_MAX], found[2 * BLOCK], block[BLOCK];
	int fd = open_own(worker, path, 0);

	memset(block, 1, BLOCK);
	if (read(fd, found, sizeof(found)) != BLOCK || memcmp(found, block, BLOCK) != 0)
		fail("read", path);
	close(fd);
}

static const struct pattern patterns[] = {
	{"mwcl", false, NULL, run_create, expect_files},
	{"mwcm", true, NULL, run_create, expect_files},
	{"mwul", false, prepare_files, run_unlink, expect_none},
	{"mwum", true, prepare_files, run_unlink, expect_none},
	{"mwrl", false, prepare_rename, run_rename, verify_rename},
	{"mwrm", true, prepare_move, run_move, verify_move},
	{"mrpl", false, prepare_open, run_open, verify_open},
	{"mrpm", true, prepare_open, run_open, verify_open},
	{"mrph", true, prepare_open, run_open, verify_open},
	{"mrdl", false, prepare_files, run_list, expect_files},
	{"mrdm", true, prepare_files, run_list, expect_files},
	{"dwtl", false, prepare_truncate, run_truncate, verify_truncate},
	{"stat", true, prepare_files, run_stat, expect_files},
};

const struct pattern *name_pattern_find(const char *name)
{
	return find_row(patterns, name);
}
