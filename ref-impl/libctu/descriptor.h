/* SPDX-License-Identifier: MIT */
/* A mount's table of open files. */
#ifndef CTU_DESCRIPTOR_H
#define CTU_DESCRIPTOR_H

#include "inode.h"

struct descriptor {
	uint64_t ino; /* 0 unless open. The one field that is read without a lock */
	bool taken;   /* under the table's lock */
	/* The rest is under the inode's lock. */
	bool readable, writable, appending;
	struct node node;
	uint64_t offset;
};

/* The lowest free descriptor, not yet open; or -EMFILE or -ENOMEM. */
int descriptor_reserve(struct ctu_fs *fs);
void descriptor_unreserve(struct ctu_fs *fs, int fd);

/* Opens a reserved descriptor on an inode that no other call can free meanwhile. */
void descriptor_install(struct ctu_fs *fs, int fd, const struct node *node, int flags);

static inline struct descriptor *descriptor_at(const struct ctu_fs *fs, int fd)
{
	struct descriptor *chunk;

	if (fd < 0 || fd >= CTU_OPEN_MAX)
		return NULL;
	chunk = __atomic_load_n(&fs->fd_chunks[fd / FD_CHUNK], __ATOMIC_ACQUIRE);
	return chunk ? &chunk[fd % FD_CHUNK] : NULL;
}

/* Begins a call on an open descriptor, with its inode locked. NULL, and no lock, if it is not. */
static inline struct descriptor *descriptor_lock(struct call *call, struct ctu_fs *fs, int fd)
{
	struct descriptor *file = descriptor_at(fs, fd);

	call_begin(call, fs);
	while (file) {
		uint64_t ino = shared_load(&file->ino);

		if (!ino)
			break;
		call_lock(call, inode_lock(fs, ino));
		if (shared_load(&file->ino) == ino)
			return file;
		call_unlock(call); /* Another thread closed it meanwhile. */
	}
	return NULL;
}

int descriptor_close_all(struct ctu_fs *fs);

#endif
