// SPDX-License-Identifier: MIT
#include "super.h"
#include "ctk/hash.h"
#include "space.h"

static_assert(CTU_STAGING_AT > 129 * CTU_MAX_INODES + CTU_MAX_SLOTS * CTU_SLOT_SIZE + CTK_PAGE,
	      "the inode table ends below the staging partitions");

uint64_t super_max_inodes(uint64_t pages)
{
	return min64(align_up(pages, 64), CTU_MAX_INODES);
}

uint64_t super_checksum(const struct ctu_super *super)
{
	return ctk_hash(super, offsetof(struct ctu_super, checksum), 0);
}

void super_take_layout(struct ctu_fs *fs, const struct ctu_super *super)
{
	fs->slots = super->slots;
	fs->inodes = super->inodes;
	fs->hash_seed = super->hash_seed;
	fs->bitmap_at = slot_address(fs->slots);
	fs->inodes_at = fs->bitmap_at + align_up(fs->inodes / 8, CTK_PAGE);
}

/* A feature's bit is stored before the checksum that covers it, and a crash can come between. */
static bool super_checksum_holds(const struct ctu_super *super)
{
	uint64_t checksum = shared_load(&super->checksum);
	struct ctu_super copy = *super;

	if (checksum == super_checksum(&copy))
		return true;
	copy.incompat_features &= ~CTU_FEATURE_KEPT;
	return checksum == super_checksum(&copy);
}

bool super_has_feature(const struct ctu_fs *fs, uint64_t feature)
{
	return ((const struct ctu_super *)space_at(fs, 0))->incompat_features & feature;
}

void super_use_feature(struct ctu_fs *fs, uint64_t feature)
{
	struct ctu_super *super = space_at(fs, 0);

	if ((super->incompat_features & feature) && super->checksum == super_checksum(super))
		return;
	pm_store64(&super->incompat_features, super->incompat_features | feature);
	pm_drain(); /* The old checksum is accepted with the new bit, but not the reverse. */
	pm_store64(&super->checksum, super_checksum(super));
}

int super_load(struct ctu_fs *fs)
{
	const struct ctu_super *super = space_at(fs, 0);

	if (!super || memcmp(super->magic, CTU_MAGIC, sizeof(super->magic)) != 0)
		return fs_refuse(fs, -EUCLEAN, "the file system's superblock is missing");
	if (!super_checksum_holds(super))
		return fs_refuse(fs, -EUCLEAN, "the file system's superblock has a wrong checksum");
	if (super->incompat_features & ~CTU_FEATURES)
		return fs_refuse(fs, -EOPNOTSUPP, "it uses a feature that this version lacks");
	if (!super->slots || super->slots > CTU_MAX_SLOTS || !super->inodes || super->inodes % 64 ||
	    super->inodes > super_max_inodes(fs->pages) || super->mounted > 1)
		return fs_refuse(fs, -EUCLEAN,
				 "the file system's superblock has impossible values");

	super_take_layout(fs, super);
	if (space_seek(fs, 0, fs->inodes_at, false) != fs->inodes_at)
		return fs_refuse(fs, -EUCLEAN, "a page of the log or the inode bitmap is missing");
	return 0;
}
