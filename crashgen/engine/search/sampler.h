// SPDX-License-Identifier: MIT
/* The order in which states are tried at a point that has more of them than the budget. */
#pragma once

#include <functional>

#include "engine/model/in_flight.h"

namespace crashgen {

/*
 * Decides every unit of @in_flight in one way after another, and calls @visit for each, until
 * @budget of them were new. @visit returns whether its state was.
 *
 * None and all come first. Then, taking whole stores: each alone, all but each, and pairs. Then the
 * same with lines (or whole sectors) and with units. Small and recent stores come first, so that a
 * size word is never crowded out by the data beside it. If there are more stores than turns, half
 * of the turns go to stores drawn at random, so that a loop does not try the same few at each of
 * its points. Stores that @is_background picks, if it is set, are tried alone only after all that.
 *
 * A part of the budget is held back from those stages, for random states. The first few of these
 * are drawn so that, for any two lines, one of them keeps the first line and loses the second.
 * That is what a missing fence needs in order to show, however many other stores are in flight.
 */
void sample(InFlight &in_flight, uint64_t budget, Random &random,
	    const std::function<bool()> &visit,
	    const std::function<bool(uint32_t store)> &is_background = {});

} // namespace crashgen
