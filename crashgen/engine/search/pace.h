// SPDX-License-Identifier: MIT
/* How much of a run is searched, where there is only that run and each check is slow. */
#pragma once

#include <chrono>
#include <memory>

#include "engine/search/region.h"

namespace crashgen {

/* Work is counted as in Outcome::work: in microseconds of one processor, but by no clock. */
constexpr uint64_t second_of_work = 1000000;

struct Allowances {
	size_t short_run = 1000; /* points. Such a run is searched in order, and in full */
	uint64_t cheap_run = 120 * second_of_work; /* so is one whose points cost no more */
	uint64_t new_points = 45 * second_of_work; /* up to this, their budget is raised */
	uint64_t repeats = 20 * second_of_work;

	/* The same for the repeats in recoveries. */
	uint64_t first_recoveries = 3 * second_of_work; /* of a short run, searched as they come */
	uint64_t cheap_recoveries = 15 * second_of_work;
	uint64_t recoveries = 5 * second_of_work;
};

struct Experience; /* pacer.h */
class Repeats;     /* repeats.h */

struct Pace {
	using Clock = std::chrono::steady_clock;

	MarkedRegion region;
	bool all_repeats = false;
	bool has_stacks = true;  /* if not, no point of the run can be shown to be a repeat */
	bool fit_budget = false; /* a point may get less than the budget */
	/* If set, it takes the place of the allowances. */
	std::optional<Clock::time_point> deadline;
	Allowances allowances;
	/*
	 * Set for a run that is one of many, with what the others search. It goes in order, its new
	 * calls in full, and a few hangs end it.
	 */
	Repeats *repeats = nullptr;

	/* Runs whose sites have the same numbers share all of this, as schedules do. */
	size_t runs = 1;
	std::shared_ptr<Experience> experience; /* if null, the search begins with none */
};

inline Pace pace_among_many(Repeats &repeats)
{
	Pace pace;

	pace.repeats = &repeats;
	pace.allowances = {SIZE_MAX, 0, 0, 0, 0, 0, 0};
	return pace;
}

} // namespace crashgen
