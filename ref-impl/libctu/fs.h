/* SPDX-License-Identifier: MIT */
/* A mount, and the volatile state that all mounts of one image share. */
#ifndef CTU_FS_H
#define CTU_FS_H

#include "backend.h"
#include "ctk/pm.h"
#include "ctu_env.h"
#include "ctu_posix.h"
#include "format.h"

/*
 * Locks are taken in this order: a mount's mappings, the turnstile, holders, rename, inodes (by
 * address), a log slot, the allocator, repair, the back end. A mount's descriptor table is locked
 * with no other but the first.
 */
struct shared_lock {
	struct ctu_lock lock;
	/* The last transaction begun under this lock. A slot's is 0 unless that still runs. */
	uint64_t ticket;
	/* Of an inode lock: moves when an inode under it loses a name. Of a slot: its uses. */
	uint64_t epoch;
	/* Of an inode lock: a word from its holder to the next one, as call.h says; or 0. */
	uint64_t note;
};
static_assert(sizeof(struct shared_lock) == PM_LINE, "locks share no line");

/* Holds no pointer. The inode locks and the other parts in mount.c follow it. */
struct shared {
	struct shared_lock turnstile; /* held by a call whose path keeps changing under it */
	struct shared_lock holders;
	struct shared_lock rename; /* keeps directories' parents still */
	struct shared_lock allocator;
	struct shared_lock repair;
	struct shared_lock backend;
	struct shared_lock slots[CTU_MAX_SLOTS];
	uint64_t inodes_used; /* these two are under the allocator's lock */
	uint64_t inode_hint;  /* no bitmap word before this one has a free bit */
	uint64_t padding[6];

	/* Every call on a path reads this line. */
	uint64_t routes;   /* moves when a path may have come to lead elsewhere */
	uint64_t starving; /* the turnstile is held */
	uint64_t untidy;   /* a holder of a lock has died since the image was recovered */
	uint64_t damaged;  /* no more transactions */
	uint64_t scratch;  /* the first mount asked for MEDIUM_SCRATCH, which binds the others */
	uint64_t mapped;   /* some file has been mapped; until then, no call looks for mappings */
	uint64_t more_padding[2];

	uint32_t item_hint;    /* where the search for a free item starts */
	uint32_t item_end;     /* no item from here on has been used */
	uint32_t lock_changes; /* a futex: bit 0 says that a call waits for a lock on a file */
	/* The rest is under the holders' lock. */
	uint32_t holder_end;
	uint32_t holders_until_reap;
	uint32_t unswept; /* a dead holder or an exec may have left locks of ours taken */
	uint32_t last_padding[10];
};
static_assert(sizeof(struct shared) % PM_LINE == 0, "the inode locks are aligned");

/* What is held of an inode: the first items of two lists, or 0. Under the inode's lock. */
struct inode_uses {
	uint32_t holds;
	uint32_t locks;
	/* Of a directory, under no lock: the key of the name that it was last seen under. */
	uint64_t key;
};

/* A regular file has these in place of a key, which leaves them clear. They are under its lock. */
#define USES_LINKABLE (1ULL << 63)  /* it is from O_TMPFILE, and may yet be given a name */
#define USES_UNFLUSHED (1ULL << 62) /* stores through a mapping may still be in the caches */

/* What it takes to make a store to the image durable. */
enum medium_kind {
	MEDIUM_MEMORY,  /* nothing can, or it is a test rig's business */
	MEDIUM_DAX,     /* a flush and a fence */
	MEDIUM_DISK,    /* msync, which pm_drain() calls */
	MEDIUM_SCRATCH, /* msync, which waits for an fsync */
};

/* What an image file adds to an image in memory. */
struct image_hooks {
	int (*sync)(struct ctu_fs *fs);
	/* Whether some process still stands for @holder. */
	bool (*is_alive)(void *file, uint32_t holder);
	/* Ends this mount's mappings. */
	void (*unmap_all)(struct ctu_fs *fs);
	/* Has each access of @holder to a mapped hole fault from now on. */
	int (*revoke_holes)(struct ctu_fs *fs, uint32_t holder);
	/* Takes or drops the lock of this mount's mappings. */
	void (*lock_mappings)(struct ctu_fs *fs, bool locked);
	/*
	 * Under that and the inode's lock: takes [start, end) of a file out of the page tables that
	 * we can reach. Returns how far the others still pin it.
	 */
	uint64_t (*vacate)(struct ctu_fs *fs, uint64_t ino, uint64_t start, uint64_t end);
	/* Takes it only if, for as long as it is held, no such access to the range can fault. */
	bool (*lock_if_solid)(struct ctu_fs *fs, const void *addr, size_t len, bool store);
	/* These are ctu_mappings_refresh(), ctu_is_mapped(), ctu_mapping_get() and
	 * ctu_mapping_put(). */
	void (*refresh)(struct ctu_fs *fs);
	int (*is_mapped)(struct ctu_fs *fs, const void *addr, size_t len);
	int (*get)(struct ctu_fs *fs, void *to, const void *from, size_t len);
	int (*put)(struct ctu_fs *fs, void *to, const void *from, size_t len);
	/* Holds off other mounts and unmounts until close, and says whether we are the last. */
	bool (*leave)(void *file);
	void (*close)(struct ctu_fs *fs);
};

/* Kept until the unmount, as a running call may still act for an earlier one. */
struct identity {
	struct ctu_identity who;
	struct identity *earlier;
	gid_t groups[];
};

#define FD_CHUNK 128U
#define ITEM_CHUNKS 15U

struct descriptor;
struct holder;
struct item;

struct ctu_fs {
	const struct backend *backend;
	/* Where the MMU shows the data partition, so that a copy needs no resolve; or NULL. */
	uint8_t *window;
	uint8_t *metadata_window;
	struct ctk ctk; /* the image as it lies; read-only, and with no state, under the module */
	struct ctu_env env;
	bool strict;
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
	struct item *item_chunks[ITEM_CHUNKS];
	struct holder *holders;
	uint32_t holder_limit;
	uint32_t holder; /* this mount's number among them */
	bool inherited;  /* it came over fork or exec */

	const struct image_hooks *hooks; /* NULL for an image in memory */
	void *file;
	const char *why; /* the cause, when the image is refused */

	struct ctu_lock fd_lock; /* over the three below */
	struct identity *identities;
	unsigned int fd_hint; /* no descriptor below it is free */
	struct descriptor *fd_chunks[CTU_OPEN_MAX / FD_CHUNK];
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

static inline int64_t fs_now(const struct ctu_fs *fs)
{
	return fs->env.now(fs->env.context);
}

/* For the few shared words that are read without their lock. */
static inline uint64_t shared_load(const uint64_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes through it
static inline void shared_store(uint64_t *word, uint64_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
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

/* Ends a call that has written. On a disk, that may have failed, or may be still to come. */
static inline int fs_sync_if(struct ctu_fs *fs, bool synchronous)
{
	if (fs->medium == MEDIUM_DISK && shared_load(&fs->shared->damaged))
		return -EIO;
	return fs->medium == MEDIUM_SCRATCH && synchronous ? fs_sync(fs) : 0;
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

#endif
