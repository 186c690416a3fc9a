// SPDX-License-Identifier: MIT
/* fsck of the directories: their buckets, their entries, and the tree that they form. */
#include <dirent.h>

#include "check.h"
#include "libctu/files/bucket.h"

struct listing {
	struct check *check;
	struct node dir;
	uint64_t buckets, entries;
};

/* @entry is the one at fault, or NULL. */
static void listing_problem(struct listing *listing, uint64_t page, const char *fault,
			    const struct ctu_entry *entry)
{
	struct check *check = listing->check;
	uint64_t ino = listing->dir.ino;
	struct label name = entry ? check_label(check, ino, entry) : (struct label){""};

	check_problem(check, "directory %s, bucket %" PRIu64 ": %s%s", CHECK_FILE(check, ino), page,
		      fault, name.text);
}

static bool name_valid(const char *name, size_t len)
{
	return len && !memchr(name, '/', len) && !memchr(name, '\0', len) &&
	       (len > 2 || memcmp(name, "..", len) != 0);
}

static bool entry_repeats(const struct ctu_bucket *bucket, unsigned int cell)
{
	const struct ctu_entry *entry = bucket_entry(bucket, cell);
	uint8_t tag = bucket->tags[cell];

	for (unsigned int at = bucket_find_tag(bucket, 0, tag); at < cell;
	     at = bucket_find_tag(bucket, at, tag)) {
		const struct ctu_entry *other = bucket_entry(bucket, at);

		if (other->key == entry->key ||
		    (other->len == entry->len && memcmp(other->name, entry->name, entry->len) == 0))
			return true;
	}
	return false;
}

static const char *entry_fault(const struct check *check, const struct ctu_bucket *bucket,
			       uint64_t page, unsigned int cell)
{
	const struct ctu_entry *entry = bucket_entry(bucket, cell);

	for (unsigned int more = cell + 1; more < cell + entry_cells(entry->len); more++) {
		if (more == CTU_BUCKET_CELLS || bucket->tags[more] != CTU_TAG_MORE)
			return "a name runs past its cells";
	}
	if (!name_valid(entry->name, entry->len))
		return "a name is not valid";
	if (key_without_tie(entry->key) != key_of_name(check->fs, entry->name, entry->len) ||
	    key_tag(entry->key) != bucket->tags[cell])
		return "a name does not match its hash";
	if (key_reversed(entry->key) % (1ULL << bucket_depth(bucket)) != page)
		return "a name belongs in another bucket";
	if (entry_repeats(bucket, cell))
		return "a name is there twice";
	if (entry->ino >= check->inode_end || !check->tallies[entry->ino].type)
		return "a name leads to an inode that is free or damaged";
	if (entry->type != check->tallies[entry->ino].type)
		return "a name gives its inode the wrong type";
	return NULL;
}

/* Counts a directory's name and its ".", and puts it in line. */
static void tree_reach(struct check *check, uint64_t ino, uint64_t parent)
{
	if (check->tallies[ino].links) {
		check_problem(check, "directory %s has two names", CHECK_FILE(check, ino));
		return;
	}
	if (node_of(check->fs, ino).inode->parent != parent)
		check_problem(check, "directory %s lies in %s, but says otherwise",
			      CHECK_FILE(check, ino), CHECK_FILE(check, parent));
	check->tallies[ino].links = 2;
	check->queue[check->queued++] = ino;
}

static void listing_count(struct listing *listing, const struct ctu_entry *entry)
{
	struct check *check = listing->check;

	listing->entries++;
	if (entry->type != DT_DIR) {
		check->tallies[entry->ino].links++;
		return;
	}
	tree_reach(check, entry->ino, listing->dir.ino);
	check->tallies[listing->dir.ino].links++;
}

static void listing_entries(struct listing *listing, const struct ctu_bucket *bucket, uint64_t page)
{
	unsigned int cell = 0;
	uint64_t covered = 0;

	for (uint64_t starts = bucket_starts(bucket); starts; starts &= starts - 1) {
		unsigned int start = __builtin_ctzll(starts);
		const char *fault = entry_fault(listing->check, bucket, page, start);

		if (fault) {
			listing_problem(listing, page, fault, bucket_entry_at(bucket, start));
			return;
		}
		listing_count(listing, bucket_entry(bucket, start));
		covered |= ((1ULL << entry_cells(bucket_entry(bucket, start)->len)) - 1) << start;
	}
	while ((cell = bucket_find_tag(bucket, cell, CTU_TAG_MORE))) {
		if (!(covered >> cell & 1))
			listing_problem(listing, page, "a cell is in use, but is part of no name",
					NULL);
	}
}

/* A bucket that came into being at depth @born, and all that have split off from it since. */
static void listing_bucket(struct listing *listing, uint64_t page, unsigned int born)
{
	const struct ctu_bucket *bucket =
		space_at(listing->check->fs, node_address(&listing->dir) + page * CTK_PAGE);
	unsigned int depth = bucket ? bucket_depth(bucket) : 0;

	if (!bucket || depth < born || depth > CTU_MAX_DEPTH ||
	    CTK_PAGE << depth > listing->dir.inode->size) {
		listing_problem(listing, page, bucket ? "its depth is wrong" : "it is missing",
				NULL);
		return;
	}
	listing->buckets++;
	listing_entries(listing, bucket, page);
	for (unsigned int split = born; split < depth; split++)
		listing_bucket(listing, page + (1ULL << split), split + 1);
}

static void tree_list(struct check *check, uint64_t ino)
{
	struct listing listing = {.check = check, .dir = node_of(check->fs, ino)};
	const struct ctu_inode *inode = listing.dir.inode;
	uint64_t start = node_address(&listing.dir);

	if (inode->size)
		listing_bucket(&listing, 0, 0);
	if (listing.entries != inode->entries)
		check_problem(check, "directory %s counts %" PRIu64 " entries, but has %" PRIu64,
			      CHECK_FILE(check, ino), inode->entries, listing.entries);
	if (listing.buckets != space_backed_pages(check->fs, start, start + inode->size) ||
	    (listing.buckets && !inode->entries))
		check_problem(check, "directory %s has pages that it does not use",
			      CHECK_FILE(check, ino));
}

void check_tree(struct check *check)
{
	if (check->tallies[CTU_ROOT_INO].type != DT_DIR) {
		check_problem(check, "the root directory is missing or damaged");
		return;
	}
	tree_reach(check, CTU_ROOT_INO, CTU_ROOT_INO);
	for (uint64_t next = 0; next < check->queued; next++)
		tree_list(check, check->queue[next]);
}
