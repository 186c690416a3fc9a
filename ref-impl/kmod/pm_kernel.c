// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The primitives of pm.h in the kernel. ctk always runs where it may sleep, and these are what its
 * long loops pass through, so they let other tasks run. A task switch fences, and loses no flush.
 */
#include <asm/barrier.h>
#include <asm/special_insns.h>
#include <linux/sched.h>

#include "../ctk/pm.h"

void pm_flush(const void *addr, size_t len)
{
	const char *end = (const char *)addr + len;

	/* At boot, the kernel turns clwb() into the best flush that the processor has. */
	for (const char *at = addr; at < end; at += PM_LINE - (uintptr_t)at % PM_LINE)
		clwb((void *)at);
}

void pm_drain(void)
{
	wmb();
}

static void pm_stream_word(u64 *dst, u64 value)
{
	asm volatile("movnti %1, %0" : "=m"(*dst) : "r"(value));
}

void pm_stream_copy(void *dst, const void *src, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(u64)) {
		u64 word;

		memcpy(&word, src + at, sizeof(word));
		pm_stream_word(dst + at, word);
	}
	cond_resched();
}

void pm_stream_zero(void *dst, size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(u64))
		pm_stream_word(dst + at, 0);
	cond_resched();
}

size_t pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t at = 0;

	while (at < count && !words[at])
		at++;
	return at;
}
