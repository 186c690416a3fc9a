// SPDX-License-Identifier: MIT
/* A failing state in the user's terms: calls, source lines, and what was durable and lost. */
#pragma once

#include "engine/search/replay.h"

namespace crashgen {

struct StoreNote {
	std::string what;
	Site site;
	std::string phase;
	uint64_t offset;
	uint64_t bytes;
	unsigned int thread;
};

/* What a crash did to an event. Only a store has one of the first four. */
enum class Fate : uint8_t {
	durable, /* before the crash */
	kept,    /* in flight, and in the image */
	torn,    /* in flight, and partly lost */
	lost,
	dropped, /* a flush or fence that an audit left out */
	none,
};

struct EventNote {
	uint32_t index; /* in the trace */
	Kind kind;
	Fate fate;
	StoreNote detail; /* for a marker, @what is its text */
};

struct CrashNote {
	std::string where;
	Site site; /* empty at a marker and at the end */
	std::string phase;
	unsigned int thread = 0;
	std::vector<StoreNote> durable;
	std::vector<StoreNote> lost;
	/* The last events, and the first of the stores above wherever they lie, in order. */
	std::vector<EventNote> timeline;
	size_t events = 0; /* how many the trace has before the crash */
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
	std::string output;               /* of the checker */
	std::vector<std::string> markers; /* the last of a program's before the crash */
	size_t marker_count = 0;
};

/* @replay must have a violation. */
Failure explain(Replayer &replayer, const Replay &replay, Legend &legend);

/* For what went wrong with no crash. @trace is the run as far as it came. */
Failure explain_run(const Trace &trace, Violation violation, std::optional<uint32_t> fault_site,
		    Legend &legend);

} // namespace crashgen
