// SPDX-License-Identifier: MIT
/*
 * A history is what a workload did on the target, with no crash: each step with its result, and the
 * tree after each call. The target goes first, as only it can tell how the threads interleave and
 * which steps find no space. The oracle then repeats the history on Linux.
 */
#pragma once

#include "workload.h"

#include <cerrno>

namespace crashgen::fs {

struct MadeStep {
	Step step;
	const Call *call = nullptr;
	StepResult result;
	uint64_t began = 0, ended = 0; /* on a clock that every step moves */

	bool is_skipped() const { return result.value == -ENOSPC; }
};

/* One call, or a two-thread section. */
struct Stage {
	std::array<std::vector<MadeStep>, thread_count> lanes;
	std::optional<Tree> tree; /* of the running target afterwards, if it could be read */
};

struct History {
	std::vector<MadeStep> setup;
	std::vector<Stage> stages;
	std::optional<Violation> violation; /* of what needs no oracle */

	/* Of all that the oracle would compare. */
	uint64_t digest() const;
};

/* Makes the calls of a workload on a mounted target, between the machine's markers. */
class Performer {
public:
	Performer(const Workload &workload, Machine &machine, Target &target, Identity identity)
		: workload_(workload), machine_(machine), target_(target),
		  identity_(std::move(identity)), stepper_(target.files(), workload.times)
	{
	}

	const History &perform();
	const History &history() const { return history_; }

private:
	void perform_section(size_t first, size_t end);
	void perform_call(const Call &call, std::vector<MadeStep> &lane);
	void fill(const Call &call);
	int64_t perform_step(Step step, const Call &call, std::vector<MadeStep> &lane);
	void inspect(const Call &last);

	const Workload &workload_;
	Machine &machine_;
	Target &target_;
	Identity identity_;
	Stepper stepper_;
	History history_;
	uint64_t clock_ = 0;
	uint64_t section_blocks_ = 0; /* that the calls of the running section touch */
};

} // namespace crashgen::fs
