// SPDX-License-Identifier: MIT
#include "paths.h"
#include "libctu/files/bucket.h"

/* A deeper path is shown by its last names. */
#define BRIEF_DEPTH 4U

bool partition_is_credible(const struct ctu_fs *fs, const struct ctu_inode *inode)
{
	uint64_t addr = partition_address(inode->partition);

	/* A read-only mount has made its directories itself, outside the data partition. */
	return partition_level(inode->partition) < fs->top_level &&
	       (addr > fs_data_at(fs) || fs->read_only) && addr < 2 * fs_data_at(fs);
}

const struct ctu_entry *bucket_entry_at(const struct ctu_bucket *bucket, unsigned int cell)
{
	const struct ctu_entry *entry = bucket_entry(bucket, cell);

	if (!cell || bucket->tags[cell] <= CTU_TAG_MORE)
		return NULL;
	return cell + entry_cells(entry->len) <= CTU_BUCKET_CELLS ? entry : NULL;
}

/*
 * Sound directories share no page. Each page of them then has at most one hole before it at each
 * level of the PPT, and one after it.
 */
struct dir_scan dir_scan_new(const struct ctu_fs *fs)
{
	return (struct dir_scan){.fs = fs, .steps = 16 * fs->pages};
}

void dir_scan_start(struct dir_scan *scan, uint64_t ino)
{
	const struct ctu_inode *inode = node_of(scan->fs, ino).inode;

	scan->addr = scan->end = 0;
	if (!inode || !S_ISDIR(inode->mode) || !partition_is_credible(scan->fs, inode))
		return;
	scan->addr = partition_address(inode->partition);
	scan->end = scan->addr +
		    align_up(min64(inode->size, partition_size(inode->partition)), CTK_PAGE);
}

const struct ctu_entry *dir_scan_next(struct dir_scan *scan)
{
	while (scan->addr < scan->end && scan->steps) {
		uint64_t page = align_down(scan->addr, CTK_PAGE);
		uint64_t run = scan->end - page;
		const struct ctu_bucket *bucket = scan->fs->backend->resolve(scan->fs, page, &run);

		scan->steps -= scan->addr == page;
		if (!bucket)
			scan->addr = page + run;
		while (bucket && scan->addr < page + CTK_PAGE) {
			const struct ctu_entry *entry =
				bucket_entry_at(bucket, (scan->addr - page) / CTU_CELL_SIZE);

			scan->addr += CTU_CELL_SIZE;
			if (entry)
				return entry;
		}
	}
	return NULL;
}

void paths_read(struct paths *paths, const struct ctu_fs *fs)
{
	struct dir_scan scan = dir_scan_new(fs);
	uint32_t last = CTU_ROOT_INO;

	for (uint32_t dir = CTU_ROOT_INO; dir; dir = paths->links[dir].next) {
		const struct ctu_entry *entry;

		dir_scan_start(&scan, dir);
		while ((entry = dir_scan_next(&scan))) {
			uint32_t ino = entry->ino;

			if (!ino || ino >= paths->end || paths_lead_to(paths, ino))
				continue;
			paths->links[ino] = (struct path_link){entry, dir, 0};
			paths->links[last].next = ino;
			last = ino;
		}
	}
}

void paths_say(const struct paths *paths, uint64_t ino, const struct ctu_entry *entry,
	       struct words *words)
{
	const struct ctu_entry *names[BRIEF_DEPTH];
	unsigned int count = 0;
	const char *quote = "";

	if (entry)
		names[count++] = entry;
	for (; ino != CTU_ROOT_INO && count < BRIEF_DEPTH; ino = paths->links[ino].parent)
		names[count++] = paths->links[ino].entry;
	for (unsigned int i = 0; i < count; i++) {
		if (memchr(names[i]->name, ' ', names[i]->len))
			quote = "'";
	}

	words_add(words, "%s%s", quote, !count ? "/" : ino != CTU_ROOT_INO ? "/..." : "");
	while (count--) {
		words_add(words, "/");
		words_add_brief_name(words, names[count]->name, names[count]->len);
	}
	words_add(words, "%s", quote);
}
