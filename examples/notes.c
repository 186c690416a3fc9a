// SPDX-License-Identifier: MIT
/*
 * Notes in LevelDB, to crash-test on a file system.
 *
 *   notes add DB COUNT [no-sync]   each note and the count go in one batch, and then a marker
 *   notes dump DB                  prints them
 *   notes check DB                 tests that the count is right, and that no promised note is lost
 *
 * With no-sync it promises notes that it has not synced.
 */
#include <leveldb/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ctfs_marker.h"

static char *error;

static void must_succeed(void)
{
	if (error) {
		fprintf(stderr, "notes: %s\n", error);
		exit(1);
	}
}

/* A crash can come before the database exists, so it is made if need be. */
static leveldb_t *db_open(const char *path)
{
	leveldb_options_t *options = leveldb_options_create();
	leveldb_t *db;

	leveldb_options_set_create_if_missing(options, 1);
	db = leveldb_open(options, path, &error);
	leveldb_options_destroy(options);
	must_succeed();
	return db;
}

static int add(leveldb_t *db, long count, int syncs)
{
	leveldb_writeoptions_t *options = leveldb_writeoptions_create();

	leveldb_writeoptions_set_sync(options, syncs);
	for (long number = 1; number <= count; number++) {
		leveldb_writebatch_t *batch = leveldb_writebatch_create();
		char key[32], text[48];

		snprintf(key, sizeof(key), "note %ld", number);
		snprintf(text, sizeof(text), "this is note %ld", number);
		leveldb_writebatch_put(batch, key, strlen(key), text, strlen(text));
		snprintf(text, sizeof(text), "%ld", number);
		leveldb_writebatch_put(batch, "count", strlen("count"), text, strlen(text) + 1);
		leveldb_write(db, options, batch, &error);
		leveldb_writebatch_destroy(batch);
		must_succeed();
		ctfs_marker(key);
	}
	leveldb_writeoptions_destroy(options);
	return 0;
}

/* Prints them all. Returns how many there are, or -1 if the count says otherwise. */
static long list(leveldb_t *db)
{
	leveldb_readoptions_t *options = leveldb_readoptions_create();
	leveldb_iterator_t *each = leveldb_create_iterator(db, options);
	long notes = 0, count = 0;

	for (leveldb_iter_seek_to_first(each); leveldb_iter_valid(each); leveldb_iter_next(each)) {
		size_t key_length, length;
		const char *key = leveldb_iter_key(each, &key_length);
		const char *text = leveldb_iter_value(each, &length);

		printf("%.*s: %.*s\n", (int)key_length, key, (int)length, text);
		if (*key == 'c')
			count = strtol(text, NULL, 10);
		else
			notes++;
	}
	leveldb_iter_get_error(each, &error);
	leveldb_iter_destroy(each);
	leveldb_readoptions_destroy(options);
	must_succeed();
	return notes == count ? notes : -1;
}

static int check(leveldb_t *db)
{
	const char *markers = getenv("CTFS_MARKER_COUNT");
	const long promised = markers ? strtol(markers, NULL, 10) : 0, notes = list(db);

	if (notes >= promised)
		return 0;
	fprintf(stderr, "notes: %ld were promised, and the count is wrong or less\n", promised);
	return 1;
}

int main(int argc, char **argv)
{
	const char *verb = argc > 2 ? argv[1] : "";
	const int adds = !strcmp(verb, "add") && argc > 3;
	leveldb_t *db;
	int result;

	if (!adds && strcmp(verb, "dump") != 0 && strcmp(verb, "check") != 0) {
		fputs("usage: notes add DB COUNT [no-sync] | dump DB | check DB\n", stderr);
		return 2;
	}
	db = db_open(argv[2]);
	if (adds)
		result = add(db, strtol(argv[3], NULL, 10), argc == 4);
	else
		result = strcmp(verb, "dump") ? check(db) : list(db) < 0;
	leveldb_close(db);
	return result;
}
