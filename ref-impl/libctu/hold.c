// SPDX-License-Identifier: MIT
#include "hold.h"
#include "file.h"
#include "file_lock.h"
#include "stores.h"

/* The word that leads to a hold, if it is listed. */
static uint32_t *hold_link(const struct ctu_fs *fs, const struct item *item)
{
	return item->prev ? &item_at(fs, item->prev)->next : &fs->uses[item->ino].holds;
}

static void hold_list(struct ctu_fs *fs, uint32_t hold, enum item_kind kind)
{
	struct item *item = item_at(fs, hold);
	uint32_t *link = hold_link(fs, item);

	item->next = item_load(link);
	item_become(item, kind);
	item_store(link, hold);
	if (item->next)
		item_at(fs, item->next)->prev = hold;
}

void hold_open(struct ctu_fs *fs, uint32_t hold, uint32_t file, uint64_t ino, int flags)
{
	struct item *item = item_at(fs, hold);
	struct item *open = item_at(fs, file);

	open->open.flags = flags;
	item_become(open, ITEM_OPEN_FILE);
	item->ino = ino;
	item->file = file;
	hold_list(fs, hold, ITEM_DESCRIPTOR);
	item_store(&open->owner, ITEM_SHARED);
}

void hold_share(struct ctu_fs *fs, uint32_t hold, enum item_kind kind, uint32_t other)
{
	struct item *item = item_at(fs, hold);

	item->ino = item_at(fs, other)->ino;
	item->file = item_at(fs, other)->file;
	item->prev = other;
	hold_list(fs, hold, kind);
}

static bool hold_is_on(const struct ctu_fs *fs, uint32_t hold, uint32_t file)
{
	return hold && item_at(fs, hold)->file == file;
}

/* Gives back what only an open file may hold: an inode with no name, or pages taken ahead. */
static int hold_drop_last(struct call *call, const struct node *node)
{
	uint64_t size = node->inode->size;

	if (!node->inode->nlink)
		return inode_destroy(call, node);
	if (file_backing_limit(size) > align_up(size, CTK_PAGE) &&
	    space_at(call->fs, node_address(node) + align_up(size, CTK_PAGE)))
		return file_trim(call, node);
	return 0;
}

int hold_drop(struct call *call, uint32_t hold, const struct node *node)
{
	struct ctu_fs *fs = call->fs;
	struct item *item = item_at(fs, hold);
	uint32_t file = item->file;
	bool last = !hold_is_on(fs, item->prev, file) && !hold_is_on(fs, item->next, file);
	bool beyond = item->kind == ITEM_MAPPING &&
		      item->mapping.pinned > align_up(node->inode->size, CTK_PAGE);

	if (item->kind == ITEM_MAPPING)
		stores_end(call, node, item);
	if (item_load(&fs->uses[node->ino].locks))
		file_locks_drop(fs, item, last);
	if (last)
		item_store(&item_at(fs, file)->owner, item_load(&item->owner));
	item_store(hold_link(fs, item), item->next);
	if (item->next)
		item_at(fs, item->next)->prev = item->prev;
	item_free(fs, hold);
	if (last)
		item_free(fs, file);

	if (beyond && (node->inode->nlink || inode_is_held(fs, node->ino)))
		return file_trim(call, node);
	return inode_is_held(fs, node->ino) ? 0 : hold_drop_last(call, node);
}

struct item *hold_next_mapping(const struct ctu_fs *fs, uint64_t ino, const struct item *item)
{
	uint32_t at;

	if (!shared_load(&fs->shared->mapped))
		return NULL;
	at = item ? item->next : item_load(&fs->uses[ino].holds);
	while (at && item_at(fs, at)->kind != ITEM_MAPPING)
		at = item_at(fs, at)->next;
	return at ? item_at(fs, at) : NULL;
}

uint64_t hold_pinned(const struct ctu_fs *fs, uint64_t ino)
{
	uint64_t end = 0;

	for (const struct item *item = NULL; (item = hold_next_mapping(fs, ino, item));)
		end = max64(end, item->mapping.pinned);
	return end;
}

bool hold_is_listed(const struct ctu_fs *fs, uint32_t hold)
{
	return item_load(hold_link(fs, item_at(fs, hold))) == hold;
}

void hold_mend_list(struct ctu_fs *fs, uint64_t ino)
{
	uint32_t prev = 0;

	for (uint32_t at = item_load(&fs->uses[ino].holds); at; at = item_at(fs, at)->next) {
		item_at(fs, at)->prev = prev;
		prev = at;
	}
}
