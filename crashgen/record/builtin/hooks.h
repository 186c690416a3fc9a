/* SPDX-License-Identifier: MIT */
/* What the hooks share. They are linked into the recorded library, but not instrumented. */
#pragma once

#include <stdbool.h>

#include "tap.h"

#define HOOK_EXPORT __attribute__((visibility("default")))

/* Gives the bounds of a large array that no check reads, so that sharer.cpp need not compare it. */
#define HOOK_SCRATCH(name, array) HOOK_EXPORT const void *const name[2] = {(array), &(array) + 1}

extern struct crashgen_tap tap __asm__("crashgen.tap") __attribute__((visibility("hidden")));

void hook_range_load(const volatile void *addr, size_t length);
void hook_watched_store(uintptr_t at, size_t length, enum crashgen_kind kind);

/*
 * The offset in the image of the byte at @at, or CRASHGEN_NOWHERE. Cuts *@length down to the bytes
 * for which the answer holds.
 */
uint64_t hook_locate(uintptr_t at, uint64_t *length);
/* These report a range, in the image or the window, as one event for each physical run. */
void hook_report_store(uintptr_t at, uint64_t length, enum crashgen_kind kind, const void *frame);
void hook_report_flush(uintptr_t at, uint64_t length, enum crashgen_kind kind, const void *frame);

/*
 * hooks_x86.c. Between these two a real routine runs, whose instructions are placed at @frame and
 * joined where they can be. Leaving reports what is left, and gives that frame, or NULL outside.
 */
void hook_enter_routine(const void *frame);
const void *hook_leave_routine(void);
void hook_take_back(void);

/* hooks_host.c */
void hook_choose(const char *flush, const char *copy);
/* Whether the image is to act as one on a disk, where no instruction makes a store durable. */
bool hook_on_disk(void);

/* @length must not run past the end of the image, unless the load will then fault. */
static inline void hook_load(const volatile void *addr, uint64_t length)
{
	uint64_t offset = (uintptr_t)addr - tap.image;

	if (offset >= tap.size)
		return;
	if (tap.marks[offset / 8] != tap.epoch || offset % 8 + length > 8) {
		*tap.cursor++ = offset | length << CRASHGEN_ACCESS_LENGTH_SHIFT;
		if (length >= 8 && offset % 8 == 0)
			tap.marks[offset / 8] = tap.epoch;
	}
	if (__builtin_expect(!--tap.fuel, 0))
		tap.out_of_fuel(tap.context);
}

static inline void hook_store(const volatile void *addr, size_t length, enum crashgen_kind kind)
{
	if (__builtin_expect((uintptr_t)addr - tap.watched < tap.watched_size, 0))
		hook_watched_store((uintptr_t)addr, length, kind);
}
