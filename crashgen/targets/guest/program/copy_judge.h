// SPDX-License-Identifier: MIT
/*
 * The judge of a dump on a file system. As in check/dump/judge.h, a crash state must print what the
 * dump does at the boundary before the crash or at the one after it. But what stands for a boundary
 * is the copy of the directory that was taken there: all that the program had written, durable or
 * not, as if it had been killed while the machine ran on.
 *
 * The boundaries are the program's markers, or else its syncs. SQLite syncs its database while the
 * journal still stands, so the dump rolls that copy back, and every copy prints whole transactions.
 * With no journal, it syncs once for each transaction. Half of one then matches no copy.
 */
#pragma once

#include <functional>

#include "check/dump/comparer.h"
#include "diary.h"

namespace crashgen::program {

class CopyJudge final : public dump::Comparer {
public:
	/* Runs the dump on a directory that holds a copy. */
	using Dump = std::function<dump::Reference(const std::string &copy)>;

	/* Both must outlive the judging. Throws BadInput if the diary lacks a copy. */
	CopyJudge(const Trace &trace, const Diary &diary, Dump dump);

	/* The trace and the diary are now those of another run. The counts go on. */
	void take_run();

	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;

private:
	const dump::Boundaries &boundaries() const override { return boundaries_; }
	std::shared_ptr<const dump::Reference> reference_at_start_of(size_t stretch) override;
	bool is_crowded(size_t stretch) const;

	const Diary &diary_;
	const Dump dump_;
	dump::Boundaries boundaries_;
	std::vector<const Halt *> halts_;                                /* by boundary */
	std::map<size_t, std::shared_ptr<const dump::Reference>> known_; /* by copy */
	size_t bytes_ = 0;
	std::vector<uint32_t> makers_; /* the threads that make boundaries, in order */
};

} // namespace crashgen::program
