// SPDX-License-Identifier: MIT
/*
 * Points 1 to 4 of the crash contract: which trees a crash may leave.
 *
 * A state is the tree that Linux has after some order of the steps. It is legal at a moment if it
 * holds every step of the calls that have returned, and none of a call that has not begun.
 */
#ifndef CRASHGEN_SUBJECTS_CONTRACT_H
#define CRASHGEN_SUBJECTS_CONTRACT_H

#include "workload.h"

namespace crashgen::subjects {

/* How many steps of each thread, from the end of set-up. */
using Progress = std::array<uint32_t, thread_count>;

/* A sync overwrite was the last step of @thread. While its call runs, the file may be torn. */
struct Tear {
	unsigned int thread;
	std::string path;
	Attributes old_attributes;
	Content old_content;
};

struct State {
	Progress progress{};
	std::string tree; /* encoded */
	std::vector<Tear> tears;
	/*
	 * In this order, a thread's last step has another result than it had on ctFS. A crash hides
	 * results, so the state is still legal, but only until that step's call returns.
	 */
	std::array<bool, thread_count> doubtful{};
	/* A whole section, in an order that the running ctFS did not end up with. */
	bool disproved = false;
};

class Contract {
public:
	explicit Contract(const Script &script) : script_(script) {}

	/* The call's thread has made @steps once the call has returned. */
	void add_call(uint32_t number, uint32_t steps);
	void add(State state);

	/* @tree is encoded. */
	std::optional<Violation> judge(std::string_view tree, const Moment &moment) const;

private:
	struct Window {
		Progress returned{}, begun{};

		bool is_running(const State &state, unsigned int thread) const
		{
			return state.progress[thread] > returned[thread];
		}
		bool holds(const State &state) const;
	};

	Window window_at(const Moment &moment) const;

	const Script &script_;
	std::vector<uint32_t> steps_after_;      /* by call */
	std::vector<std::vector<State>> states_; /* by the sum of their progress */
};

/* Whether @found is @expected, or @expected torn in the ways that @tears allow. */
bool admits(const Tree &expected, const std::vector<const Tear *> &tears, const Tree &found);

} // namespace crashgen::subjects

#endif
