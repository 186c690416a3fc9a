// SPDX-License-Identifier: MIT
/*
 * The crash search, with the user's checker for a judge.
 *
 * Nothing is known of what a checker reads, so the states of a search do not depend on its answers.
 * The search can therefore run ahead, and start a check for each job. The answers are taken in the
 * order of the states, which makes the result the same for any number of jobs.
 */
#ifndef CRASHGEN_EXTERNAL_SURVEY_H
#define CRASHGEN_EXTERNAL_SURVEY_H

#include "check/command/checks.h"
#include "engine/search/explain.h"
#include "engine/search/search.h"

namespace crashgen::external {

/* Drops the fences that can make nothing durable: each image at one is legal at the next point. */
Rules rules_without_idle_fences(const Trace &trace, Domain domain);

/*
 * Picks the stores of libpmemobj that are never flushed. It keeps its locks and pointers in the
 * pool, and those dozens of small stores would take the whole budget at every point.
 */
std::function<bool(uint32_t)> run_time_stores(const Trace &trace, const Legend &legend);

/* The most of 256, 128, 64 and 32 that keeps the run to 1,000 checks; else 32. */
uint64_t affordable_budget(const Trace &trace, Image &image, SearchOptions options);

struct Survey {
	Counts counts;
	uint64_t failing_states = 0;
	/* The first failing state of each stretch of points, but for those that look alike. */
	std::vector<State> suspects;
	std::string stopped; /* why, if it did not reach the end */
};

/* @on_state is given the number of states checked so far. */
Survey survey(const Trace &trace, Image &image, Checks &checks, SearchOptions options,
	      bool fail_fast, const std::function<void(uint64_t)> &on_state);

struct CheckFailure {
	Failure failure;
	std::string output;
	size_t markers;
};

/* Builds states again, to shrink and explain them. After two time-outs it shrinks no more. */
class Examiner final : private Checker {
public:
	Examiner(const Trace &trace, Legend &legend, Image &image, Checks &checks,
		 const Rules &rules)
		: trace_(trace), legend_(legend), image_(image), checks_(checks), rules_(rules)
	{
	}

	/* Nothing, if the checker accepts @state. Throws BadInput if there is no such state. */
	std::optional<CheckFailure> examine(const State &state, bool shrinking);
	/* Shows @inspect the image of @state, and runs no checker. */
	void build(const State &state, const std::function<void()> &inspect);

private:
	Outcome check(const Image &image) override;
	std::optional<Violation> judge(const std::string &, const Moment &) override { return {}; }
	bool exhausted() const override;

	const Trace &trace_;
	Legend &legend_;
	Image &image_;
	Checks &checks_;
	const Rules &rules_;
	size_t markers_ = 0;
	unsigned int timeouts_ = 0;
};

} // namespace crashgen::external

#endif
