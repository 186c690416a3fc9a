// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The primitives of pm.h in the kernel. ctk always runs where it may sleep, and these are what its
 * long loops pass through, so they let other tasks run. A task switch fences, and loses no flush.
 * Each survives a bad page, as pm_kernel.h says.
 */
#include <asm/barrier.h>
#include <asm/cpufeature.h>
#include <linux/sched.h>

#include "../ctk/pm.h"

/* After a failure it goes on at the C label `failed`. */
/* clang-format off */
#define PM_MAY_FAIL(instruction, ...)                                                              \
	asm goto("1: " instruction "\n" _ASM_EXTABLE_TYPE(1b, %l[failed], EX_TYPE_DEFAULT_MCE_SAFE) \
		 : : __VA_ARGS__ : "memory" : failed)
/* clang-format on */

static bool pm_flush_line(const char *line)
{
	if (cpu_feature_enabled(X86_FEATURE_CLWB))
		PM_MAY_FAIL("clwb %0", "m"(*line));
	else if (cpu_feature_enabled(X86_FEATURE_CLFLUSHOPT))
		PM_MAY_FAIL("clflushopt %0", "m"(*line));
	else
		PM_MAY_FAIL("clflush %0", "m"(*line));
	return true;
failed:
	ctk_media_fail(line, true);
	return false;
}

void pm_flush(const void *addr, size_t len)
{
	const char *end = (const char *)addr + len;

	for (const char *at = addr; at < end && pm_flush_line(at);)
		at += PM_LINE - (uintptr_t)at % PM_LINE;
}

void pm_drain(void)
{
	wmb();
}

/*
 * Copies whole words, and returns how far it got. A load that fails sets @trap, and a store does
 * not. The loops of this file are each in one piece, so that a word costs no more than unguarded.
 */
/* clang-format off */
#define PM_COPY_WORDS(store, dst, src, len, trap)                                                  \
	({                                                                                         \
		u64 at_ = 0, word_;                                                                \
                                                                                                   \
		asm volatile("1: movq (%[from], %[at]), %[word]\n"                                 \
			     "2: " store " %[word], (%[to], %[at])\n"                              \
			     "addq $8, %[at]\n"                                                    \
			     "cmpq %[end], %[at]\n"                                                \
			     "jb 1b\n"                                                             \
			     "3:\n"                                                                \
			     _ASM_EXTABLE_TYPE(1b, 3b, EX_TYPE_FAULT_MCE_SAFE)                     \
			     _ASM_EXTABLE_TYPE(2b, 3b, EX_TYPE_DEFAULT_MCE_SAFE)                   \
			     : [at] "+&r"(at_), [word] "=&r"(word_), "+&a"(trap)                   \
			     : [to] "r"(dst), [from] "r"(src), [end] "r"(len)                      \
			     : "cc", "memory");                                                    \
		at_;                                                                               \
	})
/* clang-format on */

/* The source may be the image too: a page of the log. */
static __always_inline bool pm_copy_words(void *dst, const void *src, size_t len, bool stream)
{
	u64 trap = 0, done;

	if (!len)
		return true;
	done = stream ? PM_COPY_WORDS("movnti", dst, src, len, trap)
		      : PM_COPY_WORDS("movq", dst, src, len, trap);
	if (unlikely(done < len))
		ctk_media_fail((trap ? src : dst) + done, !trap);
	return done >= len;
}

void pm_get(void *dst, const void *src, size_t len)
{
	if (!pm_copy_words(dst, src, len, false))
		memset(dst, 0, len);
}

void pm_put(void *dst, const void *src, size_t len)
{
	if (!pm_has_failed(dst))
		pm_copy_words(dst, src, len, false);
}

void pm_stream_copy(void *dst, const void *src, size_t len)
{
	if (!pm_has_failed(dst))
		pm_copy_words(dst, src, len, true);
	cond_resched();
}

static __always_inline bool pm_stream_word(u64 *dst, u64 value)
{
	PM_MAY_FAIL("movnti %1, %0", "m"(*dst), "r"(value));
	return true;
failed:
	ctk_media_fail(dst, true);
	return false;
}

void pm_stream_zero(void *dst, size_t len)
{
	if (pm_has_failed(dst))
		return;
	for (size_t at = 0; at < len && pm_stream_word(dst + at, 0);)
		at += sizeof(u64);
	cond_resched();
}

size_t pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t at = 0;
	u64 trap = 0;

	if (!count)
		return 0;
	asm volatile("1: cmpq $0, (%[words], %[at], 8)\n"
		     "jne 2f\n"
		     "inc %[at]\n"
		     "cmp %[count], %[at]\n"
		     "jb 1b\n"
		     "2:\n" _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_FAULT_MCE_SAFE)
		     : [at] "+&r"(at), "+&a"(trap)
		     : [words] "r"(words), [count] "r"(count)
		     : "cc", "memory");
	if (likely(!trap))
		return at;
	ctk_media_fail(&words[at], false);
	return count;
}
