// SPDX-License-Identifier: MIT
/* RLIMIT_FSIZE. libctu keeps to the limit; we tell it of each change, and raise the signal. */
#include <sys/resource.h>

#include "calls.h"

static uint64_t size_limit(void)
{
	struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};

	kernel(SYS_prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
	return limit.rlim_cur;
}

/* A child of vfork has its parent's mount, and so its limit until exec. */
void size_limit_update(void)
{
	if (!self.borrower)
		ctu_set_size_limit(fs, size_limit());
}

/* setrlimit and prlimit64. */
long do_set_limit(struct request *request)
{
	const long *arg = &request->arg[request->number == SYS_prlimit64];
	long result;

	if ((unsigned int)arg[0] != RLIMIT_FSIZE || !arg[1])
		return RESULT_PASS;
	result = kernel_call(request->number, request->arg);
	size_limit_update();
	return result;
}

/* A file that is too large for ctFS itself earns no signal. */
void size_limit_passed(void)
{
	siginfo_t info = {.si_signo = SIGXFSZ, .si_code = SI_USER};

	if (size_limit() > ctu_max_file_size(fs))
		return;
	info.si_pid = (pid_t)kernel(SYS_getpid, 0);
	info.si_uid = kernel(SYS_getuid, 0);
	signal_send_self(SIGXFSZ, &info);
}
