// SPDX-License-Identifier: MIT
/* usage: lmdb DIRECTORY write|writemap BATCHES. Adds batches of records, and reads all back. */
#include <lmdb.h>
#include <stdint.h>

#include "expect.h"

#define BATCH 256
#define VALUE_SIZE 4000 /* a page of its own */

static void value_make(uint32_t value[VALUE_SIZE / sizeof(uint32_t)], uint32_t key)
{
	for (uint32_t i = 0; i < VALUE_SIZE / sizeof(uint32_t); i++)
		value[i] = key + i;
}

static size_t batch_add(MDB_env *env)
{
	uint32_t value[VALUE_SIZE / sizeof(uint32_t)];
	MDB_txn *txn = NULL;
	MDB_stat status = {0};
	MDB_dbi dbi = 0;

	EXPECT(mdb_txn_begin(env, NULL, 0, &txn) == 0 && mdb_dbi_open(txn, NULL, 0, &dbi) == 0);
	EXPECT(mdb_stat(txn, dbi, &status) == 0);
	for (uint32_t i = 0; i < BATCH; i++) {
		uint32_t key = (status.ms_entries + i) * 2654435761U; /* in no order */

		value_make(value, key);
		EXPECT(mdb_put(txn, dbi, &(MDB_val){sizeof(key), &key},
			       &(MDB_val){sizeof(value), value}, MDB_NOOVERWRITE) == 0);
	}
	EXPECT(mdb_txn_commit(txn) == 0);
	return status.ms_entries + BATCH;
}

static size_t records_check(MDB_env *env)
{
	uint32_t wanted[VALUE_SIZE / sizeof(uint32_t)], number;
	MDB_cursor *cursor = NULL;
	MDB_txn *txn = NULL;
	MDB_val key, value;
	MDB_dbi dbi = 0;
	size_t count = 0;

	EXPECT(mdb_txn_begin(env, NULL, MDB_RDONLY, &txn) == 0);
	EXPECT(mdb_dbi_open(txn, NULL, 0, &dbi) == 0 && mdb_cursor_open(txn, dbi, &cursor) == 0);
	for (; mdb_cursor_get(cursor, &key, &value, MDB_NEXT) == 0; count++) {
		memcpy(&number, key.mv_data, sizeof(number));
		value_make(wanted, number);
		EXPECT(value.mv_size == VALUE_SIZE &&
		       memcmp(value.mv_data, wanted, VALUE_SIZE) == 0);
	}
	mdb_cursor_close(cursor);
	mdb_txn_abort(txn);
	return count;
}

int main(int argc, char **argv)
{
	MDB_env *env = NULL;
	size_t added = 0, found;

	EXPECT(argc == 4 && mdb_env_create(&env) == 0 && mdb_env_set_mapsize(env, 4UL << 30) == 0);
	EXPECT(mdb_env_open(env, argv[1], strcmp(argv[2], "writemap") ? 0 : MDB_WRITEMAP, 0644) ==
	       0);
	for (long batches = strtol(argv[3], NULL, 10); batches > 0; batches--)
		added = batch_add(env);
	found = records_check(env);
	EXPECT(found >= added && found % BATCH == 0);
	printf("%zu\n", found);
	mdb_env_close(env);
	return 0;
}
