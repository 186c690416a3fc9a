// SPDX-License-Identifier: MIT
/* mkfs: an empty address space, the fixed pages, the root, and last of all the superblock. */
#include "libctu/layout/super.h"
#include "libctu/partitions/inode.h"
#include "mount.h"

#define MIN_DEFAULT_SLOTS 4U
#define PAGES_PER_SLOT 4096U

static void mkfs_write_root(struct ctu_fs *fs)
{
	const uint64_t bitmap = 1ULL | 1ULL << CTU_ROOT_INO;
	int64_t now = fs_now(fs);
	const struct ctu_inode root = {
		.mode = S_IFDIR | 0755,
		.nlink = 2,
		.uid = fs->identity->uid,
		.gid = fs->identity->gid,
		.atime = now,
		.mtime = now,
		.ctime = now,
		.parent = CTU_ROOT_INO,
	};

	space_write(fs, fs->bitmap_at, &bitmap, sizeof(bitmap));
	space_write(fs, inode_address(fs, CTU_ROOT_INO), &root, sizeof(root));
}

static void mkfs_write_data_header(struct ctu_fs *fs)
{
	struct ctu_header_page page = {0};

	for (unsigned int level = fs->top_level; level > CTU_BITMAP_LEVEL; level--)
		page.children[partition_header_index(level)] = partition_new_header(level);
	space_write(fs, fs_data_at(fs), &page, sizeof(page));
}

static int mkfs_write(struct ctu_fs *fs, unsigned int slots)
{
	struct ctu_super super = {.inodes = super_max_inodes(fs->pages), .slots = slots};
	int err;

	if (!slots)
		super.slots =
			min64(max64(fs->pages / PAGES_PER_SLOT, MIN_DEFAULT_SLOTS), CTU_MAX_SLOTS);
	memcpy(super.magic, CTU_MAGIC, sizeof(super.magic));
	fs->env.random(fs->env.context, &super.hash_seed, sizeof(super.hash_seed));
	super.checksum = super_checksum(&super);
	super_take_layout(fs, &super);

	err = space_back(fs, 0, fs->inodes_at + CTK_PAGE, CTK_ZERO);
	if (!err)
		err = space_back(fs, fs_data_at(fs), fs_data_at(fs) + CTK_PAGE, CTK_ZERO);
	if (err)
		return err;

	mkfs_write_root(fs);
	mkfs_write_data_header(fs);
	pm_drain(); /* A valid superblock vouches for all the rest. */
	space_write(fs, 0, &super, sizeof(super));
	pm_drain();
	return 0;
}

int mkfs_check_options(const struct ctu_mkfs_options *options, struct ctu_error *error)
{
	if (!options || options->size < CTK_MIN_SIZE || options->size > CTK_MAX_SIZE)
		return mount_fail(error, -EINVAL, "the size must be from 1 MiB to 16 TiB");
	if (options->flags & ~CTU_MKFS_FORCE)
		return mount_fail(error, -EINVAL, "the options have an unknown flag");
	if (options->log_slots > CTU_MAX_SLOTS ||
	    options->log_slots * CTU_SLOT_SIZE > options->size / 2)
		return mount_fail(error, -EINVAL,
				  "there can be at most %u log slots, in at most half of the image",
				  CTU_MAX_SLOTS);
	return 0;
}

int ctu_mkfs_memory(void *image, const struct ctu_mkfs_options *options, struct ctu_error *error)
{
	struct ctu_mount_options mount = {0};
	uint8_t uuid[CTK_UUID_SIZE];
	struct ctu_fs *fs;
	void *shared;
	int err = mkfs_check_options(options, error);

	if (err)
		return err;
	if (!options->env)
		return mount_fail(error, -EINVAL, "the options name no environment");

	options->env->random(options->env->context, uuid, sizeof(uuid));
	ctk_format(image, options->size, uuid);

	mount.env = options->env;
	mount.identity = options->owner;
	err = mount_prepare(image, options->size, &mount, &fs, error);
	if (err)
		return err;
	shared = fs_alloc(fs, fs->shared_size);
	err = shared ? mount_attach(fs, shared, true) : -ENOMEM;
	if (!err)
		err = mkfs_write(fs, options->log_slots);
	ctu_abandon(fs);
	return err ? mount_refuse(error, err, "the file system does not fit") : 0;
}
