// SPDX-License-Identifier: MIT
/*
 * Names for bytes. Each function here adds some words, and returns an enum atlas_certainty. A name
 * goes from the part to the whole: "inode number of the entry for /a".
 */
#include "atlas.h"
#include "ctk/internal.h"
#include "fields.h"
#include "libctu/files/bucket.h"

/* The bytes that are being named. */
struct naming {
	const struct atlas *atlas;
	uint64_t len;
	struct words *words;
	int radix;
};

/* "FIELD of ", unless the bytes are in several fields or in none. */
static bool say_field(struct naming *naming, const struct field *fields, uint64_t offset)
{
	const struct field *field = field_at(fields, offset, naming->len);

	if (!field)
		return false;
	words_add(naming->words, "%s of ", field->name);
	if (naming->len == min64(field->size, sizeof(uint64_t)))
		naming->radix = field->radix;
	return true;
}

static void say_span(struct words *words, const char *unit, uint64_t first, uint64_t last)
{
	if (first == last)
		words_add(words, "%s %" PRIu64, unit, first);
	else
		words_add(words, "%ss %" PRIu64 "..%" PRIu64, unit, first, last);
}

int atlas_say_file(const struct atlas *atlas, uint64_t ino, struct words *words)
{
	bool used = atlas_inode(atlas, ino);

	if (paths_lead_to(&atlas->paths, ino)) {
		paths_say(&atlas->paths, ino, NULL, words);
		return ATLAS_SURE;
	}
	words_add(words, "%s inode %" PRIu64, used ? "nameless" : "free", ino);
	return used ? ATLAS_NAMELESS : ATLAS_UNOWNED;
}

/* ---- The metadata partition ---- */

static int say_inodes(struct naming *naming, uint64_t offset)
{
	uint64_t ino = offset / sizeof(struct ctu_inode);
	uint64_t last = (offset + naming->len - 1) / sizeof(struct ctu_inode);

	if (last != ino) {
		say_span(naming->words, "inode", ino, last);
		return ATLAS_SURE;
	}
	if (!say_field(naming, fields_of_inode, offset % sizeof(struct ctu_inode)) &&
	    paths_lead_to(&naming->atlas->paths, ino))
		words_add(naming->words, "inode of ");
	return atlas_say_file(naming->atlas, ino, naming->words);
}

static int say_metadata(struct naming *naming, uint64_t addr)
{
	const struct ctu_fs *fs = &naming->atlas->fs;
	struct words *words = naming->words;

	if (addr < CTU_SLOTS_AT) {
		say_field(naming, fields_of_fs_super, addr);
		words_add(words, "ctU's superblock");
	} else if (addr < fs->bitmap_at) {
		say_field(naming, fields_of_slot, (addr - CTU_SLOTS_AT) % CTU_SLOT_SIZE);
		words_add(words, "log slot %" PRIu64,
			  (uint64_t)((addr - CTU_SLOTS_AT) / CTU_SLOT_SIZE));
	} else if (addr < fs->inodes_at) {
		words_add(words, "inode bitmap, ");
		say_span(words, "bit", 8 * (addr - fs->bitmap_at),
			 8 * (addr + naming->len - fs->bitmap_at) - 1);
		naming->radix = 16;
	} else if (addr < inode_address(fs, fs->inodes)) {
		return say_inodes(naming, addr - fs->inodes_at);
	} else if (addr >= CTU_STAGING_AT && addr < staging_address(fs->slots)) {
		words_add(words, "staged data of log slot %" PRIu64,
			  (uint64_t)((addr - CTU_STAGING_AT) / CTU_STAGING_SIZE));
		return ATLAS_UNOWNED; /* A pswap may yet give it to a file. */
	} else {
		words_add(words, "unused address %#" PRIx64, addr);
		return ATLAS_UNOWNED;
	}
	return ATLAS_SURE;
}

/* ---- The data partition ---- */

