/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* All that ctk takes from its surroundings: integer types, errno values, memcpy and its kin. */
#ifndef CTK_TYPES_H
#define CTK_TYPES_H

#ifdef __KERNEL__
#include <linux/build_bug.h>
#include <linux/errno.h>
#include <linux/stddef.h>
#include <linux/string.h>
#include <linux/types.h>
#else
#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

/*
 * An invariant of the code, which no image can break: damage gets an error instead. The recorded
 * build checks it, as does any without NDEBUG. The others evaluate it and drop the result, so that
 * no build does what another does not. It must read nothing from the image, as each such load would
 * be one more branch of the crash search.
 */
#if defined(PM_RECORDED) || defined(__clang_analyzer__)
#define ctk_assert(holds) ((holds) ? (void)0 : __builtin_trap())
#elif defined(__KERNEL__) || defined(NDEBUG)
#define ctk_assert(holds) ((void)(holds))
#else
#define ctk_assert(holds) assert(holds)
#endif

static inline uint64_t min64(uint64_t a, uint64_t b)
{
	return a < b ? a : b;
}

static inline uint64_t max64(uint64_t a, uint64_t b)
{
	return a > b ? a : b;
}

/* @unit is a power of two. */
static inline uint64_t align_down(uint64_t value, uint64_t unit)
{
	return value & ~(unit - 1);
}

static inline uint64_t align_up(uint64_t value, uint64_t unit)
{
	return align_down(value + unit - 1, unit);
}

#endif
