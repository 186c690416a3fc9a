// SPDX-License-Identifier: MIT
/* Flushes, fences and streaming stores, in each way that one can be written. */
#include <immintrin.h>

#include "ctk/pm.h"
#include "toy.h"

__attribute__((target("avx2"))) static int stream_avx2(uint8_t *at)
{
	__m256i value = _mm256_set1_epi8((char)(uintptr_t)at);

	__asm__ volatile("" : "+x"(value));
	_mm256_stream_si256((__m256i *)at, value);
	return _mm256_movemask_epi8(
		       _mm256_cmpeq_epi8(value, _mm256_set1_epi8((char)(uintptr_t)at))) == -1;
}

static int fence_amid_work(void)
{
	uint64_t a = 1, c = 2, d = 3, di = 4, si = 5;
	double vector = 6;
	uint8_t carry;

	__asm__ volatile("stc; sfence; setc %0"
			 : "=qm"(carry), "+a"(a), "+c"(c), "+d"(d), "+D"(di), "+S"(si),
			   "+x"(vector));
	return carry && a == 1 && c == 2 && d == 3 && di == 4 && si == 5 && vector == 6;
}

__attribute__((target("clwb,clflushopt"))) int toy_instruction(uint8_t *at, int way)
{
	switch (way) {
	case 0:
		_mm_clwb(at + 9);
		break;
	case 1:
		_mm_clflushopt(at);
		break;
	case 2:
		_mm_clflush(at);
		break;
	case 3:
		__asm__ volatile("clwb 1(%0, %1, 4)" : : "r"(at), "r"(2L));
		break;
	case 4:
		__asm__ volatile(".byte 0x66; clflush %0" : "+m"(*at));
		break;
	case 5:
		__asm__ volatile(".byte 0x66; xsaveopt %0" : "+m"(*at));
		break;
	case 6:
		_mm_sfence(); /* [intrinsic] */
		break;
	case 7:
		_mm_mfence();
		break;
	case 8:
		return fence_amid_work();
	case 9:
		_mm_stream_si32((int *)at, 0);
		break;
	case 10:
		_mm_stream_si64((long long *)at, 0);
		break;
	case 11:
		__asm__ volatile("movnti %%r8d, %0" : "=m"(*(uint32_t *)at));
		break;
	case 12:
		__asm__ volatile("movnti %1, %0" : "=m"(*(uint64_t *)at) : "d"(0L));
		break;
	case 13:
		_mm_stream_si128((__m128i *)at, _mm_setzero_si128());
		break;
	case 14:
		_mm_stream_pd((double *)at, _mm_setzero_pd());
		break;
	default:
		return stream_avx2(at);
	}
	return 1;
}

typedef uint64_t __attribute__((aligned(1))) any_word;

void toy_call(enum toy_routine routine, uint8_t *to, const uint8_t *from, size_t length)
{
	if (routine == TOY_COPY)
		pm_copy(to, from, length); /* [copy] */
	if (routine == TOY_ZERO)
		pm_zero(to, length);
	if (routine == TOY_MEMCPY)
		memcpy(to, from, length);
	if (routine == TOY_WORD)
		*(any_word *)to = *(const any_word *)from;
	if (routine == TOY_FLUSH)
		pm_flush(to, length);
	if (routine == TOY_DRAIN)
		pm_drain();
}
