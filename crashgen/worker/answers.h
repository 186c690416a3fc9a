// SPDX-License-Identifier: MIT
/* The lines that the worker prints. */
#pragma once

#include "engine/search/explain.h"
#include "engine/search/repeats.h"
#include "engine/search/search.h"
#include "engine/trace/patterns.h"
#include "engine/trace/warnings.h"
#include "record/library_calls.h"
#include "support/json.h"

namespace crashgen {

/* A failure, and the flush or fence site that was dropped to get it, if any. */
struct Report {
	Failure failure;
	uint64_t schedule = 0;
	std::string drop;
	std::string function;                         /* of that site */
	std::string recording{};                      /* see Experiment::kept_run() */
	std::optional<bool> confirmed = std::nullopt; /* unless a fresh process is to tell */
};

struct Summary {
	Coverage coverage;
	std::map<int, std::string> phases; /* the names of those in @coverage */
	Stop stop = Stop::none;
	std::vector<std::string> remarks;
	Patterns patterns;     /* empty unless the job asks for them */
	std::string uncrashed; /* see Experiment::uncrashed_recovery() */
	std::string marks;
	LibraryCalls library_calls;
	Signatures signatures;
	Lacks lacks;
	std::string dump = "null";        /* in JSON */
	uint64_t stores = 0, markers = 0; /* of the first run */
	uint64_t failures = 0;
	uint64_t schedules = 0;
	double seconds = 0;
};

json::Object answer(const char *type, const std::string &id);
std::string error_line(const std::string &id, const std::exception &error);
std::string progress_line(const std::string &id, const Coverage &so_far);
std::string done_line(const std::string &id, const Summary &summary);
std::string warning_line(const std::string &id, const Warning &warning);
/* A `failure` answer, or for a dropped site its `site` answer. */
std::string report_line(const std::string &id, const Report &report, bool confirmed);
std::string unneeded_site_line(const std::string &id, const std::string &site,
			       const std::string &function);

/* As a job names it. */
std::string state_name(const Failure &failure);

} // namespace crashgen
