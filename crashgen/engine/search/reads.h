// SPDX-License-Identifier: MIT
/* Which units in flight an outcome depended on. */
#pragma once

#include "engine/model/in_flight.h"
#include "engine/search/checker.h"

namespace crashgen {

/* An open unit whose fate changed what a load returned. */
struct Dependence {
	uint32_t fragment;
	uint32_t access; /* the index of that load */
	uint64_t unit;
};

/*
 * @outcome came from @durable with the kept units of @in_flight. Goes through its loads in order,
 * and loses each open unit that could have changed a byte which was read before it was overwritten.
 * Every choice of the units left open then gives the same loads, and so the same outcome.
 *
 * Returns the units that it lost. It may stop once there are more than @limit.
 */
std::vector<Dependence> settle_reads(InFlight &in_flight, const Image &durable,
				     const Outcome &outcome, uint64_t limit);

} // namespace crashgen
