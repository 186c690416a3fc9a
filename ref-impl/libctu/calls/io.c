// SPDX-License-Identifier: MIT
/* The calls that read, write and resize files. */
#include <unistd.h>

#include "io.h"
#include "libctu/files/file.h"
#include "libctu/files/permission.h"
#include "libctu/sharing/client.h"
#include "libctu/sharing/descriptor.h"
#include "libctu/sharing/stores.h"
#include "path.h"
#include "quick.h"

/* A write may be given new pages that turn out to be bad as well. */
#define MOST_REWRITES 8U

inline ssize_t io_read_at(struct ctu_fs *fs, const struct descriptor *file, void *buf, size_t len,
			  uint64_t offset)
{
	uint64_t size = file->node.inode->size;
	int err = file->readable ? io_check_range(buf, len, offset) : -EBADF;

	if (err)
		return err;
	if (node_is_dir(&file->node))
		return -EISDIR;
	if (offset >= size)
		return 0;

	len = min64(min64(len, CTU_IO_MAX), size - offset);
	if (space_read(fs, node_address(&file->node) + offset, buf, len))
		return (ssize_t)len;
	len = bad_read(fs, node_address(&file->node) + offset, buf, len);
	return len ? (ssize_t)len : -EIO;
}

ssize_t io_read(struct ctu_fs *fs, int fd, void *buf, size_t len, off_t offset)
{
	struct call call;
	struct descriptor *file = descriptor_lock(&call, fs, fd);
	ssize_t done;

	if (!file)
		return -EBADF;
	done = io_read_at(fs, file, buf, len, descriptor_offset(file, offset));
	if (done > 0 && offset == OWN_OFFSET)
		file->shared->open.offset += done;
	call_unlock(&call);
	return done;
}

static ssize_t io_write_at(struct call *call, struct descriptor *file, const void *buf, size_t len,
			   off_t offset, int flags)
{
	uint64_t limit = shared_load(&call->fs->size_limit);
	uint64_t size = file->node.inode->size;
	uint64_t start = flags & RWF_APPEND ? size : descriptor_write_offset(file, offset, size);
	int err =
		file->writable ? io_check_range(buf, len, descriptor_offset(file, offset)) : -EBADF;

	if (err || !len)
		return err;
	if (start >= limit)
		return -EFBIG;

	len = min64(min64(len, CTU_IO_MAX), limit - start);
	err = file_write(call, &file->node, start, buf, len);
	for (unsigned int i = 0; err == -EIO && i < MOST_REWRITES; i++)
		err = file_rewrite(call, &file->node, start, buf, len);
	if (err)
		return err;
	if (offset == OWN_OFFSET)
		file->shared->open.offset = start + len;
	return (ssize_t)len;
}

ssize_t io_write_general(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset,
			 int flags)
{
	bool synchronous = flags & (RWF_DSYNC | RWF_SYNC);
	ssize_t done;
	int err;

	do {
		struct call call;
		struct descriptor *file = descriptor_lock(&call, fs, fd);

		if (!file)
			return -EBADF;
		synchronous = synchronous || (file->shared->open.flags & O_DSYNC);
		done = io_write_at(&call, file, buf, len, offset, flags);
		call_unlock(&call);
	} while (clients_made_room(fs, done));
	err = done > 0 ? fs_finish_write(fs, synchronous) : 0;
	return err ? err : done;
}

ssize_t io_write(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset)
{
	ssize_t done;

	if (quick_write(fs, fd, buf, len, offset))
		return (ssize_t)len;
	done = io_write_general(fs, fd, buf, len, offset, 0);
	fs_refresh_mappings(fs);
	return done;
}

static off_t io_seek_extent(const struct ctu_fs *fs, const struct node *node, off_t offset,
			    bool data)
{
	uint64_t start = node_address(node);
	uint64_t end = start + node->inode->size;
	uint64_t found;

	if (node_is_dir(node))
		return -EINVAL;
	if ((uint64_t)offset >= node->inode->size)
		return -ENXIO;
	found = space_seek(fs, start + offset, end, data);
	return data && found == end ? -ENXIO : (off_t)(found - start);
}

static off_t io_seek(const struct ctu_fs *fs, const struct descriptor *file, off_t offset,
		     int whence)
{
	bool directory = node_is_dir(&file->node);
	uint64_t target = offset;

	if (whence == SEEK_DATA || whence == SEEK_HOLE)
		return io_seek_extent(fs, &file->node, offset, whence == SEEK_DATA);
	if (whence == SEEK_CUR)
		target += file->shared->open.offset;
	else if (whence == SEEK_END && !directory)
		target += file->node.inode->size;
	else if (whence != SEEK_SET)
		return -EINVAL;
	return target > (directory ? INT64_MAX : fs_max_file_size(fs)) ? -EINVAL : (off_t)target;
}

off_t ctu_lseek(struct ctu_fs *fs, int fd, off_t offset, int whence)
{
	struct call call;
	struct descriptor *file = descriptor_lock(&call, fs, fd);

	if (!file)
		return -EBADF;
	offset = io_seek(fs, file, offset, whence);
	if (offset >= 0)
		file->shared->open.offset = offset;
	call_unlock(&call);
	return offset;
}

static int io_truncate(struct call *call, const struct node *node, uint64_t size)
{
	if (call->fs->read_only)
		return -EROFS;
	return file_exceeds_limit(call->fs, node, size) ? -EFBIG : file_truncate(call, node, size);
}

int ctu_ftruncate(struct ctu_fs *fs, int fd, off_t size)
{
	int err;

	if (size < 0)
		return -EINVAL;
	do {
		struct call call;
		const struct descriptor *file = descriptor_lock(&call, fs, fd);

		if (!file)
			return -EBADF;
		err = file->writable ? io_truncate(&call, &file->node, size) : -EINVAL;
		call_unlock(&call);
	} while (clients_made_room(fs, err));
	return err;
}

static int io_truncate_path(struct call *call, const struct ctu_at *at, uint64_t size)
{
	struct node node;
	int err = path_lock_node(call, at, PATH_ALWAYS, &node);

	if (!err)
		err = node_is_dir(&node) ? -EISDIR
					 : permission_check(call->who, node.inode, MAY_WRITE);
	return err ? err : io_truncate(call, &node, size);
}

int ctu_truncateat(struct ctu_fs *fs, const struct ctu_at *at, off_t size)
{
	if (size < 0)
		return -EINVAL;
	return PATH_RETRY(fs, io_truncate_path, at, size);
}

int ctu_sync(struct ctu_fs *fs)
{
	stores_flush_all(fs);
	return fs_sync(fs);
}

int ctu_fsync(struct ctu_fs *fs, int fd)
{
	struct call call;
	const struct descriptor *file = descriptor_lock(&call, fs, fd);

	if (!file)
		return -EBADF;
	stores_flush(fs, &file->node, 0, UINT64_MAX);
	call_unlock(&call);
	return fs_sync(fs);
}

void ctu_set_size_limit(struct ctu_fs *fs, uint64_t bytes)
{
	shared_store(&fs->size_limit, min64(bytes, fs_max_file_size(fs)));
}

uint64_t ctu_max_file_size(const struct ctu_fs *fs)
{
	return fs_max_file_size(fs);
}
