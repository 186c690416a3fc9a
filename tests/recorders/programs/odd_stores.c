// SPDX-License-Identifier: MIT
/* The rarer ways to store. selftest.h has the notation. */
#include "selftest.h"

#define ONES "pcmpeqb %%xmm0, %%xmm0;"
#define BYTES_1_2_5 "mov $0x800000808000, %%rax; movq %%rax, %%xmm1;"
#define MASKED ONES BYTES_1_2_5 "mov %0, %%rdi; maskmovdqu %%xmm1, %%xmm0"
#define FILL(count, size)                                                                          \
	"mov %0, %%rdi; mov $0x0201, %%eax; mov $" #count ", %%ecx; rep stos" #size
#define BACKWARDS "std;" FILL(3, w) "; cld"
#define PAIR(high) "xor %%eax, %%eax; mov $" #high ", %%edx; mov $1, %%ebx; mov $2, %%ecx;"
#define SWAP16(high) PAIR(high) "lock cmpxchg16b (%0)"
#define SERIALIZE ".byte 0x0f, 0x01, 0xe8"
#define STREAM4 "mov $7, %%eax; movnti %%eax, (%0); movnti %%eax, 4(%0)"
#define STREAM32 ONES "movntps %%xmm0, 16(%0); movntpd %%xmm0, (%0)"

int main(int argc, char **argv)
{
	char *pool = map_pool(argv);

	RUN("fld1; fstps (%0)", pool);      /* => store 0 0000803f */
	RUN("fld1; fstpt (%0)", pool + 16); /* => store 16 0000000000000080ff3f */
	RUN("stmxcsr (%0)", pool + 32);     /* => store 32 801f0000 */
	RUN("btsl $9, (%0)", pool + 40);    /* => store 40 00020000 */
	RUN(BACKWARDS, pool + 132);         /* => store 128 0102*3 by 2 */
	RUN(FILL(0, b), pool + 192);
	for (char *at = pool + 192; at < pool + 192 + 3L * argc; at += 3)
		RUN(FILL(3, b), at); /* => store 192 01*3 by 1; store 195 01*3 by 1 */

	RUN(SWAP16(1), pool + 256);
	RUN(SWAP16(0), pool + 256); /* => store 256 01000000000000000200000000000000 */
	RUN("mov $3, %%eax; xchg %%al, (%0)", pool + 272); /* => store 272 03 */

	RUN(MASKED, pool + 320); /* => stream 321 ffff; stream 325 ff */
	RUN(PAIR(1) "cmpxchg8b (%0)", pool + 384);
	RUN("lock orl $0, (%%rsp)", pool); /* => locked */
	RUN("lock orl $0, (%%rsp)", pool);
	RUN(STREAM4, pool + 448);  /* => stream 448 07000000; stream 452 07000000 */
	RUN(STREAM32, pool + 512); /* => stream 512 ff*32 */
	RUN("sfence", pool);       /* => fence */

	RUN(FILL(2, l), pool + 578); /* => store 578 01020000*2 by 4 */
	RUN("clflush (%0)", pool);   /* => clflush 0 */
	RUN(SERIALIZE, pool);        /* => fence */
	RUN(SERIALIZE, pool);
	return 0;
}
