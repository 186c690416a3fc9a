/* SPDX-License-Identifier: MIT */
/* A mount: all that one process knows of an image. Nearly every function takes one. */
#pragma once

#include "backend.h"
#include "ctu_posix.h"
#include "shared.h"

/* What it takes to make a store to the image durable. */
enum medium_kind {
	MEDIUM_MEMORY,  /* nothing can, or it is a test rig's business */
	MEDIUM_DAX,     /* a flush and a fence */
	MEDIUM_DISK,    /* msync, which pm_drain() calls */
	MEDIUM_SCRATCH, /* msync, which waits for an fsync */
};

struct descriptor;
struct image;
struct kmod_link;

/* What an image file adds to an image in memory. */
struct image_hooks {
	int (*sync)(struct ctu_fs *fs);
	/* Has @client count as alive for as long as the open file behind @fd is open. */
	int (*announce)(const struct image *image, int fd, uint32_t client);
	bool (*is_alive)(const struct image *image, uint32_t client);
	/* Ends this mount's mappings. */
	void (*unmap_all)(struct ctu_fs *fs);
	/* Has each access of @client to a mapped hole fault from now on. */
	int (*revoke_holes)(struct ctu_fs *fs, uint32_t client);
	/*
	 * Under the mappings' and the inode's lock: takes [start, end) of a file out of the page
	 * tables that we can reach. Returns how far the others still map it.
	 */
	uint64_t (*vacate)(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end);
	/* Locks the mappings only if that keeps every such access to the range from faulting. */
	bool (*lock_if_solid)(struct ctu_fs *fs, const void *addr, size_t len, bool store);
	/* ctu_mappings_refresh(), ctu_mapping_signal(), ctu_is_mapped() and mapping_copy(). */
	void (*refresh)(struct ctu_fs *fs);
	int (*mend_fault)(struct ctu_fs *fs, int number, const void *addr, int store);
	int (*is_mapped)(struct ctu_fs *fs, const void *addr, size_t len);
	int (*copy)(struct ctu_fs *fs, char *addr, char *other, size_t len, bool store);
	/* Holds off other mounts and unmounts until close, and says whether we are the last. */
	bool (*leave)(struct image *image);
	void (*close)(struct ctu_fs *fs);
};

/* Kept until the unmount, as a running call may still act for an earlier one. */
struct identity {
	struct ctu_identity who;
	struct identity *earlier;
	gid_t groups[];
};

#define FD_CHUNK 128U

struct ctu_fs {
	const struct backend *backend;
	/* Where the MMU shows the data partition, so that a copy needs no resolve; or NULL. */
	uint8_t *window;
	uint8_t *metadata_window;
	struct ctk ctk; /* the image as it lies; read-only, and with no state, under the module */
	struct ctu_env env;
	bool strict;
	bool read_only;          /* its metadata has a bad page: see host/salvage.c */
	uint8_t medium;          /* enum medium_kind */
	unsigned int page_flags; /* added whenever a file is given pages */
	uint32_t key_bits;       /* those of the PKRU register that bar the image; or 0 */
	const struct ctu_identity *identity;
	uint64_t size_limit;              /* no call makes a file larger */
	uint64_t mapped_low, mapped_high; /* all its mappings that can fault lie between these */

	/* Fixed by mkfs. */
	uint64_t pages;
	unsigned int top_level;
	unsigned int slots;
	uint64_t inodes;
	uint64_t hash_seed;
	uint64_t bitmap_at;
	uint64_t inodes_at;

	struct shared *shared;
	size_t shared_size;
	struct shared_lock *inode_locks; /* inode n is under lock n & inode_lock_mask */
	uint64_t inode_lock_mask;
	struct inode_uses *uses; /* by inode */
	struct resource *resource_chunks[RESOURCE_CHUNKS];
	struct client *clients;
	uint32_t client_limit;
	uint32_t client; /* this mount's number among them */
	bool inherited;  /* it came over fork or exec */

	/* recover_from_death(), which builds on all that takes locks, so those cannot name it. */
	void (*repair)(struct ctu_fs *fs, struct shared_lock *lock);
	const struct image_hooks *hooks; /* these two are NULL for an image in memory */
	struct image *image;
	struct kmod_link *module; /* NULL on the embedded back end */
	const char *why;          /* the cause, when the image is refused */

