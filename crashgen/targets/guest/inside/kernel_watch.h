// SPDX-License-Identifier: MIT
/*
 * Sees which calls a preloaded library passes on, as passed_calls.h defines that.
 *
 * A second process traces the thread that makes the calls, with ptrace, which needs nothing of the
 * library. It shares our memory and descriptors, so it has only counts to keep, and it ends when we
 * do. Each system call is dear under it, so it watches runs and not the checks of crash states.
 */
#pragma once

#include "targets/guest/passed_calls.h"

#include <atomic>
#include <string>
#include <sys/types.h>

namespace crashgen::guest {

/* In this process, which has LD_PRELOAD or the like. */
Preloaded what_is_preloaded();

class KernelWatch {
public:
	/* The one of this process, which is traced from then on. Throws if it cannot be. */
	static KernelWatch &start(const std::string &root);

	void begin(Request request);
	/* Who made that call, given its @result. Nobody did if it failed, or wrote no byte. */
	Maker end(int64_t result);

private:
	enum class Tracer : uint8_t {
		starting,
		attached,
		refused
	};

	KernelWatch();
	int trace();
	void look_at_call();

	long thread_;
	dev_t device_ = 0; /* of the root, if the kernel has that */
	std::atomic<Tracer> tracer_{Tracer::starting};
	std::atomic<const CallSort *> sort_{nullptr};
	std::atomic<int> own_{0}, others_{0}; /* system calls of that sort, and of the others */
};

} // namespace crashgen::guest
