// SPDX-License-Identifier: MIT
#include "descriptor.h"
#include "file.h"

static void table_lock(struct ctu_fs *fs)
{
	fs->env.lock(fs->env.context, &fs->fd_lock);
}

static void table_unlock(struct ctu_fs *fs)
{
	fs->env.unlock(fs->env.context, &fs->fd_lock);
}

/* The table grows a chunk at a time and never moves, so it can be read without its lock. */
static int table_take(struct ctu_fs *fs)
{
	for (int fd = (int)fs->fd_hint; fd < CTU_OPEN_MAX; fd++) {
		struct descriptor *file = descriptor_at(fs, fd);

		if (!file) {
			file = fs_alloc(fs, FD_CHUNK * sizeof(*file));
			if (!file)
				return -ENOMEM;
			__atomic_store_n(&fs->fd_chunks[fd / FD_CHUNK], file, __ATOMIC_RELEASE);
		}
		if (!file->taken) {
			file->taken = true;
			fs->fd_hint = fd + 1;
			return fd;
		}
	}
	return -EMFILE;
}

int descriptor_reserve(struct ctu_fs *fs)
{
	int fd;

	table_lock(fs);
	fd = table_take(fs);
	table_unlock(fs);
	return fd;
}

void descriptor_unreserve(struct ctu_fs *fs, int fd)
{
	table_lock(fs);
	descriptor_at(fs, fd)->taken = false;
	fs->fd_hint = min64(fs->fd_hint, fd);
	table_unlock(fs);
}

void descriptor_install(struct ctu_fs *fs, int fd, const struct node *node, int flags)
{
	struct descriptor *file = descriptor_at(fs, fd);
	int access = flags & O_ACCMODE;

	file->readable = access == O_RDONLY || access == O_RDWR;
	file->writable = access == O_WRONLY || access == O_RDWR;
	file->appending = flags & O_APPEND;
	file->node = *node;
	file->offset = 0;
	fs->open_counts[node->ino]++;
	shared_store(&file->ino, node->ino);
}

/* Gives back what only an open file may hold: an inode with no name, or pages taken ahead. */
static int close_last(struct call *call, const struct node *node)
{
	uint64_t size = node->inode->size;

	if (!node->inode->nlink)
		return inode_destroy(call, node);
	if (file_backing_limit(size) > align_up(size, CTK_PAGE) &&
	    space_at(call->fs, node_address(node) + align_up(size, CTK_PAGE)))
		return file_trim(call, node);
	return 0;
}

int ctu_close(struct ctu_fs *fs, int fd)
{
	struct call call;
	struct descriptor *file = descriptor_lock(&call, fs, fd);
	int err = 0;

	if (!file)
		return -EBADF;

	shared_store(&file->ino, 0);
	if (!--fs->open_counts[file->node.ino])
		err = close_last(&call, &file->node);
	call_unlock(&call);
	descriptor_unreserve(fs, fd);
	return err;
}

int descriptor_close_all(struct ctu_fs *fs)
{
	int first_err = 0;

	for (int fd = 0; descriptor_at(fs, fd); fd++) {
		int err = descriptor_at(fs, fd)->ino ? ctu_close(fs, fd) : 0;

		first_err = first_err ? first_err : err;
	}
	return first_err;
}
