// SPDX-License-Identifier: MIT
/* Stores that fault, and are retried or given up. selftest.h has the notation. */
#include <setjmp.h>
#include <signal.h>

#include "selftest.h"

#define FILL "mov %0, %%rdi; mov $0xab, %%eax; mov $6, %%ecx; rep stosb"

static char *pool;
static sigjmp_buf way_out;

static void unprotect(int number)
{
	mprotect(pool, POOL_SIZE, PROT_READ | PROT_WRITE);
}

static void give_up(int number)
{
	siglongjmp(way_out, 1);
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
	RUN(FILL, pool + PAGE - 2); /* => store 4094 ab*6 */

	/* The child would wait for ever if the store that was given up kept the journal's lock. */
	protect(give_up);
	if (!sigsetjmp(way_out, 1))
		PUT8(pool + PAGE + 64, 1);
	child = fork();
	if (!child) {
		PUT8(pool, 2); /* => T1 store 0 02 */
		_exit(0);
	}
	await(child);
	return 0;
}
