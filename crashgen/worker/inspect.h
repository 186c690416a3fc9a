// SPDX-License-Identifier: MIT
/* What the recording of a user's program shows with no checker. */
#pragma once

#include "worker/job.h"

namespace crashgen {

/* The `recording` answer, and then the `warning` answers. */
std::vector<std::string> inspect(const Job &job, const ProgramOptions &options);

} // namespace crashgen
