/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The one hash of the on-media format, for checksums and for names. It is not cryptographic. */
#ifndef CTK_HASH_H
#define CTK_HASH_H

#include "types.h"

/* A bijection, so that damage to any one word always changes the hash. */
static inline uint64_t ctk_hash_mix(uint64_t x)
{
	x *= 0x9e3779b97f4a7c15ULL;
	x ^= x >> 32;
	x *= 0xd6e8feb86659fd93ULL;
	return x ^ (x >> 29);
}

static inline uint64_t ctk_hash(const void *data, size_t len, uint64_t seed)
{
	typedef uint64_t __attribute__((aligned(1), may_alias)) loose_word;
	const uint8_t *bytes = (const uint8_t *)data;
	uint64_t hash = ctk_hash_mix(seed + len + 1);
	uint64_t last = 0;

	for (; len >= 8; len -= 8, bytes += 8)
		hash = ctk_hash_mix(hash ^ *(const loose_word *)bytes);
	for (size_t i = 0; i < len; i++)
		last |= (uint64_t)bytes[i] << (8 * i);
	return ctk_hash_mix(hash ^ last);
}

#endif
