// SPDX-License-Identifier: MIT
/* Threads as coroutines that switch only where they offer to, as a seed decides. */
#pragma once

#include <ucontext.h>

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "engine/trace/digest.h"
#include "record/builtin/region.h"

namespace crashgen {

class Scheduler {
public:
	static constexpr size_t max_threads = 8;

	/* Forgets any threads that were abandoned. */
	void reset(uint64_t seed);
	/* Whether the seed has mattered since. */
	bool has_chosen() const { return has_chosen_; }
	unsigned int thread() const { return thread_; }

	/* Passes on the first exception of a body. Returns false if all that are left are blocked.
	 */
	bool parallel(const std::vector<std::function<void()>> &bodies);
	void yield();
	/* Only inside parallel(). */
	void wait(const std::function<bool()> &ready);

private:
	struct Thread {
		ucontext_t context{};
		std::unique_ptr<Region> stack;
		const std::function<void()> *body = nullptr;  /* null once it has returned */
		const std::function<bool()> *ready = nullptr; /* set while it waits */
	};

	static void start();
	void prepare(Thread &thread, const std::function<void()> &body);
	/* A thread that can run, other than @last if there is one; or 0. */
	unsigned int pick(unsigned int last);
	void suspend();

	std::array<Thread, max_threads> threads_;
	size_t count_ = 0;
	unsigned int thread_ = 0;
	ucontext_t main_{};
	std::exception_ptr error_;

	Random random_{0};
	uint64_t stride_ = 1; /* the mean number of offers between switches */
	bool has_chosen_ = false;
};

} // namespace crashgen
