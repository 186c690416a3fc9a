/* SPDX-License-Identifier: MIT */
/*
 * How a recorded library talks to the process that loaded it. The library is linked without libc,
 * so this structure is its only way out, and its linker refuses any call that would go round it.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define CRASHGEN_TAP_VERSION 1
#define CRASHGEN_ACCESS_LENGTH_SHIFT 31

/* @frame is the frame pointer of the hook. */
struct crashgen_tap {
	uint32_t version;
	uint32_t recording;        /* if 0, flushes, fences and phases are not reported */
	const char *const *phases; /* their names, up to a NULL; the first is that of no phase */

	uintptr_t image;
	uint64_t size;

	/*
	 * Loads from the image are logged here, as offset | length << 31. Only the first access to
	 * a byte matters, so a word whose mark is @epoch has been accessed whole and is logged no
	 * more.
	 */
	uint64_t *cursor;
	uint8_t *marks;
	uint8_t epoch;
	uint64_t fuel; /* accesses left, logged or not; the log has room for them */

	void *context;
	void (*out_of_fuel)(void *context);
	/* These two come before the access. */
	void (*store)(void *context, uint64_t offset, uint64_t length, int streamed, void *frame);
	void (*overrun)(void *context, uint64_t offset, uint64_t length);
	void (*flush)(void *context, uint64_t offset, uint64_t length, void *frame);
	void (*fence)(void *context, void *frame);
	void (*phase_enter)(void *context, unsigned int phase);
	void (*phase_leave)(void *context);

	void *(*move)(void *to, const void *from, size_t length);
	void *(*fill)(void *to, int byte, size_t length);
	int (*compare)(const void *a, const void *b, size_t length);
	const void *(*find)(const void *in, int byte, size_t length);
	size_t (*measure)(const char *text, size_t most);
	int (*format)(char *to, size_t size, const char *format, va_list arguments);
};
