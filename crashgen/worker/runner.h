// SPDX-License-Identifier: MIT
/* Does one job, in the process that runs the code under test. */
#ifndef CRASHGEN_WORKER_RUNNER_H
#define CRASHGEN_WORKER_RUNNER_H

#include "worker/answers.h"
#include "worker/rig.h"

namespace crashgen {

/* A failure, and the flush or fence site that was dropped to get it, if any. */
struct Report {
	Failure failure;
	uint64_t schedule = 0;
	std::string drop;
	std::string function; /* of that site */
};

struct JobResult {
	Summary summary;
	std::vector<Report> reports;
	std::map<std::string, std::string> unneeded_sites; /* with their functions */
};

struct Runner {
	RecordedLibrary &library;
	Recorder &recorder;
	SubjectFactory &make_subject;
	Lifeline &lifeline;

	/* @on_progress gets the number of states checked so far. */
	JobResult run(const Job &job, const std::function<void(uint64_t)> &on_progress) const;
	/* Whether a replay job's state breaks @rule. It explains nothing, and so is quick. */
	bool confirm(const Job &job, const std::string &rule) const;
};

} // namespace crashgen

#endif
