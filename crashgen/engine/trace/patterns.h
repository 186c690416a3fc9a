// SPDX-License-Identifier: MIT
/*
 * The store patterns of some traces, which tell the fuzzer whether a workload did something new.
 *
 * Two workloads can run the same lines and still leave different stores in flight: one copies 8
 * bytes and the other a megabyte, or one has a fence between two stores that the other has not. A
 * pattern is the hash of one such fact about a source line:
 *
 *   - it stored in this way, about so many bytes, with this alignment;
 *   - its store was waiting for the fence at that line;
 *   - it stored about so many times in one call, or in one recovery;
 *   - its fence was the next after the fence at that line.
 *
 * Amounts are rounded to powers of four, so the patterns of any code are few. Lines are named by
 * their text, since a site's number holds in one process only.
 */
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "engine/trace/trace.h"

namespace crashgen {

/* 0 for 0, 1 for 1 to 3, 2 for 4 to 15, and so on. */
uint64_t magnitude_of(uint64_t amount);
/* The kind of @store, about how long it is, and how its ends are aligned. */
uint64_t outline_of(const Event &store);

class Patterns {
public:
	enum class Origin : uint8_t {
		calls,
		recovery,
	};

	/* In a kernel, a few lines make nearly all stores. A line then stands for its call stack.
	 */
	bool by_stack = false;

	/* Give it the calls of a run, and then the recoveries, which share their @legend. */
	void add(const Trace &trace, Origin origin, Legend &legend);
	/* In rising order. */
	std::vector<uint32_t> sorted() const;

private:
	enum class Fact : uint8_t {
		store,
		fenced_by,
		repeats,
		next_fence,
	};

	/* One thread's part of a call. Lines stand for their hashes. */
	struct Stretch {
		std::unordered_map<uint64_t, uint64_t> stores; /* how many, by line */
		std::unordered_set<uint64_t> unfenced;
		uint64_t last_fence = 0;
	};

	void add_event(const Event &event, uint64_t line, Stretch &stretch);
	void end(Stretch &stretch);
	void note(Fact fact, uint64_t line, uint64_t detail);
	uint64_t line_of_site(uint32_t site, Legend &legend);

	std::unordered_set<uint32_t> found_;
	Origin origin_ = Origin::calls;
	std::unordered_map<uint32_t, uint64_t> lines_; /* of the last calls, and their recoveries */
};

} // namespace crashgen
