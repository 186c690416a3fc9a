/* SPDX-License-Identifier: MIT */
/*
 * The short way for the two commonest writes: an append into pages that the file has, and a sync
 * overwrite of one physical run, both while the clock shows the inode's times. Each is one copy and
 * no transaction. Anything else is left to file_write(), and so is every write to an image with a
 * bad page.
 *
 * It is inline and has no struct call for a reason. Stores after a fence wait in the processor's
 * store queue, those to the stack too. While they fit, the next write starts before the last one
 * has reached memory.
 */
#pragma once

#include "libctu/sharing/descriptor.h"

/* Whether a write at @now leaves the inode's times and mode as they are. */
static inline bool quick_keeps_inode(const struct ctu_inode *inode, int64_t now)
{
	return inode->mtime == now && inode->ctime == now && !(inode->mode & (S_ISUID | S_ISGID));
}

static inline bool quick_must_wait_for_disk(const struct ctu_fs *fs, const struct descriptor *file)
{
	return fs->medium >= MEDIUM_DISK &&
	       (fs->medium == MEDIUM_DISK || (file->shared->open.flags & O_DSYNC));
}

static inline void quick_find_tail(const struct ctu_fs *fs, struct descriptor *file)
{
	struct file_tail *tail = &file->tail;

	tail->room = file_backing_limit(tail->size) - tail->size;
	tail->memory = tail->room ? fs->backend->resolve(fs, node_address(&file->node) + tail->size,
							 &tail->room)
				  : NULL;
	if (!tail->memory)
		tail->room = 0;
}

static inline bool quick_append(struct descriptor *file, const void *buf, uint64_t len)
{
	struct file_tail *tail = &file->tail;

	if (len > tail->room || !pm_try_copy(tail->memory, buf, len))
		return false;
	tail->memory += len;
	tail->room -= len;
	tail->size += len;
	pm_drain(); /* The data must be durable before the size exposes it. */
	pm_stream64(&file->node.inode->size, tail->size);
	pm_drain(); /* A call that has returned is durable. */
	return true;
}

static inline bool quick_overwrite(const struct ctu_fs *fs, struct descriptor *file,
				   struct shared_lock *lock, uint64_t start, const void *buf,
				   uint64_t len)
{
	uint64_t addr = node_address(&file->node) + start;
	uint64_t run = len;
	void *memory = fs->backend->resolve(fs, addr, &run);

	if (!memory || run != len)
		return false;
	lock_note_storing(lock, addr, len);
	if (!pm_try_copy(memory, buf, len))
		return false;
	shared_store(&file->origin, (uintptr_t)memory - start);
	pm_drain(); /* A call that has returned is durable. */
	lock->note = 0;
	return true;
}

static inline bool quick_write_locked(const struct ctu_fs *fs, struct descriptor *file,
				      struct shared_lock *lock, const void *buf, uint64_t len,
				      off_t offset)
{
	struct file_tail *tail = &file->tail;
	int64_t now = fs_now(fs);
	bool remembered = lock->note == (NOTE_APPENDED | file->ref) && tail->stamp == now;
	uint64_t size, start;

	if (!remembered && !quick_keeps_inode(file->node.inode, now))
		return false;
	size = remembered ? tail->size : file->node.inode->size;
	start = descriptor_write_offset(file, offset, size);
	if (start + len > shared_load(&fs->size_limit) || quick_must_wait_for_disk(fs, file) ||
	    ctk_has_bad(&fs->ctk))
		return false;

	if (start == size) {
		if (!remembered) {
			tail->size = size;
			tail->stamp = now;
			quick_find_tail(fs, file);
			lock->note = NOTE_APPENDED | file->ref;
		}
		if (!quick_append(file, buf, len))
			return false;
	} else if (fs->strict || start > size || len > size - start ||
		   !quick_overwrite(fs, file, lock, start, buf, len)) {
		return false;
	}
	if (offset == OWN_OFFSET)
		file->shared->open.offset = start + len;
	return true;
}

/*
 * Starts the walk of the page table for a write, in case the store queue fills up before the copy.
 * The last line has the most time to arrive before it is overwritten.
 */
static inline void quick_warm_tlb(const struct descriptor *file, off_t offset, uint64_t len)
{
	uint64_t origin = shared_load(&file->origin);

	if (origin && offset != OWN_OFFSET)
		// NOLINTNEXTLINE(performance-no-int-to-ptr): a prefetch may aim anywhere
		__builtin_prefetch((const void *)(origin + offset + len - 1), 0, 1);
}

/* Whether it wrote all of @buf. If not, it wrote nothing, or has met a bad page. */
static inline bool quick_write(struct ctu_fs *fs, int fd, const void *buf, uint64_t len,
			       off_t offset)
{
	struct descriptor *file = descriptor_at(fs, fd);
	uint64_t ino = file ? shared_load(&file->ino) : 0;
	struct shared_lock *lock = inode_lock(fs, ino);
	uint32_t key;
	bool done;

	if (!ino || !buf || !len || len > CTU_IO_MAX || offset > INT64_MAX - (off_t)len)
		return false;
	key = pkey_open(fs);
	quick_warm_tlb(file, offset, len);
	lock_acquire(fs, lock);
	done = shared_load(&file->ino) == ino && file->writable &&
	       quick_write_locked(fs, file, lock, buf, len, offset);
	lock_release(fs, lock);
	pkey_close(key);
	return done;
}
