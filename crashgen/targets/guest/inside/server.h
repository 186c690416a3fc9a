// SPDX-License-Identifier: MIT
/*
 * What answers the worker's requests. The agent does, but for as long as it has started a server:
 * a second process of the same program, under the target's `env` and `wrap`. That one then waits in
 * the trap itself, so no call is passed on. The agent only waits for its end, and answers the
 * request that was in hand with its status.
 */
#pragma once

#include <cstdint>
#include <ctime>
#include <string>
#include <vector>

namespace crashgen::guest {

/* What the agent runs on. A test gives it a machine that is no guest. */
struct Surroundings {
	uint8_t *mailbox;
	size_t mailbox_size;
	std::vector<std::string> server_argv; /* starts this program as a server */
	bool is_server;
	void (*wait)(); /* tells the worker that the answer is there, and waits for its next word */
	int (*set_clock)(const timespec &);
	const char *kernel_log;
	void (*forget)() = nullptr; /* what has been left in memory since its first call */
};

/* Returns only in a server, once that is to exit. */
void serve(const Surroundings &surroundings);

} // namespace crashgen::guest
