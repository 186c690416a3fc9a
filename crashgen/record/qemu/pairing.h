// SPDX-License-Identifier: MIT
/*
 * A worker and its guest never run at once, so one processor is enough for both. Left alone, Linux
 * would wake each on another, idle one, which takes longer than most turns do. So the worker binds
 * itself to the processor that it is on, and the plugin follows it there.
 *
 * Now and then the worker lets go for one turn. Linux then moves it to an idle processor if there
 * is one, and so pairs spread out with no word between them.
 */
#pragma once

#include <sched.h>

#include <chrono>

namespace crashgen::guest {

class Pairing {
public:
	Pairing() : can_bind_(!sched_getaffinity(0, sizeof(allowed_), &allowed_)) {}
	Pairing(const Pairing &) = delete;
	Pairing &operator=(const Pairing &) = delete;
	~Pairing() { let_go(); }

	/* Before each of the guest's turns. Gives the processor for it, or -1 for any. */
	int choose()
	{
		if (is_bound_ && Clock::now() > until_)
			let_go();
		else if (!is_bound_ && can_bind_)
			bind();
		return processor_;
	}

	void let_go()
	{
		if (is_bound_)
			sched_setaffinity(0, sizeof(allowed_), &allowed_);
		is_bound_ = false;
	}

private:
	using Clock = std::chrono::steady_clock;

	void bind()
	{
		cpu_set_t one{};

		processor_ = sched_getcpu();
		CPU_SET(processor_, &one);
		is_bound_ = can_bind_ = !sched_setaffinity(0, sizeof(one), &one);
		processor_ = is_bound_ ? processor_ : -1;
		until_ = Clock::now() + std::chrono::milliseconds(200);
	}

	cpu_set_t allowed_{};
	bool can_bind_;
	bool is_bound_ = false;
	int processor_ = -1;
	Clock::time_point until_;
};

} // namespace crashgen::guest
