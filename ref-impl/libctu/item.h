/* SPDX-License-Identifier: MIT */
/*
 * What processes hold of files: open files, descriptors, mappings and locks, all in shared memory.
 *
 * A process may die at any instruction, so nothing here is counted. Each item names its owner from
 * the store that takes it to the store that frees it, and joins or leaves its inode's list in one
 * store. Whoever finds the owner dead can thus tell how far it got.
 */
#ifndef CTU_ITEM_H
#define CTU_ITEM_H

#include "fs.h"

/* Chunks double in size, so an image in memory pays for a few items only. */
#define ITEM_FIRST_CHUNK 32U
#define ITEM_LIMIT (ITEM_FIRST_CHUNK * ((1U << ITEM_CHUNKS) - 1))

/* In place of a holder: it goes with the last hold on its open file. */
#define ITEM_SHARED UINT32_MAX

enum item_kind {
	ITEM_BLANK,
	ITEM_OPEN_FILE,
	ITEM_DESCRIPTOR, /* this and the next are holds: each keeps an open file open */
	ITEM_MAPPING,
	ITEM_LOCK,
};

/* Items are named by their number, from 1. But for the owner, one is under its inode's lock. */
struct item {
	uint32_t owner; /* a holder, ITEM_SHARED, or 0 if the item is free */
	uint16_t kind;
	bool bequeathed; /* a hold that the next to take over its owner keeps */
	uint32_t ino;
	uint32_t file; /* the open file of a hold; that of a lock, or 0 if it is a process's */
	uint32_t next;
	uint32_t prev; /* holds only. Those of one open file are neighbours */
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
			uint64_t pinned;     /* the file keeps its pages up to here */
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
static_assert(sizeof(struct item) == PM_LINE, "items share no line");

static inline unsigned int item_chunk(uint32_t number)
{
	return 31 - __builtin_clz(number / ITEM_FIRST_CHUNK + 1);
}

static inline uint32_t item_chunk_start(unsigned int chunk)
{
	return ITEM_FIRST_CHUNK * ((1U << chunk) - 1);
}

static inline struct item *item_at(const struct ctu_fs *fs, uint32_t number)
{
	unsigned int chunk = item_chunk(number);

	return __atomic_load_n(&fs->item_chunks[chunk], __ATOMIC_ACQUIRE) +
	       (number - item_chunk_start(chunk));
}

static inline uint32_t item_load(const uint32_t *word)
{
	return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

/* A store that a death cannot separate from those before it. */
// NOLINTNEXTLINE(readability-non-const-parameter): the built-in writes through it
static inline void item_store(uint32_t *word, uint32_t value)
{
	__atomic_store_n(word, value, __ATOMIC_RELEASE);
}

/* A blank item for @owner, or 0 if there is none. Needs no lock. */
uint32_t item_take(struct ctu_fs *fs, uint32_t owner);
void item_free(struct ctu_fs *fs, uint32_t number);

/* Makes a blank item one of @kind, once its other fields are set. */
static inline void item_become(struct item *item, enum item_kind kind)
{
	__atomic_store_n(&item->kind, kind, __ATOMIC_RELEASE);
}

/* The first item of @owner after @number, or 0. */
uint32_t item_next_of(const struct ctu_fs *fs, uint32_t owner, uint32_t number);

#endif