	struct ctu_lock fd_lock; /* over the three below */
	struct identity *identities;
	unsigned int fd_hint; /* no descriptor below it is free */
	struct descriptor *fd_chunks[CTU_OPEN_MAX / FD_CHUNK];

	struct ctu_lock mappings_lock; /* only with hooks */
};

static inline void *fs_alloc(const struct ctu_fs *fs, size_t size)
{
	return fs->env.alloc(fs->env.context, size);
}

static inline void fs_free(const struct ctu_fs *fs, const void *memory)
{
	if (memory)
		fs->env.free(fs->env.context, (void *)memory);
}

/* Ask under the locks of the inodes that get the time, or theirs could go backwards. */
static inline int64_t fs_now(const struct ctu_fs *fs)
{
	return fs->env.now(fs->env.context);
}

/* Gives -EOWNERDEAD, and the lock all the same, if its last holder died. */
static inline int fs_lock(const struct ctu_fs *fs, struct ctu_lock *lock)
{
	return fs->env.lock(fs->env.context, lock);
}

static inline void fs_unlock(const struct ctu_fs *fs, struct ctu_lock *lock)
{
	fs->env.unlock(fs->env.context, lock);
}

static inline int fs_mark_damaged(struct ctu_fs *fs)
{
	shared_store(&fs->shared->damaged, 1);
	return -EUCLEAN;
}

/* Makes all that any process has stored in the image durable, but on DAX, where it must flush. */
static inline int fs_sync(struct ctu_fs *fs)
{
	return fs->hooks ? fs->hooks->sync(fs) : 0;
}

/* -EIO if a fence could not write its pages to the disk. A fence has no result of its own. */
static inline int fs_disk_error(const struct ctu_fs *fs)
{
	return fs->medium == MEDIUM_DISK && shared_load(&fs->shared->damaged) ? -EIO : 0;
}

/* Ends a call that has written. On a disk, that may have failed, or may be still to come. */
static inline int fs_finish_write(struct ctu_fs *fs, bool synchronous)
{
	return fs->medium == MEDIUM_SCRATCH && synchronous ? fs_sync(fs) : fs_disk_error(fs);
}

/* Follows a call that may have changed a file under one of our own mappings. It holds no lock. */
static inline void fs_refresh_mappings(struct ctu_fs *fs)
{
	if (shared_load(&fs->mapped_high))
		fs->hooks->refresh(fs);
}

static inline int fs_refuse(struct ctu_fs *fs, int err, const char *why)
{
	fs->why = why;
	return err;
}

static inline uint64_t fs_data_at(const struct ctu_fs *fs)
{
	return ctk_level_size(fs->top_level);
}

static inline uint8_t *fs_window_at(const struct ctu_fs *fs, uint64_t addr)
{
	return addr < CTU_METADATA_END ? fs->metadata_window + addr
				       : fs->window + (addr - fs_data_at(fs));
}

/* The first child of the data partition holds its header, so a file gets one level less. */
static inline uint64_t fs_max_file_size(const struct ctu_fs *fs)
{
	return ctk_level_size(fs->top_level - 1);
}

static inline uint64_t slot_address(unsigned int slot)
{
	return CTU_SLOTS_AT + slot * CTU_SLOT_SIZE;
}

/* Each log slot has a staging partition. */
static inline uint64_t staging_address(unsigned int slot)
{
	return CTU_STAGING_AT + slot * CTU_STAGING_SIZE;
}

static inline unsigned int resource_chunk(uint32_t number)
{
	return 31 - __builtin_clz(number / RESOURCE_FIRST_CHUNK + 1);
}

static inline uint32_t resource_chunk_start(unsigned int chunk)
{
	return RESOURCE_FIRST_CHUNK * ((1U << chunk) - 1);
}

static inline struct resource *resource_at(const struct ctu_fs *fs, uint32_t number)
{
	unsigned int chunk = resource_chunk(number);

	return __atomic_load_n(&fs->resource_chunks[chunk], __ATOMIC_ACQUIRE) +
	       (number - resource_chunk_start(chunk));
}
