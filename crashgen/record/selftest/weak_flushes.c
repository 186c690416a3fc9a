// SPDX-License-Identifier: MIT
/* The flushes that need a fence. Valgrind runs them on any processor. */
#include "selftest.h"

#define INDEXED "mov %0, %%r13; mov $24, %%r12d; clwb -64(%%r13, %%r12, 8)"

int main(int argc, char **argv)
{
	char *pool = map_pool(argv);

	PUT8(pool + 64, 1);               /* => store 64 01 */
	RUN("clwb (%0)", pool + 127);     /* => clwb 64 */
	RUN("clflushopt 4160(%0)", pool); /* => clflushopt 4160 */
	RUN(INDEXED, pool);               /* => clwb 128 */
	RUN("sfence", pool);              /* => fence */
	RUN("clwb (%0)", pool);           /* => clwb 0 */
	RUN("xchg %%eax, (%0)", &argc);   /* => locked */
	return 0;
}
