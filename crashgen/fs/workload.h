// SPDX-License-Identifier: MIT
/*
 * A workload is a list of calls, in the canonical form that worker_text() in the Python package
 * writes. Python has checked the user's text and given the helpful messages; here a fault is only
 * refused. Each call is turned into steps, as calls.txt says.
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
	/* `fill` has an open and a write, to be repeated. `tick` and the raw calls have none. */
	std::vector<Step> steps;

	/* These throw BadInput if there is no such argument, or if it is out of range. */
	int64_t number_at(size_t index, int64_t low, int64_t high) const;
	const std::string &text_at(size_t index) const;
};

/* The call behind each pattern. It may be empty. */
using Writers = std::vector<std::string>;

struct Workload {
	uint64_t image_size = 0;
	std::vector<Call> calls; /* set-up first */
	ExplicitTimes times;
	Writers writers;
	bool keeps_pages = false; /* whether any step keeps() */
	bool is_raw = false;      /* whether it runs on a bare ctk image */

	/* Throws BadInput. */
	static Workload parse(const std::string &text);
};

/* For a call of the set-up that rightly gave ENOSPC: what follows would not test what was meant. */
BadInput no_room_for(const Call &call);

} // namespace crashgen::fs
