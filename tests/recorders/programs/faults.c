// SPDX-License-Identifier: MIT
/* Stores that fault, and are retried or fatal. selftest.h has the notation. */
#include <signal.h>
#include <sys/resource.h>

#include "selftest.h"

#define FILL "mov %0, %%rdi; mov $0xab, %%eax; mov $6, %%ecx; rep stosb"

static char *pool;

static void unprotect(int number)
{
	mprotect(pool, POOL_SIZE, PROT_READ | PROT_WRITE);
}

static void protect(void (*handler)(int))
{
	struct sigaction action = {.sa_handler = handler};

	NEED(!sigaction(SIGSEGV, &action, NULL) && !mprotect(pool + PAGE, PAGE, PROT_READ));
}

int main(int argc, char **argv)
{
	pid_t child;

	pool = map_pool(argv);
	protect(unprotect);
	RUN(FILL, pool + PAGE - 2); /* => store 4094 ab*6 by 1 */

	/* The child must not take the journal's lock to its grave. */
	protect(SIG_DFL);
	NEED(!setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
	child = fork();
	if (!child)
		PUT8(pool + PAGE + 64, 1);
	NEED(child > 0 && waitpid(child, NULL, 0) == child);
	PUT8(pool, 2); /* => store 0 02 */
	return 0;
}
