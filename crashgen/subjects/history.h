// SPDX-License-Identifier: MIT
/* What a workload did on ctFS, step by step. The oracle repeats it on Linux. */
#ifndef CRASHGEN_SUBJECTS_HISTORY_H
#define CRASHGEN_SUBJECTS_HISTORY_H

#include "rig_env.h"
#include "workload.h"

#include <cerrno>

namespace crashgen::subjects {

struct Event {
	Step step;
	const Call *call = nullptr;
	Outcome outcome;
	uint64_t began = 0, ended = 0; /* on a clock that every step moves */

	bool is_skipped() const { return outcome.value == -ENOSPC; }
};

/* One call, or a two-thread section. */
struct Stage {
	std::array<std::vector<Event>, thread_count> lanes;
	std::optional<Tree> tree; /* of the running ctFS afterwards, if it could be read */
};

struct History {
	std::vector<Event> setup;
	std::vector<Stage> stages;
	std::optional<Violation> violation; /* of what needs no oracle */

	/* Of all that the oracle would compare. */
	uint64_t digest() const;
};

/* Makes the calls of a workload on a mounted ctFS, between the machine's markers. */
class Performer {
public:
	Performer(const Workload &workload, const Script &script, Machine &machine, RigEnv &env,
		  Ctfs &fs, Identity identity);

	const History &perform();
	const History &history() const { return history_; }

private:
	void perform_section(size_t first, size_t end);
	void perform_call(size_t index, std::vector<Event> &events);
	void fill(size_t index);
	int64_t perform_step(Step step, const Call &call, std::vector<Event> &events);
	void look(const Call &last);

	const Workload &workload_;
	const Script &script_;
	Machine &machine_;
	RigEnv &env_;
	Ctfs &fs_;
	Identity identity_;
	Runner runner_;
	History history_;
	uint64_t clock_ = 0;
	uint64_t section_blocks_ = 0; /* that the calls of the running section touch */
};

} // namespace crashgen::subjects

#endif
