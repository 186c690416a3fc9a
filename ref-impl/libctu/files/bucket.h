/* SPDX-License-Identifier: MIT */
/*
 * Keys and buckets of hashed directories.
 *
 * A bucket of depth d holds the entries whose keys start with its d bits. It lies at the page of
 * the directory whose number is those bits reversed, so a split leaves half of the entries where
 * they are and sends the others 2^d pages up. Pages that no split has reached are holes: the PPT
 * serves as the index that extendible hashing would otherwise need.
 */
#pragma once

#include "ctk/hash.h"
#include "libctu/layout/fs.h"

/* A name's key, but for the bits that break ties. */
static inline uint64_t key_of_name(const struct ctu_fs *fs, const char *name, size_t len)
{
	return ctk_hash(name, len, fs->hash_seed) >> (64 - CTU_KEY_BITS + CTU_KEY_TIE_BITS)
							     << CTU_KEY_TIE_BITS;
}

static inline uint64_t key_without_tie(uint64_t key)
{
	return align_down(key, 1U << CTU_KEY_TIE_BITS);
}

/* From the key's low end, as the entries of one bucket agree in the high one. */
static inline uint8_t key_tag(uint64_t key)
{
	return CTU_TAG_MORE + 1 + (key >> CTU_KEY_TIE_BITS) % 254;
}

/* Where the search for room starts, so that a lookup can guess where an entry lies. */
static inline unsigned int key_home(uint64_t key)
{
	return 1 + (key >> CTU_KEY_TIE_BITS >> 8 & 0xffff) * (CTU_BUCKET_CELLS - 1) / 0x10000;
}

/* The key reversed. Its low d bits are the number of the key's bucket, if that has depth d. */
static inline uint64_t key_reversed(uint64_t key)
{
	key = __builtin_bswap64(key << (64 - CTU_KEY_BITS));
	key = (key & 0x0f0f0f0f0f0f0f0fULL) << 4 | (key >> 4 & 0x0f0f0f0f0f0f0f0fULL);
	key = (key & 0x3333333333333333ULL) << 2 | (key >> 2 & 0x3333333333333333ULL);
	return (key & 0x5555555555555555ULL) << 1 | (key >> 1 & 0x5555555555555555ULL);
}

static inline unsigned int bucket_depth(const struct ctu_bucket *bucket)
{
	return bucket->tags[0] - 1U;
}

static inline struct ctu_entry *bucket_entry(const struct ctu_bucket *bucket, unsigned int cell)
{
	return (struct ctu_entry *)((char *)bucket + (size_t)cell * CTU_CELL_SIZE);
}

/* The cells that an entry with a name of @len bytes takes. */
static inline unsigned int entry_cells(size_t len)
{
	return (sizeof(struct ctu_entry) + len + CTU_CELL_SIZE - 1) / CTU_CELL_SIZE;
}

/* The first cell after @cell that has @tag, or 0. */
static inline unsigned int bucket_find_tag(const struct ctu_bucket *bucket, unsigned int cell,
					   uint8_t tag)
{
	const uint8_t *found = memchr(bucket->tags + cell + 1, tag, CTU_BUCKET_CELLS - 1 - cell);

	return found ? found - bucket->tags : 0;
}

/* A bit for each cell that starts an entry. */
static inline uint64_t bucket_starts(const struct ctu_bucket *bucket)
{
	const uint64_t *words = (const uint64_t *)bucket->tags;
	uint64_t starts = 0;

	static_assert(CTU_TAG_MORE == 1, "a tag starts an entry if any but its lowest bit is set");
	for (unsigned int i = 0; i < CTU_BUCKET_CELLS / 8; i++) {
		uint64_t upper = words[i] >> 1 & 0x7f7f7f7f7f7f7f7fULL;
		uint64_t flags = (upper + 0x7f7f7f7f7f7f7f7fULL) >> 7 & 0x0101010101010101ULL;

		/* The product gathers the eight flags in its top byte. */
		starts |= flags * 0x0102040810204080ULL >> 56 << 8 * i;
	}
	return starts & ~1ULL;
}
