// SPDX-License-Identifier: MIT
/* AVX2's stores. selftest.h has the notation. */
#include <cpuid.h>

#include "selftest.h"

#define ONES "vpcmpeqb %%ymm0, %%ymm0, %%ymm0;"
#define LANES(mask)                                                                                \
	ONES "vpxor %%ymm1, %%ymm1, %%ymm1; vpblendd $" #mask ", %%ymm0, %%ymm1, %%ymm1;"
#define MASKED(mask) LANES(mask) "vpmaskmovd %%ymm0, %%ymm1, (%0)"
#define FAR_STREAM ONES "mov %0, %%r12; vmovntps %%xmm0, (%%r12)"

int main(int argc, char **argv)
{
	char *pool = map_pool(argv);
	unsigned int eax = 0, ebx = 0, ecx = 0, edx = 0;

	NEED(__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx));
	NEED(ebx & bit_CLWB && ebx & bit_CLFLUSHOPT && ebx & bit_AVX2);

	RUN(ONES "vmovdqu %%ymm0, (%0)", pool + 3);   /* => store 3 ff*32 */
	RUN(ONES "vmovntdq %%ymm0, (%0)", pool + 64); /* => stream 64 ff*32 */
	RUN(FAR_STREAM, pool + 128);                  /* => stream 128 ff*16 */
	RUN(MASKED(0x86), pool + 192);                /* => store 196 ff*8; store 220 ff*4 */
	RUN(MASKED(0), pool + 256);
	RUN(ONES "vpextrw $1, %%xmm0, (%0)", pool + 320); /* => store 320 ffff */
	RUN("sfence", pool);                              /* => fence */
	return 0;
}
