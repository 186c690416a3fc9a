// SPDX-License-Identifier: MIT
/*
 * New directories for a salvaged image. A lookup in an old one might need a bucket that is lost, or
 * the seed of its hashes. So each is read by its pages, with nothing trusted, and its entries are
 * put into a new one, in addresses that a read-only mount has no other use for.
 *
 * An entry whose inode is lost stays, and that inode is blank, so the name gives EIO. An inode that
 * has lost all its names gets one in the root: "#" and its number.
 */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "libctu/files/bucket.h"
#include "libctu/files/dir.h"
#include "rebuild.h"

/* New buckets are half full at most, unless one overflows even so. */
#define CELLS_PER_NEW_BUCKET 32U

struct names {
	const struct ctu_entry **all;
	uint64_t count, cells;
	bool whole; /* none is lost */
};

struct rebuild {
	struct salvage *salvage;
	struct ctu_fs *fs;
	struct dir_scan scan;
	uint64_t *reached; /* a bit for each inode that has a name */
	uint32_t *queue;   /* the directories among those */
	uint64_t queued, done;
	struct names root, other;
	uint8_t *made_up; /* a cell for each inode that may need a name */
	uint64_t next_address;
	int err;
};

static bool is_reached(const struct rebuild *rebuild, uint64_t ino)
{
	return rebuild->reached[ino / 64] >> ino % 64 & 1;
}

/* NULL if it is lost. */
static struct ctu_inode *sound_inode(const struct rebuild *rebuild, uint64_t ino)
{
	struct ctu_inode *inode = node_of(rebuild->fs, ino).inode;

	return inode && inode->nlink && !inode_fault(rebuild->fs, inode) ? inode : NULL;
}

static struct ctu_inode *blank_inode(struct rebuild *rebuild, uint64_t ino)
{
	struct ctu_inode *page = salvage_page(rebuild->salvage, inode_address(rebuild->fs, ino));

	if (!page) {
		rebuild->err = -ENOMEM;
		return NULL;
	}
	return memset(&page[ino % CTU_INODES_PER_PAGE], 0, sizeof(*page));
}

/* Whether @entry may stay in @dir. A directory that it leads to is put in line. */
static bool rebuild_reach(struct rebuild *rebuild, uint64_t dir, const struct ctu_entry *entry)
{
	uint64_t ino = entry->ino;
	struct ctu_inode *inode;

	if (ino <= CTU_ROOT_INO || ino >= rebuild->fs->inodes || !entry->len ||
	    memchr(entry->name, '/', entry->len) || memchr(entry->name, '\0', entry->len))
		return false;
	/* A rebuilt directory would not pass for sound again. */
	if (is_reached(rebuild, ino))
		return entry->type != DT_DIR &&
		       entry->type == inode_type(node_of(rebuild->fs, ino).inode->mode);
	inode = sound_inode(rebuild, ino);
	if (!inode)
		return blank_inode(rebuild, ino);
	if (entry->type != inode_type(inode->mode))
		return false;

	rebuild->reached[ino / 64] |= 1ULL << ino % 64;
	if (S_ISDIR(inode->mode)) {
		inode->parent = dir;
		rebuild->queue[rebuild->queued++] = ino;
	}
	return true;
}

static void names_add(struct names *names, const struct ctu_entry *entry)
{
	names->all[names->count++] = entry;
	names->cells += entry_cells(entry->len);
}

static uint64_t most_names(const struct ctu_fs *fs)
{
	return fs->pages * CTU_BUCKET_CELLS + fs->inodes;
}

static void names_read(struct rebuild *rebuild, struct names *names, uint64_t dir)
{
	const struct ctu_entry *entry;

	*names = (struct names){.all = names->all};
	dir_scan_start(&rebuild->scan, dir);
	while ((entry = dir_scan_next(&rebuild->scan))) {
		if (names->count < rebuild->fs->pages * CTU_BUCKET_CELLS &&
		    rebuild_reach(rebuild, dir, entry))
			names_add(names, entry);
	}
	names->whole = names->count == node_of(rebuild->fs, dir).inode->entries;
}

/* ---- Writing a directory ---- */

static uint64_t entry_key(const struct ctu_fs *fs, const struct ctu_entry *entry)
{
	return key_of_name(fs, entry->name, entry->len);
}

static bool names_fit(const struct ctu_fs *fs, const struct names *names, uint64_t buckets)
{
	uint8_t *used = calloc(buckets, 1);
	bool fit = used;

	for (uint64_t i = 0; fit && i < names->count; i++) {
		uint8_t *cells = &used[key_reversed(entry_key(fs, names->all[i])) % buckets];

		*cells += entry_cells(names->all[i]->len);
		fit = *cells < CTU_BUCKET_CELLS;
	}
	free(used);
	return fit;
}

static void bucket_append(struct ctu_bucket *bucket, const struct ctu_entry *entry, uint64_t key)
{
	unsigned int cell = bucket_find_tag(bucket, 0, CTU_TAG_FREE);
	struct ctu_entry *copy = bucket_entry(bucket, cell);

	memcpy(copy, entry, sizeof(*entry) + entry->len);
	copy->key = key + cell; /* The cell breaks ties. */
	memset(&bucket->tags[cell], CTU_TAG_MORE, entry_cells(entry->len));
	bucket->tags[cell] = key_tag(key);
}

