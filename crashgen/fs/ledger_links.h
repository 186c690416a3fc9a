// SPDX-License-Identifier: MIT
/* Whether links may be at given stops after a crash: the rules for names, in ledger_names.h. */
#pragma once

#include "ledger.h"

namespace crashgen::fs {

class LinkRules {
public:
	/* The stop of each link that the recovered tree has. */
	using Positions = std::map<uint32_t, uint32_t>;

	LinkRules(const Ledger &ledger, Ledger::Window window);

	/*
	 * Of @links, those that have no position are missing. @links holds all that bear on one
	 * another, but for the directories that are @settled: those are surely in the tree.
	 */
	std::optional<Violation> judge(const std::vector<uint32_t> &links, Positions positions,
				       const std::vector<bool> &settled) const;
	/* Whether a sync has put a link past this stop, whatever the other positions. */
	bool is_outdated(Ledger::StopId id, const std::vector<bool> &settled) const;
	Violation at_both(Ledger::StopId one, Ledger::StopId other) const;

private:
	/* A link has reached @stop, if the crash has left the @directory that was synced. */
	struct Floor {
		uint32_t stop;
		Ledger::Time time;
		Ledger::FileId directory;
	};

	const Ledger::Stop &stop(Ledger::StopId id) const
	{
		return ledger_.links[id.link].stops[id.stop];
	}
	const std::string &path(Ledger::StopId id) const;
	const std::string &call(Ledger::StopId id) const { return ledger_.calls[stop(id).time]; }
	bool reach(Ledger::StopId id, Positions &positions) const;
	Violation below(uint32_t link, const Floor &floor, const Positions &positions) const;
	std::optional<Violation> follow(Ledger::StopId id, Positions &positions) const;

	const Ledger &ledger_;
	std::vector<uint32_t> last_;             /* by link: the last stop that has begun */
	std::vector<std::vector<Floor>> floors_; /* by link, the latest stop first */
};

} // namespace crashgen::fs
