// SPDX-License-Identifier: MIT
/* The calls that read directories. */
#include <dirent.h>

#include "libctu/files/dir.h"
#include "libctu/sharing/descriptor.h"

/* A directory's offset is 0 before ".", 1 before "..", and otherwise a key plus this. */
#define FIRST_COOKIE 2U

static struct dir_cursor listing_cursor(const struct descriptor *file)
{
	return (struct dir_cursor){.key = max64(file->shared->open.offset, FIRST_COOKIE) -
					  FIRST_COOKIE};
}

static int listing_next(const struct ctu_fs *fs, const struct descriptor *file,
			struct dir_cursor *cursor, struct ctu_dirent *out)
{
	const struct node *dir = &file->node;
	const struct ctu_entry *entry;

	if (!node_is_dir(dir))
		return -ENOTDIR;
	if (!dir->inode->nlink)
		return 0;

	if (file->shared->open.offset < FIRST_COOKIE) {
		out->ino = file->shared->open.offset ? dir->inode->parent : dir->ino;
		out->next = (off_t)file->shared->open.offset + 1;
		out->type = DT_DIR;
		memcpy(out->name, "..", out->next);
		out->name[out->next] = '\0';
		return 1;
	}

	entry = dir_next(fs, dir, cursor);
	if (!entry)
		return dir_has_lost_names(fs, dir) ? -EIO : 0;
	out->ino = entry->ino;
	out->next = (off_t)(FIRST_COOKIE + entry->key + 1);
	out->type = entry->type;
	memcpy(out->name, entry->name, entry->len);
	out->name[entry->len] = '\0';
	return 1;
}

int ctu_readdir(struct ctu_fs *fs, int fd, struct ctu_dirent *out)
{
	struct call call;
	struct descriptor *file = descriptor_lock(&call, fs, fd);
	struct dir_cursor cursor;
	int found;

	if (!file)
		return -EBADF;
	cursor = listing_cursor(file);
	found = listing_next(fs, file, &cursor, out);
	if (found > 0)
		file->shared->open.offset = out->next;
	call_unlock(&call);
	return found;
}

/* Returns the size of the record, or 0 if there is no room for it. */
static size_t listing_put(char *buf, size_t room, const struct ctu_dirent *entry)
{
	const size_t name_at = offsetof(struct dirent64, d_name);
	size_t len = strlen(entry->name);
	size_t size = align_up(name_at + len + 1, sizeof(uint64_t));
	struct dirent64 head;

	if (size > room)
		return 0;
	head.d_ino = entry->ino;
	head.d_off = entry->next;
	head.d_reclen = size;
	head.d_type = entry->type;
	memset(buf + size - sizeof(uint64_t), 0, sizeof(uint64_t));
	memcpy(buf, &head, name_at);
	memcpy(buf + name_at, entry->name, len);
	return size;
}

ssize_t ctu_getdents(struct ctu_fs *fs, int fd, void *buf, size_t len)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);
	struct dir_cursor cursor;
	struct ctu_dirent entry;
	size_t done = 0;
	int found;

	if (!file)
		return -EBADF;
	cursor = listing_cursor(file);
	while ((found = listing_next(fs, file, &cursor, &entry)) > 0) {
		size_t size = buf ? listing_put((char *)buf + done, len - done, &entry) : 0;

		if (!size) {
			found = buf ? -EINVAL : -EFAULT;
			break;
		}
		done += size;
		file->shared->open.offset = entry.next;
	}
	if (!found && !file->node.inode->nlink)
		found = -ENOENT;
	call_unlock(&call);
	return done ? (ssize_t)done : found;
}
