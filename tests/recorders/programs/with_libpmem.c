// SPDX-License-Identifier: MIT
/* usage: with_libpmem POOL [fork] */
#include <libpmem.h>

#include "selftest.h"

int main(int argc, char **argv)
{
	int is_pmem = 0;
	char *pool = pmem_map_file(argv[1], 0, 0, 0, NULL, &is_pmem);

	NEED(pool && is_pmem);
	PUT8(pool, 1);                            /* => store 0 01 */
	pmem_persist(pool, 1);                    /* => clwb 0; fence */
	ctfs_marker("saved");                     /* => marker saved */
	pmem_memset_persist(pool + PAGE, 2, 512); /* => stream 4096 02*512; fence */
	if (argc > 2) {
		pid_t child = fork();

		PUT8(pool, 3);
		if (child)
			await(child);
	}
	return 0;
}
