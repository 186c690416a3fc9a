// SPDX-License-Identifier: MIT
/* The bytes that are written, chosen so that a lost, stale, partial or misplaced write shows. */
#include <string.h>

#include "micro.h"

/* The output function of SplitMix64: a bijection, so distinct inputs never collide. */
uint64_t pattern_mix(uint64_t value)
{
	value += 0x9e3779b97f4a7c15ULL;
	value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
	value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
	return value ^ (value >> 31);
}

/* Cheap, as it runs beside each timed write. Blocks and versions are below 2^31. */
uint64_t pattern_stamp(uint64_t seed, uint64_t block, uint64_t version)
{
	return (seed ^ (block << 32 | version)) | 1ULL << 63;
}

void pattern_body(void *block, uint64_t seed, unsigned int which)
{
	uint64_t word = pattern_mix(seed) + which;

	for (size_t at = 0; at < BLOCK; at += sizeof(word)) {
		word = pattern_mix(word);
		memcpy((uint8_t *)block + at, &word, sizeof(word));
	}
}
