// SPDX-License-Identifier: MIT
#include "pin.h"
#include "descriptor.h"
#include "holder.h"

int pin_check(const struct descriptor *file, bool stores)
{
	if (!file->readable || (stores && !file->writable))
		return -EACCES;
	return S_ISREG(file->node.inode->mode) ? 0 : -ENODEV;
}

uint32_t pin_create(struct ctu_fs *fs, uint32_t other, uint64_t start, uint64_t end)
{
	uint32_t hold = item_take(fs, fs->holder);

	if (!hold)
		return 0;
	if (!shared_load(&fs->shared->mapped))
		shared_store(&fs->shared->mapped, 1);
	item_at(fs, hold)->mapping.start = start;
	item_at(fs, hold)->mapping.end = end;
	hold_share(fs, hold, ITEM_MAPPING, other);
	return hold;
}

/* Pages for growth are a convenience, and must not take the last of the space. */
static bool pin_back_ahead(struct call *call, const struct node *node, uint64_t start, uint64_t end)
{
	struct ctu_fs *fs = call->fs;

	return start < end &&
	       (end <= hold_pinned(fs, node->ino) ||
		(end - start) / CTK_PAGE < fs->backend->free_pages(fs) / 2) &&
	       !file_back(call, node, start, end);
}

void pin_extend(struct call *call, const struct node *node, struct item *mapping, bool ahead)
{
	uint64_t within = align_up(node->inode->size, CTK_PAGE);
	uint64_t end = min64(min64(mapping->mapping.end, within + CTU_MAP_AHEAD),
			     fs_max_file_size(call->fs));

	if (!ahead || !pin_back_ahead(call, node, max64(within, mapping->mapping.start), end))
		end = min64(mapping->mapping.end, within);
	if (end <= max64(mapping->mapping.start, mapping->mapping.pinned))
		return;
	if (end > node->inode->size) {
		file_zero_gap(call, node, end);
		pm_drain(); /* No zero may land after a store through the mapping. */
	}
	mapping->mapping.pinned = end;
}

int pin_revoke_holes(struct ctu_fs *fs, const struct node *node, uint64_t start, uint64_t end)
{
	uint64_t file = node_address(node);

	for (struct item *item = NULL; (item = hold_next_mapping(fs, node->ino, item));) {
		uint64_t from = file + max64(start, item->mapping.start);
		uint64_t to = file + min64(end, item->mapping.pinned);
		int err;

		if (!item->mapping.shows_holes || space_seek(fs, from, to, false) == to)
			continue;
		err = fs->hooks->revoke_holes(fs, item_load(&item->owner));
		if (err)
			return err;
		item->mapping.shows_holes = false;
		item_store(&fs->holders[item_load(&item->owner)].behind, true);
	}
	return 0;
}

void pin_announce_cut(struct ctu_fs *fs, const struct node *node)
{
	for (struct item *item = NULL; (item = hold_next_mapping(fs, node->ino, item));) {
		if (item->mapping.pinned > align_up(node->inode->size, CTK_PAGE))
			item_store(&fs->holders[item_load(&item->owner)].behind, true);
	}
}

static int pin_descriptor(struct call *call, const struct descriptor *file, uint64_t end)
{
	int err = end ? pin_check(file, false) : -EINVAL;
	uint32_t hold = err ? 0 : pin_create(call->fs, file->hold, 0, end);

	if (!hold)
		return err ? err : -ENOMEM;
	pin_extend(call, &file->node, item_at(call->fs, hold), true);
	return 0;
}

int pin_as_if_mapped(struct ctu_fs *fs, int fd, uint64_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	int err = file ? pin_descriptor(&call, file, align_up(len, CTK_PAGE)) : -EBADF;

	call_unlock(&call);
	return err;
}
