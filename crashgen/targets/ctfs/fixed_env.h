// SPDX-License-Identifier: MIT
/*
 * The clock, randomness, memory and locks that libctu gets in a crash test. They give the same
 * answers in every run, so that a run can be repeated store for store. Each lock operation is a
 * point at which the machine may switch threads.
 */
#pragma once

#include "record/subject.h"

#include "ctu_env.h"

namespace crashgen::fs {

class FixedEnv {
public:
	FixedEnv();
	FixedEnv(const FixedEnv &) = delete;
	FixedEnv &operator=(const FixedEnv &) = delete;

	/* Starts afresh. After a crash, the clock is later than at any time before it. */
	void reset(Machine &machine, bool after_crash);
	/* The clock stands still between ticks. */
	void tick();

	const ctu_env *get() const { return &env_; }

private:
	static FixedEnv &self(void *context) { return *static_cast<FixedEnv *>(context); }

	ctu_env env_{};
	Machine *machine_ = nullptr;
	int64_t now_ = 0;
	uint64_t random_ = 0;
};

} // namespace crashgen::fs
