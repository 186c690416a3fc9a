// SPDX-License-Identifier: MIT
/* A failing state in the user's terms: calls, source lines, and what was durable and lost. */
#ifndef CRASHGEN_SEARCH_EXPLAIN_H
#define CRASHGEN_SEARCH_EXPLAIN_H

#include "search/replay.h"

namespace crashgen {

struct StoreNote {
	std::string what;
	Site site;
	std::string phase;
	uint64_t offset;
	uint64_t bytes;
	unsigned int thread;
};

struct CrashNote {
	std::string where;
	Site site; /* empty at a marker and at the end */
	std::string phase;
	unsigned int thread = 0;
	std::vector<StoreNote> durable;
	std::vector<StoreNote> lost;
};

struct CallNote {
	uint32_t call;
	std::string text;
};

struct Failure {
	std::string cause; /* holds nothing of the workload, so that it groups across them */
	Violation violation;
	State state; /* empty if the run itself went wrong */
	std::optional<CallNote> call;
	std::vector<CallNote> running;
	std::vector<CrashNote> crashes;
};

/* @replay must have a violation. */
Failure explain(Replayer &replayer, const Replay &replay, Legend &legend);

/* For what went wrong with no crash. @trace is the run as far as it came. */
Failure explain_run(const Trace &trace, Violation violation, std::optional<uint32_t> fault_site,
		    Legend &legend);

} // namespace crashgen

#endif
