// SPDX-License-Identifier: MIT
/* One line of the worker's input. docs/crashgen.md says what each key means. */
#ifndef CRASHGEN_WORKER_JOB_H
#define CRASHGEN_WORKER_JOB_H

#include <set>

#include "check/subject.h"
#include "engine/model/model.h"
#include "support/json.h"

namespace crashgen {

/* The state of a failure that needed no crash. */
constexpr const char *state_of_run = "run";

struct Job {
	enum class Task : uint8_t {
		search,
		replay,
		fences,
	};

	std::string id;
	Task task = Task::search;
	SubjectOptions subject;
	Domain domain = Domain::adr;
	unsigned int depth = 2;
	uint64_t budget = 256;
	uint64_t schedule = 0;
	uint64_t schedules = 8;
	unsigned int audit = 0;
	double timeout = 5;
	size_t max_failures = 8;
	std::string trace; /* of crashgen-driver, to search in place of the built-in one */
	std::string pool;  /* the image that the driver left */
	std::string save_trace;
	std::string save_image;
	std::string state;
	std::string drop;
	std::set<std::string> skip;
};

/* Throws BadInput. The id is set first, so that the error can carry it. */
void parse_job(std::string_view line, Job &job);

} // namespace crashgen

#endif
