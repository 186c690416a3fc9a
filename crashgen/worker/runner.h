// SPDX-License-Identifier: MIT
/*
 * The process that does job after job, and so runs the code under test.
 *
 * Each line that it sends to the supervisor starts with a tag. After a `confirm` line it waits for
 * "yes" or "no". Any other line that it is sent is a job.
 */
#pragma once

#include <csignal>

#include "support/child.h"
#include "worker/experiment.h"

namespace crashgen {

enum class Tag : char {
	progress = 'p',
	confirm = 'c',  /* the rule, state, schedule and drop of a failure */
	held = 'h',     /* an answer, which counts only if the job comes to an end */
	last = 'l',     /* the job's last answer */
	retiring = 'r', /* the same, and the runner then exits */
};

/* Does jobs until its input ends, or it is unfit for more. @stop cuts the one in hand short. */
void serve_jobs(Channel &supervisor, Workbench &bench, const volatile std::sig_atomic_t &stop);

} // namespace crashgen
