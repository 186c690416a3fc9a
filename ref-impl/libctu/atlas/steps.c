// SPDX-License-Identifier: MIT
/*
 * The steps of recovery, and how to see in an image that one of them has work to do. Before
 * recovery, that tells what a crash interrupted. After it no step may have any, so the first that
 * does is the one that was skipped or cut short, or at which recovery gave up.
 */
#include "atlas.h"
#include "ctk/format.h"
#include "libctu/files/file.h"

/* Each of these says what it finds, if anything. It may count on those above it finding nothing. */
typedef bool step_finder(const struct atlas *atlas, struct words *words);

static bool found(struct words *words, const char *what)
{
	if (what)
		words_add(words, "%s", what);
	return what;
}

static bool find_bad_ctk_super(const struct atlas *atlas, struct words *words)
{
	return found(words, atlas->bad_ctk_super);
}

static bool find_ctk_log(const struct atlas *atlas, struct words *words)
{
	const struct ctk_log_page *log = (const void *)(atlas->fs.ctk.image + CTK_LOG_AT);

	return log->commit && found(words, "that log holds a committed change");
}

static bool find_bad_table(const struct atlas *atlas, struct words *words)
{
	if (found(words, atlas->bad_ppt))
		return true;
	if (atlas->empty_table)
		words_add(words, "the table at %#" PRIx64 " is empty", atlas->empty_table);
	return atlas->empty_table;
}

static bool find_bad_ctu_super(const struct atlas *atlas, struct words *words)
{
	return found(words, atlas->bad_ctu_super);
}

static bool find_slot(const struct atlas *atlas, struct words *words)
{
	for (unsigned int i = 0; i < atlas->fs.slots; i++) {
		const struct ctu_slot *slot = space_at(&atlas->fs, slot_address(i));

		if (slot && slot->committed) {
			words_add(words, "log slot %u is committed", i);
			return true;
		}
	}
	return false;
}

/* The first address with a page that @is_stray. */
static bool find_page(const struct atlas *atlas, bool (*is_stray)(const struct atlas *, uint64_t),
		      uint64_t *addr)
{
	for (uint64_t at = 0; atlas->has_files && at < atlas->fs.pages * CTK_PAGE; at += CTK_PAGE) {
		*addr = atlas_page_address(atlas, at);
		if (atlas_page_use(atlas, at) == PAGE_MAPPED && is_stray(atlas, *addr))
			return true;
	}
	return false;
}

static bool is_staged(const struct atlas *atlas, uint64_t addr)
{
	return addr >= CTU_STAGING_AT && addr < staging_address(atlas->fs.slots);
}

static bool find_staging(const struct atlas *atlas, struct words *words)
{
	uint64_t addr;

	if (!find_page(atlas, is_staged, &addr))
		return false;
	words_add(words, "log slot %" PRIu64 " has staged pages",
		  (uint64_t)((addr - CTU_STAGING_AT) / CTU_STAGING_SIZE));
	return true;
}

static bool is_in_empty_partition(const struct atlas *atlas, uint64_t addr)
{
	return addr >= fs_data_at(&atlas->fs) && atlas_partition_at(atlas, addr).state == CTU_EMPTY;
}

static const char *header_fault(const struct atlas *atlas, uint64_t *addr, unsigned int level)
{
	const struct ctu_header_page *page = space_at(&atlas->fs, *addr);
	const char *fault = NULL;
	uint64_t base = *addr;

	if (!page)
		return "has lost its header";
	if (level == CTU_BITMAP_LEVEL)
		return page->split > CTU_BITMAP_LEVEL || (page->split && (page->bitmap[0] & 1))
			       ? "has a wrong header"
			       : NULL;
	for (unsigned int i = 0; i < PARTITION_CHILDREN && !fault; i++) {
		uint64_t header = page->children[partition_header_index(level)];

		*addr = base + i * ctk_level_size(level - 1);
		if (!i || (partition_child_state(header, i) & CTU_PARTITIONED))
			fault = header_fault(atlas, addr, level - 1);
	}
	return fault;
}

