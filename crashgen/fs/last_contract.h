// SPDX-License-Identifier: MIT
/*
 * A workload runs in `sync` and then in `strict`, and its calls mostly answer the same in both.
 * Linux would then be given the same steps twice, and be compared with the same answers. So the
 * contract of the first run serves the second, less the torn writes that only `sync` allows.
 */
#pragma once

#include "contract.h"
#include "history.h"

namespace crashgen::fs {

class LastContract {
public:
	/* As consult_linux(), but that Linux is not asked what it has just answered. */
	std::optional<Violation> consult(const History &history, const Workload &workload,
					 Guarantee guarantee, Contract &contract,
					 const std::function<void()> &on_step);

private:
	std::string question_; /* the workload and its history; empty if there is none */
	Writers no_writers_;
	Contract contract_{no_writers_};
};

} // namespace crashgen::fs
