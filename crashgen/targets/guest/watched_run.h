// SPDX-License-Identifier: MIT
/*
 * Runs a program of this machine on a copy of the device, and sees what it reads.
 *
 * The copy begins as one hole. A seccomp filter stops the program, with its threads and children,
 * at each system call that can reach a file's bytes. If the file is the copy, the range is noted
 * and filled in, and the call goes on. So only what is read is ever copied, the program cannot
 * change the device, and it has no way to a byte that was not noted.
 *
 * A call whose range is not plain to see has read everything. So has any program where the kernel
 * offers no such filter.
 */
#pragma once

#include "agent.h"
#include "fs/content.h"

#include <chrono>

namespace crashgen::guest {

struct WatchedRun {
	Finished finished; /* all that it printed is its output, with no path of the copy */
	std::vector<fs::Range> reads; /* in order; none that lies wholly in the one before */
};

/* The copy's path takes the place of @placeholder. Throws if the program cannot be started. */
WatchedRun run_watched(const Strings &command, std::string_view placeholder,
		       std::string_view device, std::chrono::milliseconds limit);

} // namespace crashgen::guest
