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

/* What cuts a call short. Its step `resume` then takes the tree as it is found. */
enum class Cut : uint8_t {
	none,
	die,      /* its process dies, and another that has the image mounted goes on */
	die_last, /* the only process dies, and a new one mounts the image */
	crash,    /* the power fails, and the image is mounted again; for set-up only */
};

struct Call {
	uint32_t number = 0; /* from 1; 0 in set-up */
	uint32_t section = 0, thread = 0;
	std::string text; /* as the user would write it */
	std::string op;
	Cut cut = Cut::none;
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
	std::string text; /* that it was parsed from */
	uint64_t image_size = 0;
	std::vector<Call> calls; /* set-up first */
	User user = User::root;
	ExplicitTimes times;
	Writers writers;
	bool keeps_pages = false;     /* whether any step keeps() */
	bool leaves_unsynced = false; /* whether a file can have bytes that wait for a sync */
	unsigned int log_slots = 0;   /* of every mkfs; 0 for the target's choice */
	bool runs_on_a_peer = false;  /* see Target::is_peer() */
	bool is_raw = false;          /* whether it runs on a bare ctk image */

	void move_to_a_peer();
	/* Whether its image has no file system before its first call. */
	bool starts_blank() const { return calls.front().op == "mkfs"; }
	/* Whether a crash at @moment may leave an image that is refused: mkfs has yet to return. */
	bool may_be_blank(const Moment &moment) const;

	/* Throws BadInput. */
	static Workload parse(const std::string &text);
};

/* For a call of the set-up that rightly gave ENOSPC: what follows would not test what was meant. */
BadInput no_room_for(const Call &call);

} // namespace crashgen::fs
