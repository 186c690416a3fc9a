// SPDX-License-Identifier: MIT
#include "mounted_files.h"

#include <csetjmp>
#include <csignal>
#include <cstring>

namespace crashgen::guest {

/* It is the page fault that is to find the blocks. One that finds none raises SIGBUS. */
int64_t MountedFiles::copy_to_mapping(int, uint8_t *to, const void *buf, off_t, off_t len, mode_t)
{
	static sigjmp_buf refused;
	struct sigaction leave{}, usual{};
	volatile int64_t result = -ENOSPC;

	leave.sa_handler = [](int) { siglongjmp(refused, 1); };
	sigaction(SIGBUS, &leave, &usual);
	if (!sigsetjmp(refused, 1)) { /* NOLINT(cert-err52-cpp) */
		std::memcpy(to, buf, len);
		result = len;
	}
	sigaction(SIGBUS, &usual, nullptr);
	return result;
}

} // namespace crashgen::guest
