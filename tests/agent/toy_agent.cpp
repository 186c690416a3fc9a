// SPDX-License-Identifier: MIT
/* The agent on this machine: its trap is a byte each way on a socket, and it sets no clock. */
#include "toy_agent.h"
#include "support/posix.h"
#include "targets/guest/inside/server.h"

#include <cstdlib>

namespace {

void wait_for_worker()
{
	char byte = 0;

	if (write(toy_socket, &byte, 1) != 1 || read(toy_socket, &byte, 1) != 1)
		_exit(EXIT_SUCCESS);
}

} // namespace

int main(int argc, char **argv)
try {
	const crashgen::Mapping mailbox(toy_mailbox_size, PROT_READ | PROT_WRITE, MAP_SHARED,
					toy_mailbox);

	crashgen::guest::serve({mailbox.data(),
				toy_mailbox_size,
				{argv[0], "--serve"},
				argc > 1,
				wait_for_worker,
				[](const timespec &) { return 0; },
				"/dev/null"});
} catch (const std::exception &) {
	return EXIT_FAILURE;
}
