// SPDX-License-Identifier: MIT
/*
 * A history is what a workload did on the target, with no crash: each step with its result, and the
 * tree after each call. The target goes first, as only it can tell how the threads interleave and
 * which steps find no space. The oracle then repeats the history on Linux.
 */
#pragma once

#include "stamps.h"
#include "workload.h"

#include <cerrno>

namespace crashgen::fs {

struct MadeStep {
	Step step;
	const Call *call = nullptr;
	StepResult result;
	uint64_t began = 0, ended = 0; /* on a clock that every step moves */
	bool is_cut =
		false; /* short, so it has no result, and may have done all, some or nothing */
	std::shared_ptr<const Tree> found = nullptr; /* by a step `resume` */

	bool is_lacking = false; /* see lacks.h */

	bool is_skipped() const { return result.value == -ENOSPC || is_lacking; }
};

/* One call, or a two-thread section. */
struct Stage {
	std::array<std::vector<MadeStep>, thread_count> lanes;
	std::optional<Tree>
		tree; /* of the running target afterwards, if it is mounted and readable */
};

struct History {
	std::vector<MadeStep> setup;
	std::optional<Tree> first_tree; /* after the set-up, as in a stage */
	std::vector<Stage> stages;
	Space empty;                        /* of a new image */
	std::optional<Violation> violation; /* of what needs no oracle */

	/* These two are of all that the oracle would compare. */
	void write(Writer &out) const;
	uint64_t digest() const;
};

/* Makes the calls of a workload on a target, between the machine's markers. */
class Performer {
public:
	Performer(const Workload &workload, Machine &machine, Target &target, Identity identity)
		: workload_(workload), machine_(machine), target_(target),
		  identity_(std::move(identity))
	{
	}

	/* Throws Broken if the target cannot be formatted, mounted or unmounted. */
	const History &perform();
	const History &history() const { return history_; }

private:
	void perform_section(size_t first, size_t end);
	void perform_call(const Call &call, std::vector<MadeStep> &lane);
	void perform_steps(const Call &call, std::vector<MadeStep> &lane);
	void perform_cut(const Call &call, std::vector<MadeStep> &lane);
	void fill(const Call &call);
	void sync_setup();
	int64_t perform_step(const Step &step, const Call &call, std::vector<MadeStep> &lane);
	void make(Stepper &stepper, MadeStep &made);
	void change_mount(const Step &step);
	void mount();
	void resume();
	std::optional<Tree> look();
	void inspect(const Call &last, int64_t began);
	Touch touch_of(const Stage &stage) const;

	const Workload &workload_;
	Machine &machine_;
	Target &target_;
	Identity identity_;
	std::optional<Stepper> stepper_; /* from the first mount on */
	History history_;
	uint64_t clock_ = 0;
	uint64_t section_blocks_ = 0;        /* that the calls of the running section touch */
	std::optional<Space> section_space_; /* as it began, if that could be measured */
	MadeStep running_;                   /* of a call that may be cut short */

	Mounting mounting_;
	bool mounted_ = false;
	bool is_new_ = false; /* the image has not been mounted since it was formatted */
	/* The step `resume` that has yet to find its tree: its lane, and its place there. */
	std::pair<std::vector<MadeStep> *, size_t> resuming_{};
	bool untidy_ = false; /* a process has died, and what it held may not be free yet */
};

} // namespace crashgen::fs
