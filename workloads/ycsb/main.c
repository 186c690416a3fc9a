// SPDX-License-Identifier: MIT
/*
 * ctfs-ycsb: replays YCSB traces on a new LevelDB, with its default options, and times the last.
 *
 * A value is a stamp, which names its key and version, and printable noise that the stamp chooses.
 * Timed reads only hash the stamps. Afterwards the database is opened again and compared in full.
 */
#include <errno.h>
#include <ftw.h>
#include <leveldb/c.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "trace.h"

#define NOISE_SIZE (1 << 20)
#define MAX_TRACES 2

struct database {
	char path[PATH_MAX];
	leveldb_t *db;
	leveldb_options_t *options;
	leveldb_readoptions_t *reads;
	leveldb_writeoptions_t *writes;
	char *error;
};

static char noise[NOISE_SIZE + RECORD_SIZE];
static uint64_t blocks_seen;

static void require(const struct database *base, bool right, const char *problem)
{
	if (right && !base->error)
		return;
	if (base->error)
		complain("LevelDB: %s", base->error);
	else
		complain("wrong data: %s", problem);
	_exit(STATUS_FAILED);
}

static void compose(char value[RECORD_SIZE], uint64_t stamp)
{
	memcpy(value, noise + stamp % NOISE_SIZE, RECORD_SIZE);
	memcpy(value, &stamp, sizeof(stamp));
}

static uint64_t stamp_of(const struct database *base, const char *value, size_t len)
{
	uint64_t stamp = 0;

	require(base, !value || len == RECORD_SIZE, "a value has the wrong length");
	if (value)
		memcpy(&stamp, value, sizeof(stamp));
	return stamp;
}

static void base_open(struct database *base)
{
	base->db = leveldb_open(base->options, base->path, &base->error);
	require(base, true, "");
	leveldb_options_set_create_if_missing(base->options, false);
	leveldb_options_set_error_if_exists(base->options, false);
}

static uint64_t scan(struct database *base, const struct operation *operation, uint64_t digest)
{
	leveldb_iterator_t *cursor = leveldb_create_iterator(base->db, base->reads);
	size_t len;

	leveldb_iter_seek(cursor, operation->key, strlen(operation->key));
	for (uint32_t left = operation->length; left && leveldb_iter_valid(cursor); left--) {
		const char *value = leveldb_iter_value(cursor, &len);

		digest = digest_add(digest, stamp_of(base, value, len));
		leveldb_iter_next(cursor);
	}
	leveldb_iter_get_error(cursor, &base->error);
	leveldb_iter_destroy(cursor);
	return digest;
}

static uint64_t perform(struct database *base, const struct operation *operation, uint64_t digest)
{
	size_t key_len = strlen(operation->key), len = 0;
	char value[RECORD_SIZE];

	if (operation->kind == 'S')
		return scan(base, operation, digest);
	if (operation->kind == 'R' || operation->kind == 'M') {
		char *found = leveldb_get(base->db, base->reads, operation->key, key_len, &len,
					  &base->error);

		digest = digest_add(digest, stamp_of(base, found, len));
		leveldb_free(found);
	}
	if (operation->kind != 'R') {
		compose(value, operation->stamp);
		leveldb_put(base->db, base->writes, operation->key, key_len, value, RECORD_SIZE,
			    &base->error);
	}
	return digest;
}

/* The last write syncs the log, so every target's data is durable when its clock stops. */
static struct sample replay(struct database *base, const struct trace *trace, bool sync_each)
{
	struct sample sample = {.calls = trace->count};
	size_t last_write = 0;
	uint64_t digest = 0;

	for (size_t i = 0; i < trace->count; i++)
		if (!strchr("RS", trace->operations[i].kind))
			last_write = i;
	base_open(base);
	clock_start(&sample);
	for (size_t i = 0; i < trace->count && !base->error; i++) {
		leveldb_writeoptions_set_sync(base->writes, sync_each || i == last_write);
		digest = perform(base, &trace->operations[i], digest);
	}
	clock_stop(&sample);
	require(base, digest == trace->digest, "a read did not return what was last written");
	leveldb_close(base->db);
	return sample;
}

