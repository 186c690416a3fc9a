// SPDX-License-Identifier: MIT
/* Fills a LevelDB with enough to compact, opens it again, and prints what it holds. */
#include <leveldb/c.h>

#include "expect.h"

#define KEYS 20000

static leveldb_t *database_open(void)
{
	leveldb_options_t *options = leveldb_options_create();
	char *error = NULL;
	leveldb_t *database;

	leveldb_options_set_create_if_missing(options, 1);
	leveldb_options_set_paranoid_checks(options, 1);
	leveldb_options_set_write_buffer_size(options, 128 << 10);
	database = leveldb_open(options, "database", &error);
	EXPECT(!error);
	leveldb_options_destroy(options);
	return database;
}

static void fill(void)
{
	leveldb_writeoptions_t *options = leveldb_writeoptions_create();
	leveldb_t *database = database_open();
	char key[16], value[128], *error = NULL;

	for (int i = 0; i < 2 * KEYS && !error; i++) {
		int key_len = snprintf(key, sizeof(key), "%06d", i * 7919 % KEYS);
		int value_len = snprintf(value, sizeof(value), "%0*d", i % 100, i);

		leveldb_writeoptions_set_sync(options, i % 1000 == 0);
		if (i % 5)
			leveldb_put(database, options, key, key_len, value, value_len, &error);
		else
			leveldb_delete(database, options, key, key_len, &error);
		if (i == KEYS)
			leveldb_compact_range(database, NULL, 0, NULL, 0);
	}
	EXPECT(!error);
	leveldb_close(database);
	leveldb_writeoptions_destroy(options);
}

static void list(void)
{
	leveldb_readoptions_t *options = leveldb_readoptions_create();
	leveldb_t *database = database_open();
	leveldb_iterator_t *at = leveldb_create_iterator(database, options);
	char *error = NULL;

	for (leveldb_iter_seek_to_first(at); leveldb_iter_valid(at); leveldb_iter_next(at)) {
		size_t key_len, value_len;
		const char *key = leveldb_iter_key(at, &key_len);
		const char *value = leveldb_iter_value(at, &value_len);

		printf("%.*s %.*s\n", (int)key_len, key, (int)value_len, value);
	}
	leveldb_iter_get_error(at, &error);
	EXPECT(!error);
	leveldb_iter_destroy(at);
	leveldb_close(database);
	leveldb_readoptions_destroy(options);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {{"fill", fill}, {"list", list}};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
