// SPDX-License-Identifier: MIT
#include "file_ref.h"
#include "file_lock.h"
#include "stores.h"

/* The word that leads to a reference, if it is listed. */
static uint32_t *file_ref_link(const struct ctu_fs *fs, const struct resource *resource)
{
	return resource->prev ? &resource_at(fs, resource->prev)->next
			      : &fs->uses[resource->ino].refs;
}

static void file_ref_list(struct ctu_fs *fs, uint32_t ref, enum resource_kind kind)
{
	struct resource *resource = resource_at(fs, ref);
	uint32_t *link = file_ref_link(fs, resource);

	ctk_assert(resource->kind == RESOURCE_BLANK);
	resource->next = shared_load32(link);
	resource_become(resource, kind);
	shared_store32(link, ref);
	if (resource->next)
		resource_at(fs, resource->next)->prev = ref;
}

void file_ref_open(struct ctu_fs *fs, uint32_t ref, uint32_t file, uint64_t ino, int flags)
{
	struct resource *resource = resource_at(fs, ref);
	struct resource *open = resource_at(fs, file);

	open->open.flags = flags;
	resource_become(open, RESOURCE_OPEN_FILE);
	resource->ino = ino;
	resource->file = file;
	file_ref_list(fs, ref, RESOURCE_DESCRIPTOR);
	shared_store32(&open->owner, RESOURCE_SHARED);
}

void file_ref_share(struct ctu_fs *fs, uint32_t ref, enum resource_kind kind, uint32_t other)
{
	struct resource *resource = resource_at(fs, ref);

	resource->ino = resource_at(fs, other)->ino;
	resource->file = resource_at(fs, other)->file;
	resource->prev = other;
	file_ref_list(fs, ref, kind);
}

static bool file_ref_is_on(const struct ctu_fs *fs, uint32_t ref, uint32_t file)
{
	return ref && resource_at(fs, ref)->file == file;
}

/* Gives back what only an open file may hold: an inode with no name, or pages taken ahead. */
static int file_ref_drop_last(struct call *call, const struct node *node)
{
	uint64_t size = node->inode->size;

	if (!node->inode->nlink)
		return inode_destroy(call, node);
	if (file_backing_limit(size) > align_up(size, CTK_PAGE) &&
	    space_at(call->fs, node_address(node) + align_up(size, CTK_PAGE)))
		return file_trim(call, node);
	return 0;
}

int file_ref_drop(struct call *call, uint32_t ref, const struct node *node)
{
	struct ctu_fs *fs = call->fs;
	struct resource *resource = resource_at(fs, ref);
	uint32_t file = resource->file;
	bool last = !file_ref_is_on(fs, resource->prev, file) &&
		    !file_ref_is_on(fs, resource->next, file);
	bool beyond = resource->kind == RESOURCE_MAPPING &&
		      resource->mapping.mapped_end > align_up(node->inode->size, CTK_PAGE);

	ctk_assert(resource->ino == node->ino && call_has_locked(call, node->ino));
	if (resource->kind == RESOURCE_MAPPING)
		stores_end(call, node, resource);
	if (shared_load32(&fs->uses[node->ino].locks))
		file_locks_drop(fs, resource, last);
	if (last)
		shared_store32(&resource_at(fs, file)->owner, shared_load32(&resource->owner));
	shared_store32(file_ref_link(fs, resource), resource->next);
	if (resource->next)
		resource_at(fs, resource->next)->prev = resource->prev;
	resource_free(fs, ref);
	if (last)
		resource_free(fs, file);

	if (beyond && (node->inode->nlink || inode_is_open(fs, node->ino)))
		return file_trim(call, node);
	return inode_is_open(fs, node->ino) ? 0 : file_ref_drop_last(call, node);
}

bool file_ref_is_listed(const struct ctu_fs *fs, uint32_t ref)
{
	return shared_load32(file_ref_link(fs, resource_at(fs, ref))) == ref;
}