static int names_write(struct rebuild *rebuild, const struct names *names, uint64_t dir)
{
	struct ctu_inode *inode = node_of(rebuild->fs, dir).inode;
	uint64_t start = rebuild->next_address;
	unsigned int depth = 0;

	while ((uint64_t)CELLS_PER_NEW_BUCKET << depth < names->cells ||
	       !names_fit(rebuild->fs, names, 1ULL << depth)) {
		if (++depth > CTU_MAX_DEPTH)
			return -ENOMEM;
	}
	inode->entries = names->whole ? names->count : DIR_ENTRIES_UNKNOWN;
	inode->size = names->count ? CTK_PAGE << depth : 0;
	inode->partition = names->count ? start + partition_level_for(inode->size) : 0;
	rebuild->next_address += inode->size;

	for (uint64_t addr = start; addr < rebuild->next_address; addr += CTK_PAGE) {
		struct ctu_bucket *bucket = salvage_page(rebuild->salvage, addr);

		if (!bucket)
			return -ENOMEM;
		bucket->tags[0] = depth + 1;
	}
	for (uint64_t i = 0; i < names->count; i++) {
		uint64_t key = entry_key(rebuild->fs, names->all[i]);
		uint64_t page = key_reversed(key) % (1ULL << depth);

		bucket_append(space_at(rebuild->fs, start + page * CTK_PAGE), names->all[i], key);
	}
	return 0;
}

/* ---- The tree ---- */

static void rebuild_queued(struct rebuild *rebuild)
{
	while (!rebuild->err && rebuild->done < rebuild->queued) {
		uint64_t dir = rebuild->queue[rebuild->done++];

		names_read(rebuild, &rebuild->other, dir);
		if (!rebuild->err)
			rebuild->err = names_write(rebuild, &rebuild->other, dir);
	}
}

static void rebuild_adopt(struct rebuild *rebuild, uint64_t ino, const struct ctu_inode *inode)
{
	struct ctu_entry *entry = (struct ctu_entry *)(rebuild->made_up + ino * CTU_CELL_SIZE);

	entry->ino = ino;
	entry->type = inode_type(inode->mode);
	entry->len = snprintf(entry->name, CTU_CELL_SIZE - sizeof(*entry), "#%" PRIu64, ino);
	node_of(rebuild->fs, CTU_ROOT_INO).inode->nlink += S_ISDIR(inode->mode);
	rebuild_reach(rebuild, CTU_ROOT_INO, entry);
	names_add(&rebuild->root, entry);
	rebuild_queued(rebuild);
}

/* The topmost of the directories without a name that lie around @dir. A loop has an end too. */
static uint64_t topmost_nameless(const struct rebuild *rebuild, uint64_t dir)
{
	for (uint64_t steps = 0; steps < rebuild->fs->inodes; steps++) {
		uint64_t parent = node_of(rebuild->fs, dir).inode->parent;
		const struct ctu_inode *inode =
			is_reached(rebuild, parent) ? NULL : sound_inode(rebuild, parent);

		if (!inode || !S_ISDIR(inode->mode))
			break;
		dir = parent;
	}
	return dir;
}

/* Directories come first, as they bring the names of all that lies in them. */
static void rebuild_adopt_all(struct rebuild *rebuild, bool directories)
{
	for (uint64_t ino = CTU_ROOT_INO; (ino = inode_next(rebuild->fs, ino + 1));) {
		while (!rebuild->err && !is_reached(rebuild, ino)) {
			const struct ctu_inode *inode = sound_inode(rebuild, ino);
			uint64_t top;

			if (!inode || S_ISDIR(inode->mode) != directories)
				break;
			top = directories ? topmost_nameless(rebuild, ino) : ino;
			rebuild_adopt(rebuild, top, sound_inode(rebuild, top));
		}
	}
}

static void rebuild_root(struct rebuild *rebuild)
{
	struct ctu_inode *root = sound_inode(rebuild, CTU_ROOT_INO);

	rebuild->reached[0] = 1ULL | 1ULL << CTU_ROOT_INO;
	if (!root || !S_ISDIR(root->mode)) {
		root = blank_inode(rebuild, CTU_ROOT_INO);
		if (!root)
			return;
		*root = (struct ctu_inode){
			.mode = S_IFDIR | 0755, .nlink = 2, .entries = DIR_ENTRIES_UNKNOWN};
	}
	root->parent = CTU_ROOT_INO;
	names_read(rebuild, &rebuild->root, CTU_ROOT_INO);
	rebuild_queued(rebuild);
	rebuild_adopt_all(rebuild, true);
	rebuild_adopt_all(rebuild, false);
	if (!rebuild->err)
		rebuild->err = names_write(rebuild, &rebuild->root, CTU_ROOT_INO);
}

int rebuild_tree(struct salvage *salvage)
{
	struct ctu_fs *fs = &salvage->fs;
	uint64_t list_size = most_names(fs) * sizeof(struct ctu_entry *);
	uint64_t size = 2 * list_size + fs->inodes * (CTU_CELL_SIZE + sizeof(uint32_t) + 1);
	uint8_t *memory = sparse_alloc(size);
	struct rebuild rebuild = {.salvage = salvage,
				  .fs = fs,
				  .scan = dir_scan_new(fs),
				  .next_address = CTU_STAGING_AT};

	if (!memory || space_release(fs, CTU_STAGING_AT, CTU_METADATA_END)) {
		sparse_free(memory, size);
		return -ENOMEM;
	}
	rebuild.root.all = (const struct ctu_entry **)memory;
	rebuild.other.all = (const struct ctu_entry **)(memory + list_size);
	rebuild.made_up = memory + 2 * list_size;
	rebuild.queue = (uint32_t *)(rebuild.made_up + fs->inodes * CTU_CELL_SIZE);
	rebuild.reached = (uint64_t *)(rebuild.queue + fs->inodes);

	rebuild_root(&rebuild);
	space_write(fs, fs->bitmap_at, rebuild.reached, fs->inodes / 8);
	sparse_free(memory, size);
	return rebuild.err;
}
