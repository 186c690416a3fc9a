/* SPDX-License-Identifier: MIT */
/* The steps of io.c and allocate.c on which read_write.c and madvise build. */
#pragma once

#include "libctu/sharing/descriptor.h"

static inline int io_check_range(const void *buf, size_t len, uint64_t offset)
{
	if (len > INT64_MAX - offset)
		return -EINVAL;
	return len && !buf ? -EFAULT : 0;
}

static inline bool io_is_near_mapping(const struct ctu_fs *fs, const void *buf, size_t len)
{
	return __builtin_expect((uintptr_t)buf < shared_load(&fs->mapped_high), 0) &&
	       (uintptr_t)buf + len > shared_load(&fs->mapped_low);
}

/* A buffer in a mapped file must not be touched under a lock: mending a fault there takes locks. */
static inline bool io_may_fault(struct ctu_fs *fs, const void *buf, size_t len)
{
	return io_is_near_mapping(fs, buf, len) && fs->hooks->is_mapped(fs, buf, len);
}

/* These take no buffer that may fault. The first needs the file locked. */
ssize_t io_read_at(struct ctu_fs *fs, const struct descriptor *file, void *buf, size_t len,
		   uint64_t offset);
ssize_t io_read(struct ctu_fs *fs, int fd, void *buf, size_t len, off_t offset);
ssize_t io_write(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset);
/* The long way, with RWF_ @flags, even under the mappings' lock. fs_refresh_mappings() follows. */
ssize_t io_write_general(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset,
			 int flags);

/* Punches a hole. The caller holds the inode's lock, and the mappings' if the mount has any. */
int file_punch(struct call *call, const struct node *node, uint64_t offset, uint64_t end);
