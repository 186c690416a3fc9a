// SPDX-License-Identifier: MIT
/* One line of the worker's input. docs/crashgen.md says what each key means. */
#pragma once

#include <map>
#include <set>

#include "check/command/vetting.h"
#include "engine/search/repeats.h"
#include "engine/search/search.h"
#include "engine/trace/pmemcheck_log.h"
#include "record/run.h"
#include "record/subject.h"

namespace crashgen {

/* The state of a failure that needed no crash. */
constexpr const char *state_of_run = "run";

/* Of a program on a guest's file system. Its paths are the guest's. */
struct GuestProgram {
	std::vector<std::string> argv, environment;
	std::string directory; /* in which it and its checker start */
	std::string contents;  /* a folder that has the first contents, or nothing */
	std::string shell, helper, shim;
	bool check_has_markers = false;
};

/* The keys of a job that has a user's program in place of a subject. */
struct ProgramOptions {
	command::Options check;
	command::Surroundings surroundings;
	LogOptions log;
	/* By schedule. The first is that of the keys `schedule` and `trace`. */
	std::map<uint64_t, std::string> traces;
	std::string trace_name;
	std::string saved_as; /* where the harness will move a saved image */
	std::string source_root;
	bool fail_fast = false;
	bool fit_budget = false;
	Pace pace;
	std::optional<GuestProgram> in_guest;
};

struct Job {
	enum class Task : uint8_t {
		search,
		replay,
		fences,
		inspect,
		survey,
	};

	std::string id;
	Task task = Task::search;
	SubjectOptions subject;
	std::optional<ProgramOptions> program;
	Domain domain = Domain::adr;
	unsigned int depth = 2;
	uint64_t budget = 256;
	uint64_t schedule = 0;
	uint64_t schedules = 8;
	unsigned int audit = 0;
	unsigned int audit_every = 1;
	bool share = true;
	double timeout = 5;
	size_t max_failures = 8;
	bool patterns = false;
	bool patterns_by_stack = false;
	std::optional<RepeatOptions> repeats; /* if they are skipped */
	RecordedFiles files;                  /* of the program, or of crashgen-driver */
	std::string save_trace;
	std::string save_image;
	std::string state;
	std::string drop;
	std::string recording; /* that a failure in a guest has kept */
	std::set<std::string> skip;
};

/* Throws BadInput. The id is set first, so that the error can carry it. */
void parse_job(std::string_view line, Job &job);

SearchOptions search_options(const Job &job);

} // namespace crashgen
