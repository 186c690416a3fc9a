// SPDX-License-Identifier: MIT
#include "fresh.h"
#include "ctk/hash.h"
#include "ctk/internal.h"
#include "libctu/layout/space.h"
#include "libctu/layout/super.h"
#include "sparse.h"

/* Metadata has the root's first entry, and the data partition starts at the next one in use. */
void fresh_ctk_super(uint8_t *image, uint64_t size)
{
	const uint64_t *root = (const uint64_t *)(image + CTK_ROOT_AT);
	struct ctk_super *super = (struct ctk_super *)image;
	unsigned int level = CTK_MIN_TOP_LEVEL;

	while (level < CTK_MAX_TOP_LEVEL && !root[ppt_index(ctk_level_size(level), PPT_PGD)])
		level++;
	*super = (struct ctk_super){.version = CTK_VERSION,
				    .top_level = level,
				    .pages = min64(size, CTK_MAX_SIZE) / CTK_PAGE};
	memcpy(super->magic, CTK_MAGIC, sizeof(super->magic));
	super->checksum = ctk_hash(super, offsetof(struct ctk_super, checksum), 0);
}

int fresh_table(const struct ctk *ctk, uint64_t offset, uint64_t addr, unsigned int level,
		void (*fetch)(void *context, uint64_t offset), void *context)
{
	struct ctu_mkfs_options options = {.size = ctk->pages * CTK_PAGE, .env = ctu_env_host()};
	struct ctk fresh;
	uint8_t *memory;

	if (addr >= CTU_STAGING_AT && addr != ctk->virtual_size / 2)
		return 0;
	memory = sparse_alloc(options.size);
	if (!memory)
		return -ENOMEM;

	/* The default number of slots, and then each other one, until ctU's superblock agrees. */
	for (; !ctu_mkfs_memory(memory, &options, NULL) && !ctk_open(&fresh, memory, options.size);
	     options.log_slots++) {
		const struct ctu_super *made = ctk_resolve(&fresh, 0, &(uint64_t){1});
		uint64_t super_at = (const uint8_t *)made - memory;
		const struct ctu_super *found = (const struct ctu_super *)(ctk->image + super_at);

		fetch(context, super_at);
		if (memcmp(found->magic, CTU_MAGIC, sizeof(found->magic)) != 0 ||
		    found->slots != made->slots || found->inodes != made->inodes)
			continue;
		if (fresh.top_level == ctk->top_level &&
		    ppt_walk(&fresh, addr, &level) == ppt_table(&fresh, offset))
			memcpy(ctk->image + offset, memory + offset, CTK_PAGE);
		break;
	}
	sparse_free(memory, options.size);
	return 0;
}

/* The bitmap follows the last slot. Its first two bits are set, and a slot starts with 0 or 1. */
bool fresh_ctu_super(const struct ctu_fs *fs, struct ctu_super *super)
{
	*super = (struct ctu_super){.incompat_features = CTU_FEATURES,
				    .inodes = super_max_inodes(fs->pages)};
	memcpy(super->magic, CTU_MAGIC, sizeof(super->magic));
	for (super->slots = 1; super->slots <= CTU_MAX_SLOTS; super->slots++) {
		const uint64_t *word = space_at(fs, slot_address(super->slots));

		if (word && (*word & 3) == 3) {
			super->checksum = super_checksum(super);
			return true;
		}
	}
	return false;
}
