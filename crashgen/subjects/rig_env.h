// SPDX-License-Identifier: MIT
/* The world as libctu sees it in a crash test. It gives the same answers in every run. */
#ifndef CRASHGEN_SUBJECTS_RIG_ENV_H
#define CRASHGEN_SUBJECTS_RIG_ENV_H

#include "check/subject.h"

#include "ctu_env.h"

namespace crashgen::subjects {

class RigEnv {
public:
	RigEnv();
	RigEnv(const RigEnv &) = delete;
	RigEnv &operator=(const RigEnv &) = delete;

	/* Starts afresh. After a crash, the clock is later than at any time before it. */
	void reset(Machine &machine, bool after_crash);
	/* The clock stands still between ticks. */
	void tick();

	const ctu_env *get() const { return &env_; }

private:
	static RigEnv &self(void *context) { return *static_cast<RigEnv *>(context); }

	ctu_env env_{};
	Machine *machine_ = nullptr;
	int64_t now_ = 0;
	uint64_t random_ = 0;
};

} // namespace crashgen::subjects

#endif
