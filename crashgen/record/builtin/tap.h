/* SPDX-License-Identifier: MIT */
/*
 * How a recorded library talks to the process that loaded it. The library is linked without libc,
 * so this structure is its only way out, and its linker refuses any call that would go round it.
 */
#pragma once

#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#define CRASHGEN_TAP_VERSION 3
#define CRASHGEN_ACCESS_LENGTH_SHIFT 31

/* The offset of an address that has no byte of the image behind it. */
#define CRASHGEN_NOWHERE UINT64_MAX

/* Those of crashgen::Kind that hooks report, with its values. instructions.h has them too. */
enum crashgen_kind {
	CRASHGEN_STORE = 0,
	CRASHGEN_STREAM = 1,
	CRASHGEN_CLWB = 2,
	CRASHGEN_CLFLUSHOPT = 3,
	CRASHGEN_CLFLUSH = 4,
	CRASHGEN_FENCE = 5,
	CRASHGEN_MSYNC = 7,
};

/* Added to the kind of each part of a store but the first. None of them has been made yet. */
#define CRASHGEN_CONTINUED 256U

/* @frame is the frame pointer of the hook. */
struct crashgen_tap {
	uint32_t version;
	uint32_t recording;        /* if 0, flushes, fences and phases are not reported */
	const char *const *phases; /* their names, up to a NULL; the first is that of no phase */

	uintptr_t image;
	uint64_t size;
	/* A store outside these bounds is of no interest. They hold the image and the window. */
	uintptr_t watched;
	uint64_t watched_size;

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
	void (*store)(void *context, uint64_t offset, uint64_t length, unsigned int kind,
		      const void *frame);
	void (*overrun)(void *context, uint64_t offset, uint64_t length);
	void (*flush)(void *context, uint64_t offset, uint64_t length, unsigned int kind,
		      const void *frame);
	void (*fence)(void *context, const void *frame);
	void (*phase_enter)(void *context, unsigned int phase);
	void (*phase_leave)(void *context);
	/* If set, it follows each atomic store to a watched address, in the image or not. */
	void (*published)(void *context);

	/* Set during a run, whose recorded calls go through the real routines: see hooks_pm.c. */
	uint32_t in_run;
	/* The library sets these two. The names are those of CTU_FLUSH and CTU_COPY, or "disk". */
	void (*choose)(const char *flush, const char *copy);
	/* After a fault: takes back the stores that were made but not yet reported. */
	void (*take_back)(void);

	/* Other addresses for pages of the image, as an MMU gives them; or none. */
	uintptr_t window;
	uint64_t window_size;
	void *mmu;
	/* Gives an offset, and cuts *@length to what follows on there, or to the hole. */
	uint64_t (*translate)(void *mmu, uintptr_t at, uint64_t *length);
	/* Comes before a store. It may run recorded code, and other threads. */
	void (*fill_holes)(void *mmu, uintptr_t at, uint64_t length);

	void *(*move)(void *to, const void *from, size_t length);
	void *(*fill)(void *to, int byte, size_t length);
	int (*compare)(const void *a, const void *b, size_t length);
	const void *(*find)(const void *in, int byte, size_t length);
	size_t (*measure)(const char *text, size_t most);
	int (*format)(char *to, size_t size, const char *format, va_list arguments);
};