static int say_entry(struct naming *naming, uint64_t dir, const struct ctu_entry *entry,
		     uint64_t offset)
{
	const struct atlas *atlas = naming->atlas;

	if (say_field(naming, fields_of_entry, offset))
		words_add(naming->words, "the ");
	words_add(naming->words, "directory entry for ");
	if (paths_lead_to(&atlas->paths, dir)) {
		paths_say(&atlas->paths, dir, entry, naming->words);
		return ATLAS_SURE;
	}
	words_add_brief_name(naming->words, entry->name, entry->len);
	words_add(naming->words, " in ");
	return atlas_say_file(atlas, dir, naming->words);
}

static int say_bucket(struct naming *naming, uint64_t dir, uint64_t addr, uint64_t offset)
{
	const struct ctu_bucket *bucket = space_at(&naming->atlas->fs, align_down(addr, CTK_PAGE));
	uint64_t inside = offset % CTK_PAGE;
	unsigned int cell = inside / CTU_CELL_SIZE;
	bool is_free = false;
	int certainty;

	if (bucket && cell) {
		unsigned int start = cell;
		const struct ctu_entry *entry;

		while (start > 1 && bucket->tags[start] == CTU_TAG_MORE)
			start--;
		entry = bucket_entry_at(bucket, start);
		if (entry &&
		    inside + naming->len <= (start + entry_cells(entry->len)) * CTU_CELL_SIZE)
			return say_entry(naming, dir, entry, inside - start * CTU_CELL_SIZE);
		is_free = bucket->tags[cell] == CTU_TAG_FREE;
		words_add(naming->words, "%scell %u of ", is_free ? "free " : "", cell);
	} else if (bucket && inside + naming->len <= CTU_CELL_SIZE) {
		words_add(naming->words, "tags of ");
		naming->radix = 16;
	}
	words_add(naming->words, "bucket %" PRIu64 " of directory ", (uint64_t)(offset / CTK_PAGE));
	certainty = atlas_say_file(naming->atlas, dir, naming->words);
	return is_free ? ATLAS_UNOWNED : certainty;
}

static int say_contents(struct naming *naming, uint64_t ino, uint64_t addr)
{
	const struct ctu_inode *inode = atlas_inode(naming->atlas, ino);
	uint64_t offset = addr - partition_address(inode->partition);
	uint64_t end = min64(offset + naming->len, partition_size(inode->partition));
	int certainty;

	if (S_ISDIR(inode->mode))
		return say_bucket(naming, ino, addr, offset);
	words_add(naming->words, S_ISLNK(inode->mode) ? "target of " : "data of ");
	certainty = atlas_say_file(naming->atlas, ino, naming->words);
	words_add(naming->words, ", ");
	say_span(naming->words, "byte", offset, end - 1);
	return certainty;
}

/* The page has a word for each level that starts on it, and the fields of an L3. */
static int say_header(struct naming *naming, struct atlas_partition partition, uint64_t offset)
{
	uint64_t children = offsetof(struct ctu_header_page, children);
	unsigned int level = CTU_BITMAP_LEVEL;

	if (offset >= children)
		level += 1 + (offset - children) / sizeof(uint64_t);
	if (level > partition.level || !say_field(naming, fields_of_header, offset)) {
		level = partition.level;
		words_add(naming->words, "header page of ");
	}
	words_add(naming->words, "the L%u partition at %#" PRIx64, level, partition.addr);
	return ATLAS_SURE;
}

static int say_data(struct naming *naming, uint64_t addr)
{
	struct atlas_partition partition = atlas_partition_at(naming->atlas, addr);
	uint64_t ino = atlas_owner(naming->atlas, addr);

	if (partition.state == CTU_PARTITIONED && addr - partition.addr < CTK_PAGE)
		return say_header(naming, partition, addr - partition.addr);
	if (ino)
		return say_contents(naming, ino, addr);
	words_add(naming->words, "address %#" PRIx64 ", in %s", addr,
		  partition.state == CTU_EMPTY ? "an Empty partition" : "a partition of no file");
	return ATLAS_UNOWNED;
}

static int say_address(struct naming *naming, uint64_t addr)
{
	const struct atlas *atlas = naming->atlas;

	if (!atlas->has_files || addr >= atlas->fs.ctk.virtual_size) {
		words_add(naming->words, "address 0x%" PRIx64, addr);
		return ATLAS_UNOWNED;
	}
	return addr < fs_data_at(&atlas->fs) ? say_metadata(naming, addr) : say_data(naming, addr);
}

