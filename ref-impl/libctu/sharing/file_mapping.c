// SPDX-License-Identifier: MIT
#include "file_mapping.h"

int file_mapping_check(const struct descriptor *file, bool stores)
{
	if (!file->readable || (stores && !file->writable))
		return -EACCES;
	return S_ISREG(file->node.inode->mode) ? 0 : -ENODEV;
}

uint32_t file_mapping_create(struct ctu_fs *fs, uint32_t other, uint64_t start, uint64_t end)
{
	uint32_t ref = resource_take(fs, fs->client);

	if (!ref)
		return 0;
	if (!shared_load(&fs->shared->mapped))
		shared_store(&fs->shared->mapped, 1);
	resource_at(fs, ref)->mapping.start = start;
	resource_at(fs, ref)->mapping.end = end;
	file_ref_share(fs, ref, RESOURCE_MAPPING, other);
	return ref;
}

/* Pages for growth are a convenience, and must not take the last of the space. */
static bool file_mapping_back_ahead(struct call *call, const struct node *node, uint64_t start,
				    uint64_t end)
{
	struct ctu_fs *fs = call->fs;

	return start < end &&
	       (end <= file_mapped_end(fs, node->ino) ||
		(end - start) / CTK_PAGE < fs->backend->free_pages(fs) / 2) &&
	       !file_back(call, node, start, end);
}

void file_mapping_extend(struct call *call, const struct node *node, struct resource *mapping,
			 bool ahead)
{
	uint64_t within = align_up(node->inode->size, CTK_PAGE);
	uint64_t end = min64(min64(mapping->mapping.end, within + CTU_MAP_AHEAD),
			     fs_max_file_size(call->fs));

	if (!ahead ||
	    !file_mapping_back_ahead(call, node, max64(within, mapping->mapping.start), end))
		end = min64(mapping->mapping.end, within);
	if (end <= max64(mapping->mapping.start, mapping->mapping.mapped_end))
		return;
	if (end > node->inode->size) {
		file_zero_gap(call, node, end);
		pm_drain(); /* No zero may land after a store through the mapping. */
	}
	mapping->mapping.mapped_end = end;
}
