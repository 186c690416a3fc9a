// SPDX-License-Identifier: MIT
/* The calls that -fsanitize=thread puts before each load and store, without its runtime. */
#include "hooks.h"

struct crashgen_tap tap = {.version = CRASHGEN_TAP_VERSION};

_Static_assert(offsetof(struct crashgen_tap, image) == 16, "filter.h has this offset");
_Static_assert(offsetof(struct crashgen_tap, size) == 24, "filter.h has this offset");
_Static_assert(offsetof(struct crashgen_tap, watched) == 32, "filter.h has this offset");
_Static_assert(offsetof(struct crashgen_tap, watched_size) == 40, "filter.h has this offset");

void hook_range_load(const volatile void *addr, size_t length)
{
	uint64_t offset = (uintptr_t)addr - tap.image;

	if (offset >= tap.size || !length)
		return;
	if (length > tap.size - offset)
		tap.overrun(tap.context, offset, length);
	hook_load(addr, length);
}

uint64_t hook_locate(uintptr_t at, uint64_t *length)
{
	uint64_t offset = at - tap.image;

	if (at - tap.window < tap.window_size)
		return tap.translate(tap.mmu, at, length);
	if (offset >= tap.size)
		return CRASHGEN_NOWHERE;
	if (*length > tap.size - offset)
		tap.overrun(tap.context, offset, *length);
	return offset;
}

void hook_report_store(uintptr_t at, uint64_t length, enum crashgen_kind kind, const void *frame)
{
	unsigned int continued = 0;

	if (at - tap.window < tap.window_size)
		tap.fill_holes(tap.mmu, at, length);
	for (uint64_t run; length; at += run, length -= run) {
		uint64_t offset;

		run = length;
		offset = hook_locate(at, &run);
		if (offset == CRASHGEN_NOWHERE)
			return;
		tap.store(tap.context, offset, run, kind | continued, frame);
		continued = CRASHGEN_CONTINUED;
	}
}

void hook_report_flush(uintptr_t at, uint64_t length, enum crashgen_kind kind, const void *frame)
{
	for (uint64_t run; length; at += run, length -= run) {
		uint64_t offset;

		run = length;
		offset = hook_locate(at, &run);
		if (offset != CRASHGEN_NOWHERE && tap.recording)
			tap.flush(tap.context, offset, run, kind, frame);
	}
}

__attribute__((noinline)) void hook_watched_store(uintptr_t at, size_t length,
						  enum crashgen_kind kind)
{
	uint64_t offset = at - tap.image;

	if (!tap.in_run && length && length <= tap.size - offset) {
		tap.store(tap.context, offset, length, kind, __builtin_frame_address(0));
	} else if (offset < tap.size || at - tap.window < tap.window_size) {
		const void *routine = hook_leave_routine();

		hook_report_store(at, length, kind, __builtin_frame_address(0));
		hook_enter_routine(routine);
	}
	__asm__ volatile(""); /* No tail call: the frame must outlive the callback. */
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the compiler's names */
/* NOLINTBEGIN(bugprone-macro-parentheses): some arguments are types */

void __tsan_init(void) {}

void __tsan_read_range(const void *addr, size_t length)
{
	hook_range_load(addr, length);
}

void __tsan_write_range(void *addr, size_t length)
{
	hook_store(addr, length, CRASHGEN_STORE);
}

#define PLAIN_HOOKS(kind, bytes)                                                                   \
	void __tsan_##kind##read##bytes(const void *addr)                                          \
	{                                                                                          \
		hook_load(addr, bytes);                                                            \
	}                                                                                          \
	void __tsan_##kind##write##bytes(void *addr)                                               \
	{                                                                                          \
		hook_store(addr, bytes, CRASHGEN_STORE);                                           \
	}

PLAIN_HOOKS(, 1)
PLAIN_HOOKS(, 2)
PLAIN_HOOKS(, 4)
PLAIN_HOOKS(, 8)
PLAIN_HOOKS(, 16)
PLAIN_HOOKS(unaligned_, 2)
PLAIN_HOOKS(unaligned_, 4)
PLAIN_HOOKS(unaligned_, 8)
PLAIN_HOOKS(unaligned_, 16)

/*
 * Threads are coroutines here, so plain accesses are atomic. A locked instruction is not reported
 * as a fence: code that needs one must say so.
 */

void __tsan_atomic_thread_fence(int order)
{
	(void)order;
}

void __tsan_atomic_signal_fence(int order)
{
	(void)order;
}

#define UPDATE_HOOK(bits, name, result)                                                            \
	uint##bits##_t __tsan_atomic##bits##_##name(volatile uint##bits##_t *addr,                 \
						    uint##bits##_t value, int order)               \
	{                                                                                          \
		uint##bits##_t old = __tsan_atomic##bits##_load(addr, order);                      \
		__tsan_atomic##bits##_store(addr, result, order);                                  \
		return old;                                                                        \
	}

#define ATOMIC_HOOKS(bits, type)                                                                   \
	type __tsan_atomic##bits##_load(const volatile type *addr, int order)                      \
	{                                                                                          \
		(void)order;                                                                       \
		hook_load(addr, sizeof(type));                                                     \
		return *addr;                                                                      \
	}                                                                                          \
	void __tsan_atomic##bits##_store(volatile type *addr, type value, int order)               \
	{                                                                                          \
		(void)order;                                                                       \
		hook_store(addr, sizeof(type), CRASHGEN_STORE);                                    \
		*addr = value;                                                                     \
		if (tap.published)                                                                 \
			tap.published(tap.context);                                                \
	}                                                                                          \
	type __tsan_atomic##bits##_compare_exchange_val(volatile type *addr, type expected,        \
							type value, int order, int failure)        \
	{                                                                                          \
		type old = __tsan_atomic##bits##_load(addr, failure);                              \
		if (old == expected)                                                               \
			__tsan_atomic##bits##_store(addr, value, order);                           \
		return old;                                                                        \
	}                                                                                          \
	int __tsan_atomic##bits##_compare_exchange_strong(volatile type *addr, type *expected,     \
							  type value, int order, int failure)      \
	{                                                                                          \
		type wanted = *expected;                                                           \
		*expected = __tsan_atomic##bits##_compare_exchange_val(addr, wanted, value, order, \
								       failure);                   \
		return *expected == wanted;                                                        \
	}                                                                                          \
	int __tsan_atomic##bits##_compare_exchange_weak(volatile type *addr, type *expected,       \
							type value, int order, int failure)        \
	{                                                                                          \
		return __tsan_atomic##bits##_compare_exchange_strong(addr, expected, value, order, \
								     failure);                     \
	}                                                                                          \
	UPDATE_HOOK(bits, exchange, value)                                                         \
	UPDATE_HOOK(bits, fetch_add, old + value)                                                  \
	UPDATE_HOOK(bits, fetch_sub, old - value)                                                  \
	UPDATE_HOOK(bits, fetch_and, (old & value))                                                \
	UPDATE_HOOK(bits, fetch_or, old | value)                                                   \
	UPDATE_HOOK(bits, fetch_xor, old ^ value)

ATOMIC_HOOKS(8, uint8_t)
ATOMIC_HOOKS(16, uint16_t)
ATOMIC_HOOKS(32, uint32_t)
ATOMIC_HOOKS(64, uint64_t)

/* NOLINTEND(bugprone-macro-parentheses) */
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