static bool find_empty_partition(const struct atlas *atlas, struct words *words)
{
	uint64_t addr = fs_data_at(&atlas->fs);
	const char *fault =
		atlas->has_files ? header_fault(atlas, &addr, atlas->fs.top_level) : NULL;

	if (fault)
		words_add(words, "the partition at %#" PRIx64 " %s", addr, fault);
	else if (find_page(atlas, is_in_empty_partition, &addr))
		words_add(words, "an Empty partition has a page at %#" PRIx64, addr);
	else
		return false;
	return true;
}

static bool holds_no_inode(const struct atlas *atlas, uint64_t addr)
{
	const struct ctu_fs *fs = &atlas->fs;
	uint64_t first = (addr - fs->inodes_at) / sizeof(struct ctu_inode);

	if (addr <= fs->inodes_at || addr >= inode_address(fs, fs->inodes))
		return false;
	for (uint64_t ino = first; ino < first + CTU_INODES_PER_PAGE; ino++) {
		if (atlas_inode(atlas, ino))
			return false;
	}
	return true;
}

static bool find_inode_page(const struct atlas *atlas, struct words *words)
{
	uint64_t addr;

	if (!find_page(atlas, holds_no_inode, &addr))
		return false;
	atlas_say_range(atlas, addr, CTK_PAGE, words);
	words_add(words, " are free, but have a page");
	return true;
}

static const char *inode_chore(const struct ctu_fs *fs, const struct node *node)
{
	uint64_t end = partition_end(node->inode->partition);

	if (!node->inode->nlink)
		return "has no links, and is still in use";
	if (node->inode->partition && !file_reach(node))
		return "is empty, and has a partition";
	if (space_seek(fs, node_address(node) + align_up(file_reach(node), CTK_PAGE), end, true) <
	    end)
		return "has pages past its end";
	return NULL;
}

/* Recovery leaves a damaged inode as it is. */
static bool find_inode(const struct atlas *atlas, struct words *words)
{
	for (uint64_t ino = CTU_ROOT_INO; ino < atlas->paths.end; ino++) {
		struct node node = {ino, (struct ctu_inode *)atlas_inode(atlas, ino)};
		const char *chore = !node.inode || inode_fault(&atlas->fs, node.inode)
					    ? NULL
					    : inode_chore(&atlas->fs, &node);

		if (chore) {
			atlas_say_file(atlas, ino, words);
			words_add(words, " %s", chore);
			return true;
		}
	}
	return false;
}

/* In recovery's order. Code belongs to the innermost of these functions among its callers. */
static const struct {
	const char *function;
	const char *does;
	step_finder *find;
} steps[] = {
	{"ctk_open", "reading ctk's superblock", find_bad_ctk_super},
	{"ctk_log_replay", "replaying the page table's log", find_ctk_log},
	{"ctk_recover", "checking and pruning the page table", find_bad_table},
	{"super_load", "reading ctU's superblock", find_bad_ctu_super},
	{"redo_replay", "redoing committed transactions", find_slot},
	{"recover_slots", "releasing staged pages", find_staging},
	{"partition_sweep", "sweeping the partitions", find_empty_partition},
	{"inode_sweep", "sweeping the inode table", find_inode_page},
	{"recover_inode", "freeing orphans and trimming files", find_inode},
	{"recover_inodes_under", "tidying the files of a dead process", NULL},
};

#define STEP_COUNT (sizeof(steps) / sizeof(steps[0]))

const char *atlas_step(unsigned int index, const char **function)
{
	if (index >= STEP_COUNT)
		return NULL;
	*function = steps[index].function;
	return steps[index].does;
}

int atlas_next_step(const struct atlas *atlas, char *text, size_t room)
{
	struct words words = words_in(text, room);

	for (unsigned int i = 0; i < STEP_COUNT; i++) {
		if (steps[i].find && steps[i].find(atlas, &words))
			return i;
	}
	return -1;
}
