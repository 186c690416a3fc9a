// SPDX-License-Identifier: MIT
/* The primitives of pm.h. A flush is reported as clwb, whatever the processor has. */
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
	return &tap;
}

HOOK_EXPORT void pm_flush(const void *addr, size_t len)
{
	uint64_t offset = (uintptr_t)addr - tap.image;

	if (offset >= tap.size || !len)
		return;
	if (len > tap.size - offset)
		tap.overrun(tap.context, offset, len);
	if (tap.recording)
		tap.flush(tap.context, offset, len, __builtin_frame_address(0));
	__asm__ volatile(""); /* No tail call: the frame must outlive the callback. */
}

HOOK_EXPORT void pm_drain(void)
{
	if (tap.recording)
		tap.fence(tap.context, __builtin_frame_address(0));
	__asm__ volatile("");
}

/* The real instructions fault on a misaligned address. */
static void require_lines(const void *dst, size_t len)
{
	if (((uintptr_t)dst | len) % PM_LINE)
		__builtin_trap();
}

HOOK_EXPORT void pm_stream_copy(void *dst, const void *src, size_t len)
{
	require_lines(dst, len);
	hook_range_load(src, len);
	hook_store(dst, len, 1);
	tap.move(dst, src, len);
}

HOOK_EXPORT void pm_stream_zero(void *dst, size_t len)
{
	require_lines(dst, len);
	hook_store(dst, len, 1);
	tap.fill(dst, 0, len);
}

HOOK_EXPORT void pm_stream64(uint64_t *dst, uint64_t value)
{
	hook_store(dst, sizeof(*dst), 1);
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

HOOK_EXPORT size_t pm_skip_zeros(const uint64_t *words, size_t count)
{
	size_t index = 0;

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
