// SPDX-License-Identifier: MIT
/*
 * A workload is a list of calls, in the canonical form that worker_text() in the Python package
 * writes. Python has checked the user's text and given the helpful messages; here a fault is only
 * refused. A script is the same calls, turned into steps as calls.txt says.
 */
#pragma once

#include "step.h"

#include <variant>

namespace crashgen::fs {

/* Thread 0 makes the calls outside a section. */
constexpr unsigned int thread_count = 3;

struct Call {
	uint32_t number = 0; /* from 1; 0 in set-up */
	uint32_t section = 0, thread = 0;
	std::string text; /* as the user would write it */
	std::string op;
	std::vector<std::variant<int64_t, std::string>> arguments;

	/* These throw BadInput if there is no such argument, or if it is out of range. */
	int64_t number_at(size_t index, int64_t low, int64_t high) const;
	const std::string &text_at(size_t index) const;
};

struct Workload {
	uint64_t image_size = 0;
	std::vector<Call> calls; /* set-up first */

	/* Throws BadInput. */
	static Workload parse(const std::string &text);
	/* Whether it runs on a bare ctk image. */
	bool is_raw() const;
};

/* For a call of the set-up that rightly gave ENOSPC: what follows would not test what was meant. */
BadInput no_room_for(const Call &call);

/* The calls of a file-system workload, as steps. */
struct Script {
	/* For each call. `fill` has an open and a write, to be repeated; `tick` has none. */
	std::vector<std::vector<Step>> steps;
	ExplicitTimes times;
	std::vector<std::string> writers; /* the call behind each pattern */
	bool keeps_pages = false;

	explicit Script(const Workload &workload);
};

} // namespace crashgen::fs
