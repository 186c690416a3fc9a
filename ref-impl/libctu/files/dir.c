// SPDX-License-Identifier: MIT
#include "dir.h"
#include "bucket.h"
#include "file.h"

#define LIKELY_CELLS 6U

/* Finds the bucket that holds @key. False if the directory has none at all. */
static bool dir_bucket(const struct ctu_fs *fs, const struct node *dir, uint64_t key,
		       struct dir_place *place)
{
	uint64_t pages = dir->inode->size / CTK_PAGE;
	uint64_t page = key_reversed(key) & (pages - 1);

	place->bucket = NULL;
	if (!pages)
		return false;

	for (;;) {
		place->address = node_address(dir) + page * CTK_PAGE;
		place->bucket = space_at(fs, place->address);
		if (place->bucket || !page)
			return place->bucket != NULL;
		/* That split has not happened: go to the bucket that it would come from. */
		page &= ~(1ULL << (63 - __builtin_clzll(page)));
	}
}

const struct ctu_entry *dir_find(const struct ctu_fs *fs, const struct node *dir,
				 const struct name *name, struct dir_place *place)
{
	unsigned int cell = 0;

	if (!dir_bucket(fs, dir, name->key, place))
		return NULL;

	/* The tags and the entry can miss the cache together. */
	for (unsigned int i = 0; i < LIKELY_CELLS && dir_is_large(dir); i++)
		__builtin_prefetch(
			bucket_entry(place->bucket, (key_home(name->key) + i) % CTU_BUCKET_CELLS));

	while ((cell = bucket_find_tag(place->bucket, cell, key_tag(name->key)))) {
		const struct ctu_entry *entry = bucket_entry(place->bucket, cell);

		if (entry->len == name->len && memcmp(entry->name, name->text, name->len) == 0) {
			place->cell = cell;
			return entry;
		}
	}
	return NULL;
}

static bool dir_enter_bucket(const struct ctu_fs *fs, const struct node *dir,
			     struct dir_cursor *cursor)
{
	uint64_t key = cursor->key;
	struct dir_place place;

	if (key >= 1ULL << CTU_KEY_BITS || !dir_bucket(fs, dir, key, &place))
		return false;

	cursor->bucket = place.bucket;
	cursor->key = align_up(key + 1, 1ULL << (CTU_KEY_BITS - bucket_depth(place.bucket)));
	for (uint64_t starts = bucket_starts(place.bucket); starts; starts &= starts - 1) {
		if (bucket_entry(place.bucket, __builtin_ctzll(starts))->key >= key)
			cursor->left |= starts & -starts;
	}
	return true;
}

const struct ctu_entry *dir_next(const struct ctu_fs *fs, const struct node *dir,
				 struct dir_cursor *cursor)
{
	uint64_t lowest = UINT64_MAX;
	unsigned int next;

	while (!cursor->left) {
		if (!dir_enter_bucket(fs, dir, cursor))
			return NULL;
	}

	next = __builtin_ctzll(cursor->left);
	for (uint64_t left = cursor->left; left; left &= left - 1) {
		unsigned int cell = __builtin_ctzll(left);
		uint64_t key = bucket_entry(cursor->bucket, cell)->key;

		if (key < lowest) {
			lowest = key;
			next = cell;
		}
	}
	cursor->left &= ~(1ULL << next);
	return bucket_entry(cursor->bucket, next);
}

/* The first of @count free cells in a row, from the cell @from on; or 0. */
static unsigned int bucket_find_run(const struct ctu_bucket *bucket, unsigned int from,
				    unsigned int count)
{
	unsigned int run = 0;

	for (unsigned int cell = bucket_find_tag(bucket, from - 1, CTU_TAG_FREE);
	     cell && cell < CTU_BUCKET_CELLS; cell++) {
		run = bucket->tags[cell] == CTU_TAG_FREE ? run + 1 : 0;
		if (run == count)
			return cell + 1 - count;
	}
	return 0;
}

/* Long names are packed from the start, or the short ones would leave them no room. */
static unsigned int bucket_find_room(const struct ctu_bucket *bucket, uint64_t key,
				     unsigned int count)
{
	unsigned int cell = count == 1 ? bucket_find_run(bucket, key_home(key), 1) : 0;

	return cell ? cell : bucket_find_run(bucket, 1, count);
}

static void bucket_set_tag(struct tx *tx, uint64_t bucket, unsigned int cell, uint8_t tag)
{
	uint64_t at = bucket + align_down(cell, sizeof(uint64_t));
	unsigned int shift = cell % sizeof(uint64_t) * 8;

	tx_set(tx, at, (tx_get(tx, at) & ~(0xffULL << shift)) | (uint64_t)tag << shift);
}

static void bucket_drop(struct tx *tx, const struct dir_place *place, unsigned int cell)
{
	unsigned int count = entry_cells(bucket_entry(place->bucket, cell)->len);

	for (unsigned int i = 0; i < count; i++)
		bucket_set_tag(tx, place->address, cell + i, CTU_TAG_FREE);
}

/* Stages the bucket's new sibling at @sibling, with the entries that have the next bit set. */
static void bucket_split(struct tx *tx, const struct dir_place *place, uint64_t sibling)
{
	const struct ctu_bucket *bucket = place->bucket;
	unsigned int depth = bucket_depth(bucket);
	uint8_t tags[CTU_BUCKET_CELLS] = {depth + 2};
	uint64_t staged = tx_stage(tx, sibling, sibling + CTK_PAGE);

	if (tx->err)
		return;

	for (uint64_t starts = bucket_starts(bucket); starts; starts &= starts - 1) {
		size_t cell = __builtin_ctzll(starts);
		const struct ctu_entry *entry = bucket_entry(bucket, cell);
		size_t count = entry_cells(entry->len);

		if (!(key_reversed(entry->key) >> depth & 1))
			continue;
		space_write(tx->fs, staged + cell * CTU_CELL_SIZE, entry, count * CTU_CELL_SIZE);
		memcpy(&tags[cell], &bucket->tags[cell], count);
		bucket_drop(tx, place, cell);
	}
	space_write(tx->fs, staged, tags, sizeof(tags));
	bucket_set_tag(tx, place->address, 0, tags[0]);
}

