// SPDX-License-Identifier: MIT
/*
 * The worker's first process. It never runs the code under test, so each child that it forks is
 * fresh. One child, the runner, does job after job. If a check kills it, the job starts again in a
 * new runner that takes the death as that image's outcome. Another child confirms each failure.
 */
#pragma once

#include "worker/experiment.h"

namespace crashgen {

/* The whole of a worker's main(). */
int worker_main(int argc, char **argv, SubjectFactory &make_subject,
		GuestExperimentFactory *make_program = nullptr);

} // namespace crashgen
