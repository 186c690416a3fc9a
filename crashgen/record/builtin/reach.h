// SPDX-License-Identifier: MIT
/*
 * Which code of the library ran inside a crashed call or a recovery.
 *
 * The harness gives the library's source a mark for each block and branch: a byte that the code
 * sets to 1 as it passes. Those bytes are cleared as a call or a recovery begins, and added up as
 * it ends. So what runs in the set-up, or only to look at the result, leaves no trace here.
 */
#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "record/subject.h"

namespace crashgen {

class Reach {
public:
	/* A library that was built without the harness has no marks. */
	explicit Reach(const Library &library)
	{
		try {
			live_ = static_cast<uint64_t *>(library.symbol("crashgen_marks"));
			const auto *end =
				static_cast<uint64_t *>(library.symbol("crashgen_marks_end"));

			/* A mark that starts as 2 tells of a file that could not be given the
			 * others. */
			for (const uint64_t *word = live_; word < end; word++)
				first_.push_back(*word & 0x0202020202020202);
		} catch (const BadInput &) {
			first_.clear();
		}
		reset();
	}

	void reset()
	{
		seen_ = first_;
		inside_ = 0;
	}

	void enter(unsigned int thread)
	{
		if (!inside_ && !seen_.empty())
			std::memset(live_, 0, seen_.size() * sizeof(*live_));
		inside_ |= 1U << thread;
	}

	/* Thread 0 runs only once the others are gone, though they may never have left their calls.
	 */
	void leave(unsigned int thread)
	{
		if (inside_)
			add(seen_.data(), live_, seen_.size());
		inside_ &= thread ? ~(1U << thread) : 0;
	}

	/* A number in hexadecimal, whose bit N is mark N. */
	std::string hex() const
	{
		const auto *marks = reinterpret_cast<const uint8_t *>(seen_.data());
		std::string digits;

		for (size_t at = seen_.size() * sizeof(*live_); at; at -= 4) {
			const int digit = !!marks[at - 1] << 3 | !!marks[at - 2] << 2 |
					  !!marks[at - 3] << 1 | !!marks[at - 4];

			if (digit || !digits.empty())
				digits += "0123456789abcdef"[digit];
		}
		return digits;
	}

private:
	/* The marks fill whole cache lines. In this form the loop is vectorised at -O2. */
	static void add(uint64_t *__restrict to, const uint64_t *__restrict from, size_t words)
	{
		for (size_t i = 0; i < words; i += 4) {
			to[i] |= from[i];
			to[i + 1] |= from[i + 1];
			to[i + 2] |= from[i + 2];
			to[i + 3] |= from[i + 3];
		}
	}

	uint64_t *live_ = nullptr;
	std::vector<uint64_t> first_, seen_;
	unsigned int inside_ = 0; /* a bit for each thread */
};

} // namespace crashgen
