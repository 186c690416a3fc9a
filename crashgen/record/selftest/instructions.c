// SPDX-License-Identifier: MIT
/* Stores, flushes and fences that every x86-64 processor has. */
#include "selftest.h"

#define ONES "pcmpeqb %%xmm0, %%xmm0;"
#define FILL "mov %0, %%rdi; mov $0xab, %%eax; mov $20, %%ecx; rep stosb"
#define COPY "mov %0, %%rdi; lea -256(%0), %%rsi; mov $2, %%ecx; rep movsq"
#define CPUID "xor %%eax, %%eax; cpuid"
#define SWAP_IF(old) "mov $" #old ", %%eax; mov $9, %%ecx; lock cmpxchg %%cx, (%0)"

int main(int argc, char **argv)
{
	char *pool = map_pool(argv);

	ctfs_marker("begin");                       /* => marker begin */
	PUT8(pool + 1, 0x11);                       /* => store 1 11 */
	PUT(uint16_t, pool + 2, 0x2233);            /* => store 2 3322 */
	PUT(uint32_t, pool + 4, 0x44);              /* => store 4 44000000 */
	PUT(uint64_t, pool + 8, 0x55);              /* => store 8 5500000000000000 */
	RUN(ONES "movdqu %%xmm0, (%0)", pool + 56); /* => store 56 ff*16 */
	RUN(FILL, pool + 128);                      /* => store 128 ab*20 by 1 */
	RUN(COPY, pool + 384);                      /* => store 384 ab*16 by 8 */
	PUT(int, &argc, 0);

	RUN("clflush (%0)", pool + 200); /* => clflush 192 */
	RUN("clflush (%0)", &argc);
	RUN("lfence", pool);
	RUN("sfence", pool); /* => fence */

	RUN(ONES "movntdq %%xmm0, (%0)", pool + 512);         /* => stream 512 ff*16 */
	RUN("mfence", pool);                                  /* => fence */
	RUN("mov $7, %%eax; movnti %%eax, (%0)", pool + 576); /* => stream 576 07000000 */
	RUN("lock addb $5, (%0)", pool + 640);                /* => locked; store 640 05 */
	RUN(SWAP_IF(4), pool + 640);
	RUN(SWAP_IF(5), pool + 640); /* => store 640 0900 */

	RUN("mov $7, %%eax; movnti %%eax, (%0)", pool + 704); /* => stream 704 07000000 */
	RUN("rdtscp; lfence", pool);
	RUN(CPUID, pool); /* => fence */
	RUN(CPUID, pool);
	return 0;
}
