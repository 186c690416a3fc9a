/* SPDX-License-Identifier: MIT */
/*
 * Descriptors, as on Linux: each mount has its own table of them, and each leads to an open file,
 * with the offset and the flags. That lies in shared memory, as dup and fork share it.
 */
#pragma once

#include "file_ref.h"

/*
 * Where the next append goes. Making the size durable takes the inode's line out of the cache, and
 * with this an append need not read it. It holds while the note on the inode's lock says so.
 */
struct file_tail {
	uint64_t size;
	int64_t stamp; /* both times of the inode */
	uint8_t *memory;
	uint64_t room; /* the bytes at @memory */
};

struct descriptor {
	/* These two are read without a lock. */
	uint64_t ino;    /* 0 unless open */
	uint64_t origin; /* a guess: where byte 0 is, if all lies as the last overwrite did; or 0 */

	bool taken; /* under the table's lock */
	/* The rest is under the inode's lock. */
	bool readable, writable, path_only;
	uint32_t ref;
	struct node node;
	struct resource *shared; /* the open file */
	struct file_tail tail;
}
__attribute__((aligned(PM_LINE))); /* Appends store to it, and threads must not slow each other. */

/* All that a new descriptor needs, so that an open cannot fail once it has changed the image. */
struct reservation {
	int fd;
	uint32_t ref, file;
};

/* The lowest free descriptor, not yet open; or -EMFILE, -ENFILE or -ENOMEM. */
int descriptor_reserve(struct ctu_fs *fs, struct reservation *out);
void descriptor_unreserve(struct ctu_fs *fs, const struct reservation *reserved);

/* Opens a reserved descriptor on an inode that no other call can free or open meanwhile. */
void descriptor_install(struct ctu_fs *fs, const struct reservation *reserved,
			const struct node *node, int flags);

/* Opens the descriptor of a @ref that this mount has inherited. */
int descriptor_adopt(struct ctu_fs *fs, uint32_t ref);

/* Opens a new descriptor on the open file of a live client's @ref. */
int descriptor_from_ref(struct ctu_fs *fs, uint32_t ref);

/* Empties a forked child's copy of the table, whatever its parent's threads were doing to it. */
void descriptor_forget_all(struct ctu_fs *fs);

static inline struct descriptor *descriptor_at(const struct ctu_fs *fs, int fd)
{
	struct descriptor *chunk;

	if (fd < 0 || fd >= CTU_OPEN_MAX)
		return NULL;
	chunk = __atomic_load_n(&fs->fd_chunks[fd / FD_CHUNK], __ATOMIC_ACQUIRE);
	return chunk ? &chunk[fd % FD_CHUNK] : NULL;
}

/* Begins a call on an open descriptor, with its inode locked. NULL, and no lock, if it is not. */
static inline struct descriptor *descriptor_lock_any(struct call *call, struct ctu_fs *fs, int fd)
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

/* The same for the calls to which one opened with O_PATH is not open. */
static inline struct descriptor *descriptor_lock(struct call *call, struct ctu_fs *fs, int fd)
{
	struct descriptor *file = descriptor_lock_any(call, fs, fd);

	if (!file || !file->path_only)
		return file;
	call_unlock(call);
	return NULL;
}

/* In place of an offset: use the descriptor's own, and move it. */
#define OWN_OFFSET (-1)

static inline uint64_t descriptor_offset(const struct descriptor *file, off_t offset)
{
	return offset == OWN_OFFSET ? file->shared->open.offset : (uint64_t)offset;
}

/* As on Linux, O_APPEND overrides an offset that is given. */
static inline uint64_t descriptor_write_offset(const struct descriptor *file, off_t offset,
					       uint64_t size)
{
	return file->shared->open.flags & O_APPEND ? size : descriptor_offset(file, offset);
}

int descriptor_close_all(struct ctu_fs *fs);
