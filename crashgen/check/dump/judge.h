// SPDX-License-Identifier: MIT
/*
 * The judge of a dump: a command that recovers an image and prints its contents.
 *
 * No one says what the contents should be. The run itself shows that: a crash state must print
 * what the image prints at the boundary before the crash, or at the one after it. Those images
 * hold every store that the program had made, flushed or not. So a state that lacks a store from
 * before the first boundary prints something older, one with half an operation prints something
 * in between, and both fail.
 *
 * boundaries.h says what the boundaries are, and operations.h what threads make of them.
 */
#pragma once

#include "check/dump/references.h"

namespace crashgen::dump {

class DumpJudge final : public Comparer {
public:
	/* @first is the path of the image before any run. */
	explicit DumpJudge(std::string first);
	~DumpJudge() override;

	/* Call it before any state of a run is judged. All three must outlive that. */
	void take_run(const Trace &trace, const Recording &recording, Observer &observer);

	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;

private:
	struct Run;

	const Boundaries &boundaries() const override;
	std::shared_ptr<const Reference> reference_at_start_of(size_t stretch) override;

	std::shared_ptr<const Reference> reference(const Candidate &candidate);
	std::pair<Ruling, const Candidate *> rule_on(const std::string &printed);
	const Candidate *match(const std::string &printed, const std::vector<Candidate> &candidates,
			       bool &is_strange);
	bool is_familiar(const std::string &printed, const Cut &cut);
	bool is_doubtful(const std::string &printed);
	Violation rejection(const std::string &printed);

	std::string first_;
	std::unique_ptr<Run> run_;
};

} // namespace crashgen::dump
