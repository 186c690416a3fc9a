/* SPDX-License-Identifier: MIT */
/* A mount's list of its mappings. */
#ifndef CTU_HOST_MAPPING_H
#define CTU_HOST_MAPPING_H

#include <sys/mman.h>

#include "plan.h"

#define ACCESS_BITS (PROT_READ | PROT_WRITE | PROT_EXEC)

static inline void mappings_lock(struct ctu_fs *fs)
{
	fs->env.lock(fs->env.context, &((struct image *)fs->file)->mappings_lock);
}

static inline void mappings_unlock(struct ctu_fs *fs)
{
	fs->env.unlock(fs->env.context, &((struct image *)fs->file)->mappings_lock);
}

static inline uint32_t *mappings_head(const struct ctu_fs *fs)
{
	return &((struct image *)fs->file)->mappings;
}

static inline void mappings_add(struct ctu_fs *fs, uint32_t hold)
{
	item_at(fs, hold)->mapping.sibling = *mappings_head(fs);
	item_store(mappings_head(fs), hold);
}

static inline uint64_t mapping_limit(const struct item *item)
{
	return item->mapping.address + (item->mapping.end - item->mapping.start);
}

static inline bool mapping_meets(const struct item *item, uint64_t address, uint64_t limit)
{
	return address < mapping_limit(item) && item->mapping.address < limit;
}

static inline struct node mapping_lock(struct call *call, struct ctu_fs *fs,
				       const struct item *item)
{
	call_begin(call, fs);
	call_lock(call, inode_lock(fs, item->ino));
	return node_of(fs, item->ino);
}

/* The first mapping that meets the range, or 0. */
static inline uint32_t mappings_find(const struct ctu_fs *fs, const void *addr, size_t len)
{
	uint32_t at = *mappings_head(fs);

	while (at && !mapping_meets(item_at(fs, at), (uintptr_t)addr, (uintptr_t)addr + len))
		at = item_at(fs, at)->mapping.sibling;
	return at;
}

/* A new hold of @owner for the part [address, limit) of the mapping @hold; or 0. */
uint32_t mapping_part(struct ctu_fs *fs, uint32_t owner, uint32_t hold, uint64_t address,
		      uint64_t limit);

int mappings_unmap(struct ctu_fs *fs, void *addr, size_t len);

#endif
