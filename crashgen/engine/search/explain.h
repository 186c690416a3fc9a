// SPDX-License-Identifier: MIT
/* Puts a failing state in the user's terms. */
#pragma once

#include "engine/search/failure.h"
#include "engine/search/replay.h"

namespace crashgen {

/* Recovers the image that is in place, leaves it as it was, and gives the events, if it can. */
using RecordRecovery = std::function<std::optional<Trace>()>;

/* @replay must have a violation. The stores of the run are still to be given to name_stores(). */
Failure explain(Replayer &replayer, const Replay &replay, Legend &legend,
		const RecordRecovery &record_recovery = {});

/* For what went wrong with no crash. @trace is the run as far as it came. */
Failure explain_run(const Trace &trace, Violation violation, std::optional<uint32_t> fault_site,
		    Legend &legend);

} // namespace crashgen