static void verify(struct database *base, const struct model *model)
{
	leveldb_iterator_t *cursor;
	char expected[RECORD_SIZE];
	const char *key, *value;
	size_t key_len, len;

	leveldb_options_set_paranoid_checks(base->options, true);
	leveldb_readoptions_set_verify_checksums(base->reads, true);
	base_open(base);
	cursor = leveldb_create_iterator(base->db, base->reads);
	leveldb_iter_seek_to_first(cursor);
	for (const struct record *record = model->records; record < model->records + model->count;
	     record++) {
		if (!record->version)
			continue;
		leveldb_iter_get_error(cursor, &base->error);
		require(base, leveldb_iter_valid(cursor), "records are missing");
		key = leveldb_iter_key(cursor, &key_len);
		value = leveldb_iter_value(cursor, &len);
		compose(expected, model_stamp(model, record));
		require(base, key_len == strlen(record->key) && !memcmp(key, record->key, key_len),
			"a record is missing");
		require(base, len == RECORD_SIZE && !memcmp(value, expected, len),
			"a record is not what was last written");
		leveldb_iter_next(cursor);
	}
	leveldb_iter_get_error(cursor, &base->error);
	require(base, !leveldb_iter_valid(cursor), "there are records that were never written");
	leveldb_iter_destroy(cursor);
	leveldb_close(base->db);
}

static int count_blocks(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)path, (void)place;
	blocks_seen += kind == FTW_F ? status->st_blocks : 0;
	return 0;
}

/* With the file system's own structures. Others may share a tmpfs, so there it is the files'. */
static uint64_t space_used(const char *dir)
{
	struct statfs space;

	if (statfs(dir, &space))
		fail("statfs", dir);
	if (space.f_type != TMPFS_MAGIC)
		return (space.f_blocks - space.f_bfree) * space.f_bsize;
	blocks_seen = 0;
	if (nftw(dir, count_blocks, 8, FTW_PHYS))
		fail("walking", dir);
	return blocks_seen * 512;
}

int main(int argc, char **argv)
{
	struct trace traces[MAX_TRACES];
	struct database base = {0};
	struct model model = {0};
	struct sample sample;
	size_t count = argc - 4;
	uint64_t before, after;

	if (argc < 5 || count > MAX_TRACES || !parse_number(argv[2], &model.seed) ||
	    (strcmp(argv[3], "end") != 0 && strcmp(argv[3], "each") != 0))
		quit(STATUS_USAGE, "usage: ctfs-ycsb DIR SEED end|each LOAD-TRACE [RUN-TRACE]");
	for (size_t t = 0; t < count; t++)
		traces[t] = trace_read(argv[4 + t]);
	if (!model_run(&model, traces, count))
		return STATUS_UNAVAILABLE;
	for (size_t at = 0; at < sizeof(noise); at++)
		noise[at] = (char)(' ' + pattern_mix(model.seed + at) % 95);

	make_path(base.path, "%s/leveldb", argv[1]);
	base.options = leveldb_options_create();
	base.reads = leveldb_readoptions_create();
	base.writes = leveldb_writeoptions_create();
	leveldb_options_set_create_if_missing(base.options, true);
	leveldb_options_set_error_if_exists(base.options, true);

	before = space_used(argv[1]);
	if (count > 1)
		replay(&base, &traces[0], false);
	sample = replay(&base, &traces[count - 1], strcmp(argv[3], "each") == 0);
	verify(&base, &model);
	after = space_used(argv[1]); /* Opening again has dropped the logs that tables replaced. */
	print_sample(&sample, false);
	printf(", \"versions\": {\"leveldb\": \"%d.%d\"}", leveldb_major_version(),
	       leveldb_minor_version());
	if (count > 1)
		return print_measures(NULL);
	return print_measures("space_used_bytes", after > before ? after - before : 0, NULL);
}
