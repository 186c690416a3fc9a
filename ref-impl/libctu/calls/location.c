// SPDX-License-Identifier: MIT
#include <dirent.h>

#include "libctu/sharing/descriptor.h"
#include "location.h"

void location_opened(const struct ctu_fs *fs, uint32_t file, const struct lookup *at, int fd)
{
	const struct descriptor *other = descriptor_at(fs, fd);
	struct resource *resource = resource_at(fs, file);

	if (at->last == LAST_NAME) {
		resource->open.parent = at->parent.ino;
		resource->open.key = at->name.key;
	} else if (other && shared_load(&other->ino) == at->node.ino) {
		resource->open.parent = other->shared->open.parent;
		resource->open.key = other->shared->open.key;
	}
}

void location_moved(struct ctu_fs *fs, const struct lookup *from, const struct lookup *to)
{
	uint64_t ino = from->child.ino;

	if (to && from->child.type == DT_DIR)
		path_note_directory(fs, ino, to->name.key);
	for (uint32_t at = shared_load32(&fs->uses[ino].refs); at; at = resource_at(fs, at)->next) {
		struct resource *file = resource_at(fs, resource_at(fs, at)->file);

		if (file->open.parent == from->parent.ino && file->open.key == from->name.key) {
			file->open.parent = to ? to->parent.ino : 0;
			file->open.key = to ? to->name.key : 0;
		}
	}
	lock_expire_refs(inode_lock(fs, ino));
	/* Walks go through directories and links, and keep no ref to those they have passed. */
	if (from->child.type != DT_REG)
		routes_expire(fs);
}

/* A path that is put together from its end. */
struct trail {
	char *buf;
	size_t start;
};

/* The first entry for @ino among those from @key on, up to @last. */
static const struct ctu_entry *location_find(const struct ctu_fs *fs, const struct node *dir,
					     uint64_t ino, uint64_t key, uint64_t last)
{
	struct dir_cursor cursor = {.key = key};
	const struct ctu_entry *entry = dir_next(fs, dir, &cursor);

	while (entry && entry->key <= last && entry->ino != ino)
		entry = dir_next(fs, dir, &cursor);
	return entry && entry->key <= last ? entry : NULL;
}

/* Leaves the locked @node for the directory above it, and puts its name there before the trail. */
static int location_step(struct call *call, struct node *node, const struct resource *file,
			 struct trail *trail)
{
	struct ctu_fs *fs = call->fs;
	bool directory = node_is_dir(node);
	const struct inode_ref child = path_ref(fs, node->ino, DT_UNKNOWN);
	const struct inode_ref parent =
		path_ref(fs, directory ? node->inode->parent : file->open.parent, DT_DIR);
	uint64_t key = directory ? shared_load(&fs->uses[node->ino].key) : file->open.key;
	const struct ctu_entry *entry;
	int err;

	if (!node->inode->nlink || !parent.ino)
		return -ENOENT;
	call_unlock(call);
	err = path_lock_ref(call, &parent, node);
	if (err)
		return err;
	/* A death right after a rename leaves the key, or the parent, out of date. */
	if (shared_load(&fs->shared->untidy) &&
	    (!inode_in_use(fs, parent.ino) || !node_is_dir(node)))
		return -ENOENT;
	entry = location_find(fs, node, child.ino, key, key + (1U << CTU_KEY_TIE_BITS) - 1);
	if (!entry && path_ref(fs, child.ino, DT_UNKNOWN).epoch != child.epoch)
		return -ESTALE;
	if (!entry)
		entry = location_find(fs, node, child.ino, 0, UINT64_MAX);
	if (!entry)
		return -ENOENT;

	if (entry->len >= trail->start)
		return -ERANGE;
	trail->start -= entry->len;
	memcpy(trail->buf + trail->start, entry->name, entry->len);
	trail->buf[--trail->start] = '/';
	return 0;
}

/* Goes up one directory at a time. Any rename or removal of one meanwhile moves the routes. */
static ssize_t location_path(struct call *call, int fd, char *buf, size_t len, bool directory)
{
	const struct ctu_at itself = {.dir = fd, .path = ""};
	const struct descriptor *file = descriptor_at(call->fs, fd);
	struct trail trail = {buf, len - 1};
	struct node node;
	int err = path_lock_node(call, &itself, PATH_MAY_BE_EMPTY, &node);

	if (err)
		return err;
	if (file && shared_load(&file->ino) != node.ino)
		return -ESTALE; /* Another thread has closed it meanwhile. */
	if (directory && !node_is_dir(&node))
		return -ENOTDIR;
	if (len < sizeof("/"))
		return -ERANGE;
	while (file && !err && node.ino != CTU_ROOT_INO)
		err = location_step(call, &node, file->shared, &trail);
	if (err)
		return err;

	if (trail.start == len - 1)
		buf[--trail.start] = '/';
	buf[len - 1] = '\0';
	memmove(buf, buf + trail.start, len - trail.start);
	return (ssize_t)(len - 1 - trail.start);
}

ssize_t ctu_file_path(struct ctu_fs *fs, int fd, char *buf, size_t len)
{
	return PATH_RETRY(fs, location_path, fd, buf, len, false);
}

ssize_t ctu_directory_path(struct ctu_fs *fs, int fd, char *buf, size_t len)
{
	return PATH_RETRY(fs, location_path, fd, buf, len, true);
}
