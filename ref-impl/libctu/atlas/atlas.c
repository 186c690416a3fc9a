// SPDX-License-Identifier: MIT
/* Reading an atlas, and finding the inode and the partition that an address belongs to. */
#include "atlas.h"
#include "ctk/format.h"
#include "libctu/layout/super.h"

/* The entries of each table, which is more than the fixed pages even if the image has none. */
static uint64_t atlas_room(uint64_t image_size)
{
	return align_up(image_size / CTK_PAGE + 1, 64);
}

size_t atlas_size(uint64_t image_size)
{
	uint64_t room = atlas_room(image_size);

	return sizeof(struct atlas) + room * sizeof(uint64_t) +
	       super_max_inodes(room) * (sizeof(struct path_link) + sizeof(uint32_t));
}

/* If ctk's superblock is refused, the file's size and mkfs's choice are the best guesses. */
static int atlas_open(struct atlas *atlas, const void *image, uint64_t size)
{
	struct ctk *ctk = &atlas->fs.ctk;
	int err = ctk_open(ctk, (void *)image, size);

	if (err) {
		unsigned int level =
			size < CTK_PAGE ? 0 : ((const struct ctk_super *)image)->top_level;

		if (level < CTK_MIN_TOP_LEVEL || level > CTK_MAX_TOP_LEVEL)
			level = CTK_MAX_TOP_LEVEL;
		atlas->bad_ctk_super = ctk->why;
		*ctk = (struct ctk){.image = (void *)image,
				    .pages = size / CTK_PAGE,
				    .virtual_size = 2 * ctk_level_size(level),
				    .top_level = level};
	}
	atlas->fs.pages = ctk->pages;
	atlas->fs.top_level = ctk->top_level;
	return err;
}

const struct ctu_inode *atlas_inode(const struct atlas *atlas, uint64_t ino)
{
	const struct ctu_fs *fs = &atlas->fs;
	const uint8_t *bits;

	if (!ino || ino >= atlas->paths.end)
		return NULL;
	bits = space_at(fs, fs->bitmap_at + ino / 8);
	return bits && (*bits >> ino % 8 & 1) ? node_of(fs, ino).inode : NULL;
}

static uint64_t owner_partition(const struct atlas *atlas, uint64_t index)
{
	return node_of(&atlas->fs, atlas->owners[index]).inode->partition;
}

static void owners_exchange(struct atlas *atlas, uint64_t a, uint64_t b)
{
	uint32_t ino = atlas->owners[a];

	atlas->owners[a] = atlas->owners[b];
	atlas->owners[b] = ino;
}

static void owners_sift(struct atlas *atlas, uint64_t at, uint64_t end)
{
	for (uint64_t child; (child = 2 * at + 1) < end; at = child) {
		if (child + 1 < end &&
		    owner_partition(atlas, child + 1) > owner_partition(atlas, child))
			child++;
		if (owner_partition(atlas, at) >= owner_partition(atlas, child))
			return;
		owners_exchange(atlas, at, child);
	}
}

/* A heapsort, as the recorded build has no qsort(). */
static void owners_read(struct atlas *atlas)
{
	for (uint64_t ino = CTU_ROOT_INO; ino < atlas->paths.end; ino++) {
		const struct ctu_inode *inode = atlas_inode(atlas, ino);

		if (inode && partition_is_credible(&atlas->fs, inode))
			atlas->owners[atlas->owner_count++] = ino;
	}
	for (uint64_t at = atlas->owner_count / 2; at--;)
		owners_sift(atlas, at, atlas->owner_count);
	for (uint64_t end = atlas->owner_count; end-- > 1;) {
		owners_exchange(atlas, 0, end);
		owners_sift(atlas, 0, end);
	}
}

uint64_t atlas_owner(const struct atlas *atlas, uint64_t addr)
{
	uint64_t low = 0;
	uint64_t high = atlas->owner_count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (partition_address(owner_partition(atlas, middle)) <= addr)
			low = middle + 1;
		else
			high = middle;
	}
	return low && addr < partition_end(owner_partition(atlas, low - 1)) ? atlas->owners[low - 1]
									    : 0;
}

int atlas_read(struct atlas *atlas, const void *image, uint64_t size)
{
	uint64_t most_inodes = super_max_inodes(atlas_room(size));
	int err = atlas_open(atlas, image, size);
	const struct ctu_super *super;

	atlas->pages = (uint64_t *)(atlas + 1);
	atlas->paths.links = (struct path_link *)(atlas->pages + atlas_room(size));
	atlas->owners = (uint32_t *)(atlas->paths.links + most_inodes);
	atlas_read_pages(atlas);

	/* A wrong magic number or checksum does not make the layout wrong. */
	super = space_at(&atlas->fs, 0);
	if (!super || !super->slots || super->slots > CTU_MAX_SLOTS || !super->inodes ||
	    super->inodes % 64 || super->inodes > CTU_MAX_INODES)
		return err;

	atlas->has_files = true;
	if (super_load(&atlas->fs))
		atlas->bad_ctu_super = atlas->fs.why;
	super_take_layout(&atlas->fs, super);
	atlas->paths.end = min64(atlas->fs.inodes, most_inodes);
	owners_read(atlas);
	paths_read(&atlas->paths, &atlas->fs);
	return err;
}

static struct atlas_partition partition_in_bitmap(const struct ctu_header_page *page, uint64_t base,
						  uint64_t addr)
{
	unsigned int level = page->split && page->split <= CTU_BITMAP_LEVEL ? page->split - 1 : 0;
	uint64_t child = (addr - base) / ctk_level_size(level);
	bool allocated = page->split && (page->bitmap[child / 64] >> child % 64 & 1);

	return (struct atlas_partition){base + child * ctk_level_size(level), level,
					allocated ? CTU_ALLOCATED : CTU_EMPTY};
}

struct atlas_partition atlas_partition_at(const struct atlas *atlas, uint64_t addr)
{
	uint64_t base = fs_data_at(&atlas->fs);

	for (unsigned int level = atlas->fs.top_level;; level--) {
		const struct ctu_header_page *page = space_at(&atlas->fs, base);
		unsigned int child, state;

		if (!page || addr - base < CTK_PAGE)
			return (struct atlas_partition){base, level, CTU_PARTITIONED};
		if (level == CTU_BITMAP_LEVEL)
			return partition_in_bitmap(page, base, addr);

		child = (addr - base) / ctk_level_size(level - 1);
		state = partition_child_state(page->children[partition_header_index(level)], child);
		base += child * ctk_level_size(level - 1);
		if (child && !(state & CTU_PARTITIONED))
			return (struct atlas_partition){base, level - 1,
							state ? CTU_ALLOCATED : CTU_EMPTY};
	}
}
