// SPDX-License-Identifier: MIT
/* Whether what a checker observed is allowed, given when the crash came. */
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace crashgen {

struct CallMarker {
	uint32_t call;
	uint32_t thread;
	bool returned; /* false where the call begins */
};

/* When the first crash came. Later crashes, in recovery, do not change what is allowed. */
struct Moment {
	std::vector<CallMarker> markers; /* all that came before it, in order */
	std::vector<uint32_t> running;   /* calls begun that have not returned */
	size_t returned = 0;             /* how many calls have returned */
	size_t labels = 0;               /* how many markers a program with no calls has passed */
	size_t events = 0;               /* how many of the trace came before it */
};

/* Where what was printed parts from one allowed output. */
struct Difference {
	std::string against; /* the name of the image that prints that */
	uint64_t line = 1;   /* in which both excerpts begin */
	std::string allowed;
	std::string found;
	bool is_cut = false; /* they end before the differences do */
	std::string fault;   /* in their place, how the dump failed on that image */
};

struct Violation {
	/*
	 * Which promise broke, such as "atomicity" or "fsck". Grouping and shrinking keep it, so it
	 * holds no path and no number.
	 */
	std::string rule;
	std::string expected; /* one line each, for the user */
	std::string found;
	/* Of a run with no crash: the call at fault. Default: the last one begun. */
	std::optional<uint32_t> call = std::nullopt;
	/* What kind of thing was found, in any workload. Default: the wording of @found. */
	std::string symptom{};
	std::vector<Difference> differences{}; /* of a dump */
	/* Of a run with no crash: if set, those with the same rule and cause are one failure. */
	std::string cause{};
};

/* The calls that a run did without, as the code under test does not have them. */
struct Lacks {
	std::set<std::string> calls;
	bool leave_nothing = false; /* no other crashed call changed anything */
};

/* The rule that a subject breaks if its recovery refuses an image. */
constexpr const char *rule_of_refusal = "recovery";

class Judge {
public:
	virtual ~Judge() = default;
	/* It must not touch the image. */
	virtual std::optional<Violation> judge(const std::string &observation,
					       const Moment &moment) = 0;
	/* In place of judge(), for a state whose check never finished. */
	virtual void note_fault(const Violation &) {}
};

} // namespace crashgen