/* A range that starts with a header, or with the superblock, is more than that. */
int atlas_say_range(const struct atlas *atlas, uint64_t addr, uint64_t len, struct words *words)
{
	struct naming naming = {atlas, len, words, 0};
	uint64_t ino = atlas_owner(atlas, addr);
	bool in_staging = addr >= CTU_STAGING_AT && addr + len <= CTU_METADATA_END;

	if (len == CTK_PAGE || (atlas->has_files && in_staging && len <= CTU_STAGING_SIZE) ||
	    (ino && addr + len <= partition_end(atlas_inode(atlas, ino)->partition)))
		return say_address(&naming, addr);
	words_add(words, "addresses 0x%" PRIx64 "..0x%" PRIx64, addr, addr + len - 1);
	return ATLAS_UNOWNED;
}

/* ---- ctk's pages ---- */

static int say_table(struct naming *naming, uint64_t offset)
{
	static const char *const levels[] = {"PTE", "PMD", "PUD", "PGD"};
	unsigned int level = atlas_page_use(naming->atlas, offset) - PAGE_TABLE;
	uint64_t first = offset % CTK_PAGE / sizeof(uint64_t);
	uint64_t end = min64(offset % CTK_PAGE + naming->len, CTK_PAGE);
	uint64_t count = (end - 1) / sizeof(uint64_t) - first + 1;

	naming->radix = 16;
	words_add(naming->words, "page-table entr%s (%s) for ", count == 1 ? "y" : "ies",
		  levels[level]);
	return atlas_say_range(naming->atlas,
			       atlas_page_address(naming->atlas, offset) + first * ppt_span(level),
			       count * ppt_span(level), naming->words);
}

/* How many of @len bytes at @offset follow each other in the virtual range too. */
static uint64_t mapped_run(const struct atlas *atlas, uint64_t offset, uint64_t len)
{
	uint64_t first = offset / CTK_PAGE;
	uint64_t page = first + 1;

	while (page * CTK_PAGE < offset + len && page < atlas->fs.pages &&
	       atlas->pages[page] == atlas->pages[first] + (page - first) * CTK_PAGE)
		page++;
	return min64(len, page * CTK_PAGE - offset);
}

static int say_mapped(struct naming *naming, uint64_t offset)
{
	uint64_t len = naming->len;
	int certainty;

	naming->len = mapped_run(naming->atlas, offset, len);
	certainty =
		say_address(naming, atlas_page_address(naming->atlas, offset) + offset % CTK_PAGE);
	if (naming->len < len)
		words_add(naming->words, ", and other pages");
	return certainty;
}

static int say_offset(struct naming *naming, uint64_t offset)
{
	if (offset / CTK_PAGE >= naming->atlas->fs.pages) {
		words_add(naming->words, "space past ctFS's last page");
		return ATLAS_FREE;
	}
	switch (atlas_page_use(naming->atlas, offset)) {
	case PAGE_FREE:
		words_add(naming->words, "free space");
		return ATLAS_FREE;
	case PAGE_SUPER:
		say_field(naming, fields_of_ctk_super, offset);
		words_add(naming->words, "ctk's superblock%s",
			  offset + naming->len > CTK_PAGE ? ", and other pages" : "");
		return ATLAS_SURE;
	case PAGE_LOG:
		say_field(naming, fields_of_ctk_log, offset % CTK_PAGE);
		words_add(naming->words, "the page table's log");
		return ATLAS_SURE;
	case PAGE_MAPPED:
		return say_mapped(naming, offset);
	default:
		return say_table(naming, offset);
	}
}

int atlas_name(const struct atlas *atlas, uint64_t offset, uint64_t len, char *text, size_t room,
	       int *radix)
{
	struct words words = words_in(text, room);
	struct naming naming = {atlas, min64(max64(len, 1), CTK_MAX_SIZE), &words, 0};
	int certainty = say_offset(&naming, offset);

	*radix = len <= sizeof(uint64_t) ? naming.radix : 0;
	return certainty;
}
