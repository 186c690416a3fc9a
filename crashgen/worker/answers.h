// SPDX-License-Identifier: MIT
/* The lines that the worker prints. */
#ifndef CRASHGEN_WORKER_ANSWERS_H
#define CRASHGEN_WORKER_ANSWERS_H

#include "engine/search/explain.h"
#include "engine/search/search.h"
#include "engine/trace/warnings.h"
#include "support/json.h"

namespace crashgen {

struct Summary {
	Coverage coverage;
	bool complete = true;
	uint64_t failures = 0;
	uint64_t schedules = 0;
	double seconds = 0;
};

json::Object answer(const char *type, const std::string &id);
std::string error_line(const std::string &id, const char *kind, const std::string &message);
json::Object &add_counts(json::Object &object, const Counts &counts);
std::string done_line(const std::string &id, const Summary &summary, const Legend &legend);
std::string warning_line(const std::string &id, const Warning &warning);

/* Adds every key of a failure but "confirmed". */
json::Object &add_failure(json::Object &object, const Failure &failure, uint64_t schedule);

} // namespace crashgen

#endif
