/* SPDX-License-Identifier: MIT */
/*
 * The memory that all mounts of one image share. None of it is on the medium: the first mount makes
 * it anew. A first reading can pass this file by.
 *
 * It has the locks, and a record of what each process has open. A mount is a client, and each of
 * its open files, descriptors, mappings and locks on files is a resource. sharing/ keeps those
 * records.
 */
#pragma once

#include "ctk/pm.h"
#include "ctu_env.h"
#include "format.h"

/*
 * Locks are taken in this order: a mount's mappings, the turnstile, clients, rename, inodes (by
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
	struct shared_lock clients;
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
	uint64_t suspect;  /* the mounts before the first may have left any file in the caches */
	uint64_t more_padding;

	uint32_t resource_hint; /* where the search for a free resource starts */
	uint32_t resource_end;  /* no resource from here on has been used */
	uint32_t lock_changes;  /* a futex: bit 0 says that a call waits for a lock on a file */
	/* The rest is under the clients' lock. */
	uint32_t client_end;
	uint32_t clients_until_reap;
	uint32_t unswept; /* a dead client or an exec may have left locks of ours taken */
	uint32_t last_padding[10];
};
static_assert(sizeof(struct shared) % PM_LINE == 0, "the inode locks are aligned");

/* What processes have of an inode, under its lock: the first resources of two lists, or 0. */
struct inode_uses {
	uint32_t refs;
	uint32_t locks;
	/* Of a directory, under no lock: the key of the name that it was last seen under. */
	uint64_t key;
};

/* A regular file has these in place of a key, which leaves them clear. They are under its lock. */
#define USES_LINKABLE (1ULL << 63)  /* it is from O_TMPFILE, and may yet be given a name */
#define USES_UNFLUSHED (1ULL << 62) /* some of its bytes may still be only in the caches */

#define CLIENT_LIMIT 65536U

enum client_state {
	CLIENT_FREE,
	CLIENT_MOUNTED,
	CLIENT_OFFERED, /* a token for it is out */
};

/* Clients are named by their number, from 1. */
struct client {
	uint16_t state;
	uint16_t generation; /* tells it from earlier ones with its number */
	uint32_t pid;
	uint32_t waits_for;   /* the client of a process's lock that it is waiting for; or 0 */
	uint32_t waits_since; /* lock_changes then. After a change it may be waiting no more */
	uint32_t behind;      /* a file that it maps has been cut, or has gained or lost a hole */
	/* Where others find what it shows in place of holes: see host/shadow.c. */
	uint32_t shadow_pid;
	uint32_t shadow_fd;
	uint32_t shadow_ino;
};

#define RESOURCE_CHUNKS 15U
/* Chunks double in size, so an image in memory pays for a few resources only. */
#define RESOURCE_FIRST_CHUNK 32U
#define RESOURCE_LIMIT (RESOURCE_FIRST_CHUNK * ((1U << RESOURCE_CHUNKS) - 1))

/* In place of a client: it goes with the last reference to its open file. */
#define RESOURCE_SHARED UINT32_MAX

enum resource_kind {
	RESOURCE_BLANK,
	RESOURCE_OPEN_FILE,
	RESOURCE_DESCRIPTOR, /* this and the next are references: each keeps an open file open */
	RESOURCE_MAPPING,
	RESOURCE_LOCK,
};

/* Resources are named by their number, from 1. But for the owner, one is under its inode's lock. */
struct resource {
	uint32_t owner; /* a client, RESOURCE_SHARED, or 0 if the resource is free */
	uint16_t kind;
	bool bequeathed; /* a reference that the next to take over its owner keeps */
	uint32_t ino;
	uint32_t file; /* the open file of a reference; that of a lock, or 0 if it is a process's */
	uint32_t next;
	uint32_t prev; /* references only. Those of one open file are neighbours */
	union {
		struct {
			uint64_t offset;
			int flags;
			uint32_t parent; /* its name's directory, or 0 once that name is gone */
			uint64_t key;    /* its name's key */
		} open;
		struct {
			int fd;
		} descriptor;
		struct {
			uint64_t start, end; /* in the file */
			uint64_t mapped_end; /* the file keeps its pages up to here */
			uint32_t digest;     /* of its bytes at the last look for stores; or 0 */
			uint32_t next_look;  /* in milliseconds, modulo 2^32 */
			uint32_t view; /* on its way to a child: its place in the parent's list */
			bool storing;  /* stores through it may change the file at any time */
			bool shows_holes; /* its process must be told before a hole is filled */
		} mapping;
		struct {
			uint64_t first, last;
			bool exclusive;
			bool whole; /* from flock, which does not meet the others */
		} lock;
	};
};
static_assert(sizeof(struct resource) == PM_LINE, "items share no line");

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

static inline uint32_t shared_load32(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* A store that a death cannot separate from those before it. */
// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes through it
static inline void shared_store32(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}
