// SPDX-License-Identifier: MIT
#include "mapped.h"

struct resource *file_next_mapping(const struct ctu_fs *fs, uint64_t ino,
				   const struct resource *resource)
{
	uint32_t at;

	if (!shared_load(&fs->shared->mapped))
		return NULL;
	at = resource ? resource->next : shared_load32(&fs->uses[ino].refs);
	while (at && resource_at(fs, at)->kind != RESOURCE_MAPPING)
		at = resource_at(fs, at)->next;
	return at ? resource_at(fs, at) : NULL;
}

uint64_t file_mapped_end(const struct ctu_fs *fs, uint64_t ino)
{
	uint64_t end = 0;

	for_each_mapping(resource, fs, ino)
		end = max64(end, resource->mapping.mapped_end);
	return end;
}

int file_revoke_holes(struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end)
{
	uint64_t file = node_address(node);

	for_each_mapping(resource, fs, node->ino) {
		uint64_t from = file + max64(start, resource->mapping.start);
		uint64_t to = file + min64(end, resource->mapping.mapped_end);
		int err;

		if (!resource->mapping.shows_holes || space_seek(fs, from, to, false) == to)
			continue;
		err = fs->hooks->revoke_holes(fs, shared_load32(&resource->owner));
		if (err)
			return err;
		resource->mapping.shows_holes = false;
		shared_store32(&fs->clients[shared_load32(&resource->owner)].behind, true);
	}
	return 0;
}

void file_announce_cut(struct ctu_fs *fs, const struct node *node)
{
	for_each_mapping(resource, fs, node->ino) {
		if (resource->mapping.mapped_end > align_up(node->inode->size, CTK_PAGE))
			shared_store32(&fs->clients[shared_load32(&resource->owner)].behind, true);
	}
}
