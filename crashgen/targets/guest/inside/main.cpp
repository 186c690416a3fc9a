// SPDX-License-Identifier: MIT
/* crashgen-agent PHYSICAL_ADDRESS SIZE: the one program of ours in a guest. */
#include "leftovers.h"
#include "record/qemu/trap.h"
#include "server.h"
#include "support/posix.h"

#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <filesystem>
#include <sys/syscall.h>

namespace {

/* By system calls, which a preloaded file system does not see. */
uint8_t *map_mailbox(uint64_t address, uint64_t size)
{
	using crashgen::must;

	const long memory = must(syscall(SYS_open, "/dev/mem", O_RDWR), "cannot open /dev/mem");
	const long mailbox = must(syscall(SYS_mmap, nullptr, size, PROT_READ | PROT_WRITE,
					  MAP_SHARED, memory, address),
				  "cannot map the mailbox");

	syscall(SYS_close, memory);
	return reinterpret_cast<uint8_t *>(mailbox); /* NOLINT(performance-no-int-to-ptr) */
}

int set_clock(const timespec &time)
{
	return clock_settime(CLOCK_REALTIME, &time) ? -errno : 0;
}

void forget()
{
	static const crashgen::guest::Leftovers leftovers({"/", "/dev/shm"});

	leftovers.remove();
	crashgen::guest::remove_system_v_objects();
}

} // namespace

int main(int argc, char **argv)
try {
	const bool is_server = argc == 4 && std::string(argv[3]) == "--serve";
	const uint64_t address = argc > 2 ? std::strtoull(argv[1], nullptr, 0) : 0;
	const uint64_t size = argc > 2 ? std::strtoull(argv[2], nullptr, 0) : 0;

	if ((argc != 3 && !is_server) || !address || !size) {
		std::fputs("crashgen-agent runs only in a guest of `ctfs-harness crash`\n", stderr);
		return 2;
	}

	const std::string self = is_server ? "" : std::filesystem::read_symlink("/proc/self/exe");
	uint8_t *mailbox = map_mailbox(address, size);

	if (!is_server) {
		std::puts("crashgen-agent: ready");
		std::fflush(stdout);
	}
	crashgen::guest::serve({mailbox,
				size,
				{self, argv[1], argv[2], "--serve"},
				is_server,
				guest_trap,
				set_clock,
				"/dev/kmsg",
				forget});
	return 0;
} catch (const std::exception &error) {
	std::fprintf(stderr, "crashgen-agent: %s\n", error.what());
	return 1;
}
