// SPDX-License-Identifier: MIT
/*
 * A failure's cause groups it with the others of the same bug, in any workload, and its id is a
 * hash of it. So it must hold enough to tell two bugs apart, and nothing of the workload.
 *
 * A source line is not enough, as most stores are made by a few helpers. A whole stack is too much,
 * as a bug in a helper would get a cause for each caller. So the cause is the stretch of code in
 * which this kind of failure can have its bug:
 *
 *   A store was never flushed   The store and its caller. If it was made inside the persistence
 *                               interface, which promises the flush, only the lines in there.
 *   A store was not yet fenced  The store and its callers, up to the function that also led to the
 *                               crash: a fence is missing below that. And what recovery did to it.
 *   The code faulted            The line that did, and its nearest callers.
 *   Recovery left work undone   The step, and the kind of work.
 *   Nothing was lost            The rule, the symptom and the whole stack of the crash: any caller
 *                               may have done in two steps what it had to do in one.
 *   It took no crash            The same, with the stack of the call's last store.
 *
 * Where a recorder gives no callers, a loss has the line of the crash and those of the lost stores.
 */
#pragma once

#include "engine/search/failure.h"

namespace crashgen {

std::string cause_of(const Failure &failure);
/* A user's program is grouped as if it had no callers: any number of stacks can reach one bug. */
std::string cause_in_program(Failure failure);

/* What can be told of a cause before its state is shrunk: when it broke which rule, and how. */
std::string kind_of_failure(const Violation &violation, const Moment &moment, bool in_recovery);

} // namespace crashgen
