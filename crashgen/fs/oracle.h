// SPDX-License-Identifier: MIT
/*
 * Repeats a history on Linux, to learn what each call must give and what a crash may leave.
 *
 * In a two-thread section it tries every order of the steps, but for those that put a step before
 * one that had ended when it began. Linux cannot undo a step, so each order starts from the set-up.
 */
#pragma once

#include "contract.h"
#include "history.h"

namespace crashgen::fs {

/*
 * Fills in @contract, or returns how the history differs from Linux in every order.
 * @on_step is called before each step on Linux. Throws BadInput for a workload that is too large to
 * follow.
 */
std::optional<Violation> consult_linux(
	const History &history, const Workload &workload, Guarantee guarantee, Contract &contract,
	const std::function<void()> &on_step = [] {});

} // namespace crashgen::fs