static int dir_split(struct call *call, const struct node *dir, uint64_t key,
		     struct dir_place *place)
{
	unsigned int depth = bucket_depth(place->bucket);
	uint64_t size = max64(dir->inode->size, CTK_PAGE << (depth + 1));
	struct tx tx;
	int err;

	if (depth == CTU_MAX_DEPTH)
		return -ENOSPC;
	err = file_upgrade(call, dir, size, 0);
	if (err)
		return err;
	dir_bucket(call->fs, dir, key, place);

	tx_begin(&tx, call);
	bucket_split(&tx, place, place->address + (CTK_PAGE << depth));
	INODE_SET(&tx, dir, size, size);
	err = tx_commit(&tx);
	if (err)
		file_trim(call, dir);
	return err;
}

/* A split is never undone, so it is made only if the rest of the call will fit too. */
static bool dir_may_split(struct ctu_fs *fs, uint64_t inodes)
{
	uint64_t used;

	lock_acquire(fs, &fs->shared->allocator);
	used = fs->shared->inodes_used;
	lock_release(fs, &fs->shared->allocator);
	return used + inodes < fs->inodes && file_surely_fits(fs, 0);
}

int dir_make_room(struct call *call, const struct node *dir, const struct name *name,
		  struct dir_place *place, uint64_t inodes)
{
	ctk_assert(call_has_locked(call, dir->ino));
	for (bool first = true; dir_bucket(call->fs, dir, name->key, place); first = false) {
		int err;

		place->cell = bucket_find_room(place->bucket, name->key, entry_cells(name->len));
		if (place->cell)
			return 0;
		if (first && !dir_may_split(call->fs, inodes))
			return -ENOSPC;
		err = dir_split(call, dir, name->key, place);
		if (err)
			return err;
	}
	return 0; /* The first bucket comes with the first entry. */
}

static void dir_add_first_bucket(struct tx *tx, const struct node *dir, struct dir_place *place)
{
	const uint8_t tags[CTU_BUCKET_CELLS] = {1};
	uint64_t partition = file_first_page(tx, tags, sizeof(tags));

	INODE_SET(tx, dir, size, CTK_PAGE);
	INODE_SET(tx, dir, partition, partition);
	place->address = partition_address(partition);
	place->bucket = space_at(tx->fs, place->address);
	place->cell = 1;
}

/* A key that no other entry has, so that it can serve as a readdir cookie. */
static uint64_t bucket_unique_key(const struct ctu_bucket *bucket, uint64_t key)
{
	unsigned int cell = 0;
	uint64_t ties = 0;

	while ((cell = bucket_find_tag(bucket, cell, key_tag(key)))) {
		uint64_t other = bucket_entry(bucket, cell)->key;

		if (key_without_tie(other) == key)
			ties |= 1ULL << (other - key);
	}
	return key + __builtin_ctzll(~ties);
}

void dir_insert(struct tx *tx, const struct node *dir, const struct name *name,
		struct dir_place *place, uint64_t ino, uint8_t type)
{
	uint64_t
		cells[(sizeof(struct ctu_entry) + CTU_NAME_MAX + CTU_CELL_SIZE) / sizeof(uint64_t)];
	struct ctu_entry *entry = (struct ctu_entry *)cells;
	size_t count = entry_cells(name->len);

	if (!place->bucket)
		dir_add_first_bucket(tx, dir, place);
	if (tx->err)
		return;

	ctk_assert(name->len <= CTU_NAME_MAX && place->cell &&
		   place->cell + count <= CTU_BUCKET_CELLS);
	/* The cells mean nothing until they are tagged, so they need no log. */
	memset(cells, 0, count * CTU_CELL_SIZE);
	entry->key = bucket_unique_key(place->bucket, name->key);
	entry->ino = ino;
	entry->type = type;
	entry->len = name->len;
	memcpy(entry->name, name->text, name->len);
	pm_copy(bucket_entry(place->bucket, place->cell), cells, count * CTU_CELL_SIZE);

	for (unsigned int i = 0; i < count; i++)
		bucket_set_tag(tx, place->address, place->cell + i,
			       i ? CTU_TAG_MORE : key_tag(name->key));
	INODE_ADD(tx, dir, entries, 1);
}

void dir_repoint(struct tx *tx, const struct dir_place *place, uint64_t ino, uint8_t type)
{
	struct ctu_entry entry = *bucket_entry(place->bucket, place->cell);
	const size_t offset = offsetof(struct ctu_entry, ino);
	uint64_t word;

	entry.ino = ino;
	entry.type = type;
	memcpy(&word, (char *)&entry + offset, sizeof(word));
	tx_set(tx, place->address + (uint64_t)place->cell * CTU_CELL_SIZE + offset, word);
}

void dir_remove(struct tx *tx, const struct node *dir, const struct dir_place *place)
{
	uint64_t entries = INODE_GET(tx, dir, entries) - 1;

	INODE_SET(tx, dir, entries, entries);
	if (entries) {
		bucket_drop(tx, place, place->cell);
		return;
	}
	partition_free(tx, dir->inode->partition);
	INODE_SET(tx, dir, size, 0);
	INODE_SET(tx, dir, partition, 0);
}
