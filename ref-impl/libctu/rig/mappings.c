// SPDX-License-Identifier: MIT
/* Mappings with no addresses. Each call takes the steps that host/ takes on the file. */
#include "mappings.h"
#include "libctu/sharing/file_mapping.h"
#include "libctu/sharing/stores.h"
#include "rig.h"

static bool rig_owns(const struct ctu_fs *fs, const struct resource *mapping)
{
	return shared_load32(&mapping->owner) == fs->client;
}

/* This mount's mapping of the pages of [start, end), which is made if there is none; or NULL. */
static struct resource *rig_mapping(struct call *call, const struct descriptor *file,
				    uint64_t start, uint64_t end)
{
	struct ctu_fs *fs = call->fs;
	uint32_t ref;

	for_each_mapping(each, fs, file->node.ino) {
		if (rig_owns(fs, each) && each->mapping.start <= start && end <= each->mapping.end)
			return each;
	}
	ref = file_mapping_create(fs, file->ref, align_down(start, CTK_PAGE),
				  align_up(end, CTK_PAGE));
	return ref ? resource_at(fs, ref) : NULL;
}

int rig_map(struct ctu_fs *fs, int fd, uint64_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	struct resource *mapping;
	int err;

	if (!file)
		return -EBADF;
	err = len ? file_mapping_check(file, false) : -EINVAL;
	mapping = err ? NULL : rig_mapping(&call, file, 0, len);
	if (mapping) {
		file_mapping_extend(&call, &file->node, mapping, true);
		mapping->mapping.shows_holes = true;
	}
	call_unlock(&call);
	return err || mapping ? err : -ENOMEM;
}

/* The faults that the stores would raise, and then the stores. */
static int rig_store_locked(struct call *call, const struct descriptor *file, const uint8_t *from,
			    uint64_t offset, uint64_t end)
{
	const struct node *node = &file->node;
	struct resource *mapping;
	int err = file_back(call, node, offset, end);

	if (err)
		return err;
	mapping = rig_mapping(call, file, offset, end);
	if (!mapping)
		return -ENOMEM;
	file_mapping_extend(call, node, mapping, false);
	err = mapping->mapping.storing ? 0 : stores_begin(call, node, mapping);

	for (uint64_t at = offset, len; !err && at < end; at += len) {
		len = min64(end, align_up(at + 1, CTK_PAGE)) - at;
		memcpy(space_at(call->fs, node_address(node) + at), from + (at - offset), len);
	}
	return err;
}

ssize_t rig_store(struct ctu_fs *fs, int fd, const void *buf, size_t len, uint64_t offset)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	uint64_t end;
	int err;

	if (!file)
		return -EBADF;
	end = max64(min64(offset + len, file->node.inode->size), offset);
	err = len ? file_mapping_check(file, true) : -EINVAL;
	if (!err && offset < end)
		err = rig_store_locked(&call, file, buf, offset, end);
	call_unlock(&call);
	return err ? err : (ssize_t)(end - offset);
}

int rig_msync(struct ctu_fs *fs, int fd, uint64_t offset, uint64_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	struct resource *mapping;
	int err;

	if (!file)
		return -EBADF;
	err = len ? file_mapping_check(file, false) : -EINVAL;
	mapping = err ? NULL : rig_mapping(&call, file, offset, offset + len);
	if (mapping)
		err = stores_sync(&call, &file->node, mapping, align_down(offset, CTK_PAGE),
				  align_up(offset + len, CTK_PAGE));
	call_unlock(&call);
	if (err)
		return err;
	return mapping ? fs_sync(fs) : -ENOMEM;
}

/* Of the inode @ino, or of every one if that is 0. */
static int rig_drop_mappings(struct ctu_fs *fs, uint64_t ino)
{
	int err = 0;

	for (uint32_t ref = resource_next_of(fs, fs->client, 0); ref && !err;
	     ref = resource_next_of(fs, fs->client, ref)) {
		const struct resource *each = resource_at(fs, ref);
		struct call call;
		struct node node;

		if (each->kind != RESOURCE_MAPPING || (ino && each->ino != ino))
			continue;
		call_begin(&call, fs);
		call_lock(&call, inode_lock(fs, each->ino));
		node = node_of(fs, each->ino);
		/* Another thread may have ended it meanwhile. */
		if (each->kind == RESOURCE_MAPPING && call_has_locked(&call, each->ino))
			err = file_ref_drop(&call, ref, &node);
		call_unlock(&call);
	}
	return err;
}

int rig_unmap(struct ctu_fs *fs, int fd)
{
	const struct descriptor *file = descriptor_at(fs, fd);

	return file && file->ino ? rig_drop_mappings(fs, file->ino) : -EBADF;
}

void rig_unmap_all(struct ctu_fs *fs)
{
	rig_drop_mappings(fs, 0);
}

/* Those that we store through give their pages up. Any other stands for another process's. */
uint64_t rig_vacate(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end)
{
	uint64_t kept = 0;

	(void)start;
	(void)end;
	for_each_mapping(each, fs, ino) {
		if (!rig_owns(fs, each) || !each->mapping.storing)
			kept = max64(kept, each->mapping.mapped_end);
	}
	return kept;
}

/*
 * With mapped_buffers, a buffer's length says which case it stands for. One byte lies beside the
 * mappings. Whole pages can be kept from faulting. Any other must be copied.
 */

int rig_is_mapped(struct ctu_fs *fs, const void *addr, size_t len)
{
	(void)fs;
	(void)addr;
	return len > 1;
}

bool rig_lock_if_solid(struct ctu_fs *fs, const void *addr, size_t len, bool store)
{
	(void)addr;
	(void)store;
	if (len % CTK_PAGE)
		return false;
	fs_lock(fs, &fs->mappings_lock);
	return true;
}

int rig_copy(struct ctu_fs *fs, char *addr, char *other, size_t len, bool store)
{
	(void)fs;
	memcpy(store ? addr : other, store ? other : addr, len);
	return 0;
}

void rig_refresh(struct ctu_fs *fs)
{
	(void)fs;
}
