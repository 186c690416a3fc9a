// SPDX-License-Identifier: MIT
/* Cache lines. A set of the bytes of one line is a 64-bit mask, with bit i for byte i. */
#pragma once

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <cstdint>

namespace crashgen {

constexpr uint64_t word_size = 8;
constexpr uint64_t line_size = 64;
/* Those that Linux reports for a PM device: the logical, and the physical. */
constexpr uint64_t sector_size = 512, large_sector_size = 4096;
constexpr uint64_t whole_line = ~0ULL;

using Line = std::array<uint8_t, line_size>;

constexpr uint64_t line_of(uint64_t offset)
{
	return offset & ~(line_size - 1);
}

/* The bytes of @line that lie in [begin, end), which must meet it. */
constexpr uint64_t bytes_in(uint64_t line, uint64_t begin, uint64_t end)
{
	uint64_t first = std::max(begin, line) - line;
	uint64_t spare = line + line_size - std::min(end, line + line_size);

	return (whole_line << first) & (whole_line >> spare);
}

/* The lowest bit of each aligned word that has a byte in @bytes. */
constexpr uint64_t word_bits(uint64_t bytes)
{
	bytes |= bytes >> 4;
	bytes |= bytes >> 2;
	bytes |= bytes >> 1;
	return bytes & 0x0101010101010101ULL;
}

constexpr uint64_t whole_words(uint64_t bytes)
{
	return word_bits(bytes) * 0xff;
}

constexpr unsigned int count_words(uint64_t bytes)
{
	return (word_bits(bytes) * 0x0101010101010101ULL) >> 56;
}

/* Widens @bytes to whole pieces of a line, where a piece begins at each byte in @starts. */
constexpr uint64_t whole_pieces(uint64_t bytes, uint64_t starts)
{
	for (uint64_t before = 0; bytes != before;) {
		before = bytes;
		bytes |= (bytes << 1 & ~starts) | (bytes & ~starts) >> 1;
	}
	return bytes;
}

/* @bytes must not be empty. */
inline unsigned int first_byte(uint64_t bytes)
{
	return __builtin_ctzll(bytes);
}

/* Calls @visit(first, count) for each run of adjacent bytes. */
template <typename Visit>
void for_each_run(uint64_t bytes, Visit visit)
{
	while (bytes) {
		unsigned int first = first_byte(bytes);
		uint64_t past = bytes + (1ULL << first);

		visit(first, (past ? first_byte(past) : 64U) - first);
		bytes &= past;
	}
}

inline uint64_t differing_bytes(const Line &a, const Line &b)
{
	uint64_t same = 0;

	for (unsigned int at = 0; at < line_size; at += 16) {
		__m128i x = _mm_loadu_si128(reinterpret_cast<const __m128i *>(&a[at]));
		__m128i y = _mm_loadu_si128(reinterpret_cast<const __m128i *>(&b[at]));

		same |= static_cast<uint64_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(x, y))) << at;
	}
	return ~same;
}

} // namespace crashgen
