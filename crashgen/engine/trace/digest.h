// SPDX-License-Identifier: MIT
/* Hashing and random numbers that come out the same with every compiler and C++ library. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace crashgen {

/* The finaliser of SplitMix64: a bijection in which each input bit reaches each output bit. */
constexpr uint64_t mix(uint64_t x)
{
	x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
	x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
	return x ^ (x >> 31);
}

constexpr uint64_t golden = 0x9e3779b97f4a7c15ULL;

/* For a given @state, different values never give the same result. */
constexpr uint64_t combine(uint64_t state, uint64_t value)
{
	return mix((state + golden) ^ value);
}

inline uint64_t hash_bytes(uint64_t state, const void *data, size_t length)
{
	const auto *bytes = static_cast<const uint8_t *>(data);

	state = combine(state, length);
	for (size_t at = 0; at < length; at += 8) {
		uint64_t word = 0;

		if (length - at >= 8)
			std::memcpy(&word, bytes + at, 8);
		else
			std::memcpy(&word, bytes + at, length - at);
		state = combine(state, word);
	}
	return state;
}

class Random {
public:
	explicit Random(uint64_t seed) : state_(mix(seed)) {}

	uint64_t next() { return mix(state_ += golden); }
	uint64_t below(uint64_t bound) { return next() % bound; }

private:
	uint64_t state_;
};

} // namespace crashgen
