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
#include "pm_kernel.h"

/* Whether @instruction succeeds. Its operands are %1, the memory at @at, and %2, the @value. */
/* clang-format off */
#define PM_TRY(instruction, at, value)                                                             \
	({                                                                                         \
		u64 trap_ = 0;                                                                     \
                                                                                                   \
		asm volatile("1: " instruction "\n2:\n"                                            \
			     _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_FAULT_MCE_SAFE)                     \
			     : "+a"(trap_) : "m"(*(at)), "r"(value) : "memory");                   \
		!trap_;                                                                            \
	})
/* clang-format on */

static bool pm_flush_line(const char *line)
{
	bool done;

	if (cpu_feature_enabled(X86_FEATURE_CLWB))
		done = PM_TRY("clwb %1", line, line);
	else if (cpu_feature_enabled(X86_FEATURE_CLFLUSHOPT))
		done = PM_TRY("clflushopt %1", line, line);
	else
		done = PM_TRY("clflush %1", line, line);
	if (unlikely(!done))
		ctk_media_fail(line, true);
	return done;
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
	bool done = PM_TRY("movnti %2, %1", dst, value);

	if (unlikely(!done))
		ctk_media_fail(dst, true);
	return done;
}

void pm_stream_zero(void *dst, size_t len)
{
	if (pm_has_failed(dst))
		return;
	for (size_t at = 0; at < len && pm_stream_word(dst + at, 0);)
		at += sizeof(u64);
	cond_resched();
}

/* clang-format off */
#define PM_SKIP_ZEROS(words, at, count, trap)                                                      \
	asm volatile("1: cmpq $0, (%[from], %[index], 8)\n"                                        \
		     "jne 2f\n"                                                                    \
		     "inc %[index]\n"                                                              \
		     "cmp %[end], %[index]\n"                                                      \
		     "jb 1b\n"                                                                     \
		     "2:\n" _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_FAULT_MCE_SAFE)                      \
		     : [index] "+&r"(at), "+&a"(trap)                                              \
		     : [from] "r"(words), [end] "r"(count)                                         \
		     : "cc", "memory")
/* clang-format on */

size_t pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t at = 0;
	u64 trap = 0;

	if (!count)
		return 0;
	PM_SKIP_ZEROS(words, at, count, trap);
	if (likely(!trap))
		return at;
	ctk_media_fail(&words[at], false);
	return count;
}
