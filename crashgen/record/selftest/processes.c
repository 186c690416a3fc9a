// SPDX-License-Identifier: MIT
/* Threads, a fork and an exec all come out in one order. */
#include <pthread.h>

#include "selftest.h"

static char *pool;

static void start(void)
{
	PUT8(pool, 1); /* => store 0 01 */
}

static void *in_thread(void *unused)
{
	PUT8(pool, 2); /* => T1 store 0 02 */
	return unused;
}

static void in_child(char **argv)
{
	PUT8(pool, 3); /* => T2 store 0 03 */
	/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): it runs itself. */
	execl(argv[0], argv[0], argv[1], "again", NULL);
	_exit(1);
}

static void after_exec(void)
{
	PUT8(pool, 4); /* => T3 store 0 04 */
	_exit(0);
}

int main(int argc, char **argv)
{
	pthread_t thread;
	pid_t child;

	pool = map_pool(argv);
	if (argc > 2)
		after_exec();
	start();
	NEED(!pthread_create(&thread, NULL, in_thread, NULL) && !pthread_join(thread, NULL));
	child = fork();
	if (!child)
		in_child(argv);
	await(child);
	PUT8(pool, 5); /* => store 0 05 */
	return 0;
}
