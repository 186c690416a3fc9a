// SPDX-License-Identifier: MIT
/*
 * Chooses where a call is cut short, by a death or by a power failure.
 *
 * Schedule n cuts a run's first such call at its nth place, so the schedules go through all of
 * them. The places of a death are the call's stores to the image, its flushes, its lock operations
 * and its atomic stores to shared memory. Those of a power failure are its crash points, each
 * twice: once with all stores in flight lost, and once with a seeded choice of them. Any further
 * call of the run is cut at a seeded place.
 */
#pragma once

#include <csetjmp>

#include "engine/model/model.h"
#include "engine/trace/digest.h"

namespace crashgen {

class Cutter {
public:
	struct Plan {
		uint64_t schedule = 0;
		Domain domain = Domain::adr;
	};

	/* The bytes that a line has after a crash. */
	using Lines = std::vector<std::pair<uint64_t, Line>>;

	void reset(uint64_t seed, Plan plan);
	/* Whether the first cut has a place after the one that it took. */
	bool has_later() const { return has_later_; }

	/* Runs @body until the offer() that is its turn. */
	void die_in(const std::function<void()> &body);
	void offer()
	{
		if (!offers_left_)
			return;
		if (--offers_left_ == 0)
			die();
	}

	/* What one crash inside @trace leaves. @image is as before @trace, and stays so. */
	Lines crash_in(const Trace &trace, Image &image);

private:
	[[noreturn]] void die();

	Plan plan_;
	Random random_{0};
	unsigned int cuts_ = 0;
	bool has_later_ = false;
	uint64_t offers_left_ = 0; /* 0 unless a process is to die */
	sigjmp_buf death_{};
};

} // namespace crashgen
