/* SPDX-License-Identifier: MIT */
/* What the hooks share. They are linked into the recorded library, but not instrumented. */
#pragma once

#include "tap.h"

#define HOOK_EXPORT __attribute__((visibility("default")))

extern struct crashgen_tap tap __asm__("crashgen.tap") __attribute__((visibility("hidden")));

void hook_range_load(const volatile void *addr, size_t length);
void hook_image_store(uint64_t offset, size_t length, int streamed);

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

static inline void hook_store(const volatile void *addr, size_t length, int streamed)
{
	uint64_t offset = (uintptr_t)addr - tap.image;

	if (__builtin_expect(offset < tap.size, 0))
		hook_image_store(offset, length, streamed);
}
