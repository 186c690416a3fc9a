// SPDX-License-Identifier: MIT
/* For pmemcheck, which must be told of a mapping, and takes every flush for clwb. */
#include "selftest.h"

enum {
	REGISTER_RANGE = 0,
	REGISTER_FILE = 1,
	FLUSH = 5,
	FENCE = 6,
};

static void request(long number, long a, long b, long c)
{
	long words[6] = {0x50430000 + number, a, b, c, 0, 0}, answer = 0;

	__asm__ volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
			 "xchgq %%rbx, %%rbx"
			 : "+d"(answer)
			 : "a"(words)
			 : "cc", "memory");
}

int main(int argc, char **argv)
{
	int fd = open_pool(argv);
	char *pool = map(NULL, POOL_SIZE, MAP_SHARED, fd, 0);

	request(REGISTER_RANGE, (long)pool, POOL_SIZE, 0);
	request(REGISTER_FILE, fd, (long)pool, POOL_SIZE);
	ctfs_marker("begin");                                 /* => marker begin */
	PUT8(pool + 1, 0x11);                                 /* => store 1 11 */
	PUT(uint64_t, pool + 8, 0x55);                        /* => store 8 5500000000000000 */
	RUN("clflush (%0)", pool + 200);                      /* => clwb 192 */
	RUN("clwb (%0)", pool + 64);                          /* => clwb 64 */
	RUN("clflushopt (%0)", pool + 128);                   /* => clwb 128 */
	RUN("sfence", pool);                                  /* => fence */
	RUN("mov $7, %%eax; movnti %%eax, (%0)", pool + 576); /* => store 576 07000000 */
	request(FLUSH, (long)pool + 576, 4, 0);               /* => clwb 576 */
	request(FENCE, 0, 0, 0);                              /* => fence */
	return 0;
}
