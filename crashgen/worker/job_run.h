// SPDX-License-Identifier: MIT
/*
 * One job, from its runs to its explained failures: record, search, shrink, explain. It is the same
 * for ctFS and for a user's program; experiment.h has what differs.
 */
#pragma once

#include "worker/answers.h"
#include "worker/experiment.h"

namespace crashgen {

struct JobResult {
	Summary summary;
	std::vector<Report> reports;
	std::map<std::string, std::string> unneeded_sites; /* with their functions */
};

/* It is often shown the coverage so far, and returns false once the job should stop. */
using Progress = std::function<bool(const Coverage &)>;

JobResult run_job(const Job &job, Workbench &bench, const Progress &progress);

/* Whether the job's state breaks @rule. It explains nothing, and so is quick. */
bool state_breaks(const Job &job, Workbench &bench, const Progress &progress,
		  const std::string &rule);

} // namespace crashgen
