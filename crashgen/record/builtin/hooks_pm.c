// SPDX-License-Identifier: MIT
/*
 * The primitives of pm.h. The linker sends each call of one here, and gives the real routine, that
 * of libctu/host/pm_x86.c, another name.
 *
 * The calls that are crashed get the real routine, instruction by instruction. The set-up and the
 * check of each crash state, where the time goes, get a stand-in: it does what pm.h promises, in
 * one event, and a flush is a clwb.
 */
#include <emmintrin.h>

#include "ctk/pm.h"
#include "hooks.h"

static const char *const phases[] = {
	"call",
	[1 + PM_PHASE_PPT] = "ppt",
	[1 + PM_PHASE_PSWAP] = "pswap",
	[1 + PM_PHASE_LOG_WRITE] = "log write",
	[1 + PM_PHASE_LOG_COMMIT] = "log commit",
	[1 + PM_PHASE_LOG_APPLY] = "log apply",
	[1 + PM_PHASE_RECOVERY] = "recovery",
	NULL,
};

HOOK_EXPORT struct crashgen_tap *crashgen_get_tap(void)
{
	tap.phases = phases;
	tap.choose = hook_choose;
	tap.take_back = hook_take_back;
	return &tap;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */

/* Weak, as an edit may have made one of them inline. Nothing calls its wrapper then. */
#define WRAP(name)                                                                                 \
	extern __typeof__(name) __real_##name __attribute__((weak));                               \
	__typeof__(name) __wrap_##name

WRAP(pm_flush);
WRAP(pm_drain);
WRAP(pm_stream_copy);
WRAP(pm_stream_zero);
WRAP(pm_stream64);
WRAP(pm_skip_zeros);

/* In a call that is crashed, makes @call and is true. */
#define RAN_REAL(call)                                                                             \
	(tap.in_run && tap.recording &&                                                            \
	 (hook_enter_routine(__builtin_frame_address(0)), __real_##call, hook_leave_routine(), 1))

void __wrap_pm_flush(const void *addr, size_t len)
{
	if (!RAN_REAL(pm_flush(addr, len)))
		hook_report_flush((uintptr_t)addr, len, CRASHGEN_CLWB, __builtin_frame_address(0));
	__asm__ volatile(""); /* No tail call: the frame must outlive the callback. */
}

void __wrap_pm_drain(void)
{
	if (!RAN_REAL(pm_drain()) && tap.recording)
		tap.fence(tap.context, __builtin_frame_address(0));
	__asm__ volatile("");
}

/* The real instructions fault on a misaligned address, but only the widest on every one. */
static void require_lines(const void *dst, size_t len)
{
	if (((uintptr_t)dst | len) % PM_LINE)
		__builtin_trap();
}

void __wrap_pm_stream_copy(void *dst, const void *src, size_t len)
{
	require_lines(dst, len);
	if (RAN_REAL(pm_stream_copy(dst, src, len)))
		return;
	hook_range_load(src, len);
	hook_store(dst, len, CRASHGEN_STREAM);
	tap.move(dst, src, len);
}

void __wrap_pm_stream_zero(void *dst, size_t len)
{
	require_lines(dst, len);
	if (RAN_REAL(pm_stream_zero(dst, len)))
		return;
	hook_store(dst, len, CRASHGEN_STREAM);
	tap.fill(dst, 0, len);
}

void __wrap_pm_stream64(uint64_t *dst, uint64_t value)
{
	if (RAN_REAL(pm_stream64(dst, value)))
		return;
	hook_store(dst, sizeof(*dst), CRASHGEN_STREAM);
	*dst = value;
}

/* @count is even. */
static inline int are_zeros(const uint64_t *words, size_t count)
{
	__m128i any = _mm_setzero_si128();

#pragma GCC unroll 16
	for (size_t i = 0; i < count; i += 2)
		any = _mm_or_si128(any, _mm_loadu_si128((const __m128i *)(words + i)));
	return _mm_movemask_epi8(_mm_cmpeq_epi8(any, _mm_setzero_si128())) == 0xffff;
}

size_t __wrap_pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t index = 0;

	if (tap.in_run && tap.recording)
		return __real_pm_skip_zeros(words, count);
	if (count && !words[0]) {
		while (count - index >= 32 && are_zeros(words + index, 32))
			index += 32;
		while (count - index >= 4 && are_zeros(words + index, 4))
			index += 4;
	}
	while (index < count && !words[index])
		index++;
	hook_range_load(words, sizeof(*words) * (index < count ? index + 1 : count));
	return index;
}

/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

HOOK_EXPORT void pm_phase_enter(enum pm_phase phase)
{
	if (tap.recording)
		tap.phase_enter(tap.context, 1 + phase);
}

HOOK_EXPORT void pm_phase_leave(void)
{
	if (tap.recording)
		tap.phase_leave(tap.context);
}
