// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The superblock: making an image, and telling a good one from a foreign, cut or damaged one. */
#include "hash.h"
#include "internal.h"

/* The lowest level that may be the top one: it is at least twice the capacity. */
static unsigned int super_lowest_top_level(uint64_t pages)
{
	unsigned int level = CTK_MIN_TOP_LEVEL;

	while (ctk_level_size(level) < 2 * pages * CTK_PAGE)
		level++;
	return level;
}

static uint64_t super_checksum(const struct ctk_super *super)
{
	return ctk_hash(super, offsetof(struct ctk_super, checksum), 0);
}

int ctk_format(void *image, uint64_t size, const uint8_t uuid[CTK_UUID_SIZE])
{
	struct ctk_super super = {.version = CTK_VERSION, .pages = size / CTK_PAGE};

	if (size < CTK_MIN_SIZE || size > CTK_MAX_SIZE)
		return -EINVAL;

	/* Sparse files take addresses and no pages, so even a small image gets all there are. */
	super.top_level = CTK_MAX_TOP_LEVEL;
	memcpy(super.magic, CTK_MAGIC, sizeof(super.magic));
	memcpy(super.uuid, uuid, sizeof(super.uuid));
	super.checksum = super_checksum(&super);

	pm_store64(image, 0);
	pm_drain(); /* An older file system must lose its magic number before any other part. */
	pm_zero(image, CTK_FIXED_PAGES * CTK_PAGE);
	pm_drain(); /* A valid superblock vouches for an idle log and an empty root table. */
	pm_copy(image, &super, sizeof(super));
	pm_drain();
	return 0;
}

int ctk_open(struct ctk *ctk, void *image, uint64_t size)
{
	struct ctk_super super = {0};

	pm_get(&super, image, min64(size, sizeof(super)));
	if (memcmp(super.magic, CTK_MAGIC, sizeof(super.magic)) != 0)
		return ctk_refuse(ctk, -EMEDIUMTYPE, "it does not start with ctFS's magic number");
	if (size < sizeof(super))
		return ctk_refuse(ctk, -EUCLEAN, "it is cut short, inside the superblock");

	if (super.checksum != super_checksum(&super))
		return ctk_refuse(ctk, -EUCLEAN, "the superblock's checksum is wrong");
	if (super.version != CTK_VERSION)
		return ctk_refuse(ctk, -EOPNOTSUPP, "its format version is not 1");
	if (super.incompat_features)
		return ctk_refuse(ctk, -EOPNOTSUPP, "it uses a feature that this version lacks");
	if (super.pages < CTK_MIN_SIZE / CTK_PAGE || super.pages > CTK_MAX_SIZE / CTK_PAGE ||
	    super.top_level < super_lowest_top_level(super.pages) ||
	    super.top_level > CTK_MAX_TOP_LEVEL)
		return ctk_refuse(ctk, -EUCLEAN, "the superblock gives an impossible size");
	if (size / CTK_PAGE < super.pages)
		return ctk_refuse(ctk, -EUCLEAN, "it is cut short of the size in its superblock");

	*ctk = (struct ctk){
		.image = image,
		.pages = super.pages,
		.virtual_size = 2 * ctk_level_size(super.top_level),
		.top_level = super.top_level,
	};
	return 0;
}

size_t ctk_state_size(const struct ctk *ctk)
{
	return sizeof(struct ctk_state) + ctk_pool_size(ctk->pages);
}
