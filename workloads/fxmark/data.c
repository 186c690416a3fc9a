// SPDX-License-Identifier: MIT
/*
 * The patterns that read and write. Here a worker's numbers are blocks, and a call moves one.
 *
 * FxMark uses one block again and again, which measures the processor's cache. As Simurgh's
 * authors do, we scatter the calls over the worker's blocks, except in drbh. Each block is visited
 * once, so no later write can hide one that was lost. Its first and last words name the block and
 * its version, and the rest is the version's own byte.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fxmark.h"

#define WORDS (BLOCK / sizeof(uint64_t))
/* A prime above any number of blocks, so that steps of it reach each of them once. */
#define STRIDE 2654435761ULL

enum version {
	PREPARED = 0x5a,
	WRITTEN = 0xa5
};

struct file {
	const struct worker *worker;
	int fd;
	enum version version;
	uint64_t block[WORDS];
	char path[PATH_MAX];
};

static void file_open(struct file *file, const struct worker *worker, int flags,
		      enum version version)
{
	file->worker = worker;
	file->version = version;
	memset(file->block, (int)version, BLOCK);
	file->fd = open(make_path(file->path, "%s/data", worker_home(worker)), flags, 0600);
	if (file->fd < 0)
		fail("open", file->path);
	errno = 0;
}

static uint64_t file_close(struct file *file)
{
	if (close(file->fd))
		fail("close", file->path);
	return file->worker->end - file->worker->first;
}

static off_t offset_of(const struct file *file, uint64_t number)
{
	const struct worker *worker = file->worker;

	return (off_t)((number - (worker->pattern->shared ? 0 : worker->first)) * BLOCK);
}

static uint64_t scattered(const struct worker *worker, uint64_t call)
{
	uint64_t blocks = worker->end - worker->first;

	return worker->first + (worker->seed % blocks + call * STRIDE) % blocks;
}

static uint64_t stamp(const struct file *file, uint64_t number)
{
	return number << 8 | file->version;
}

static const void *stamped(struct file *file, uint64_t number)
{
	file->block[0] = file->block[WORDS - 1] = stamp(file, number);
	return file->block;
}

static void block_write(struct file *file, uint64_t number)
{
	if (pwrite(file->fd, stamped(file, number), BLOCK, offset_of(file, number)) != BLOCK)
		fail("pwrite", file->path);
}

/* On the clock, so it compares only the stamps. */
static void block_read(struct file *file, uint64_t number)
{
	file->block[0] = file->block[WORDS - 1] = 0;
	if (pread(file->fd, file->block, BLOCK, offset_of(file, number)) != BLOCK ||
	    file->block[0] != stamp(file, number) || file->block[WORDS - 1] != file->block[0])
		fail("pread", file->path);
}

static void prepare_blocks(const struct worker *worker)
{
	struct file file;

	file_open(&file, worker, O_RDWR | O_CREAT, PREPARED);
	for (uint64_t number = worker->first; number < worker->end; number++)
		block_write(&file, number);
	if (fsync(file.fd))
		fail("fsync", file.path);
	file_close(&file);
}

static uint64_t run_read(const struct worker *worker)
{
	struct file file;

	file_open(&file, worker, O_RDWR, PREPARED);
	for (uint64_t call = 0; call < worker->end - worker->first; call++)
		block_read(&file, scattered(worker, call));
	return file_close(&file);
}

static uint64_t run_read_same(const struct worker *worker)
{
	struct file file;

	file_open(&file, worker, O_RDWR, PREPARED);
	for (uint64_t call = 0; call < worker->end - worker->first; call++)
		block_read(&file, 0);
	return file_close(&file);
}

static uint64_t overwrite(const struct worker *worker, bool syncs)
{
	struct file file;

	file_open(&file, worker, O_RDWR, WRITTEN);
	for (uint64_t call = 0; call < worker->end - worker->first; call++) {
		block_write(&file, scattered(worker, call));
		if (syncs && fsync(file.fd))
			fail("fsync", file.path);
	}
	return file_close(&file);
}

static uint64_t run_overwrite(const struct worker *worker)
{
	return overwrite(worker, false);
}

static uint64_t run_overwrite_sync(const struct worker *worker)
{
	return overwrite(worker, true);
}

static uint64_t run_append(const struct worker *worker)
{
	struct file file;

	file_open(&file, worker, O_RDWR | O_CREAT | O_EXCL, WRITTEN);
	for (uint64_t number = worker->first; number < worker->end; number++)
		if (write(file.fd, stamped(&file, number), BLOCK) != BLOCK)
			fail("write", file.path);
	return file_close(&file);
}

/* Every byte of the worker's blocks, and the file's size. */
static void expect_blocks(const struct worker *worker, enum version version)
{
	uint64_t found[WORDS];
	struct stat status;
	struct file file;

	file_open(&file, worker, O_RDWR, version);
	for (uint64_t number = worker->first; number < worker->end; number++)
		if (pread(file.fd, found, BLOCK, offset_of(&file, number)) != BLOCK ||
		    memcmp(found, stamped(&file, number), BLOCK) != 0)
			fail("pread", file.path);
	if (fstat(file.fd, &status) ||
	    status.st_size !=
		    offset_of(&file, worker->pattern->shared ? worker->total : worker->end))
		fail("fstat", file.path);
	file_close(&file);
}

static void expect_prepared(const struct worker *worker)
{
	expect_blocks(worker, PREPARED);
}

static void expect_written(const struct worker *worker)
{
	expect_blocks(worker, WRITTEN);
}

static const struct pattern patterns[] = {
	{"drbl", false, prepare_blocks, run_read, expect_prepared},
	{"drbm", true, prepare_blocks, run_read, expect_prepared},
	{"drbh", true, prepare_blocks, run_read_same, expect_prepared},
	{"dwol", false, prepare_blocks, run_overwrite, expect_written},
	{"dwom", true, prepare_blocks, run_overwrite, expect_written},
	{"dwsl", false, prepare_blocks, run_overwrite_sync, expect_written},
	{"dwal", false, NULL, run_append, expect_written},
};

const struct pattern *data_pattern_find(const char *name)
{
	return find_row(patterns, name);
}
