/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The accesses of ctk/pm.h that survive a bad page. Each is one instruction with an entry in the
 * kernel's exception table. That covers both ways in which it can fail: a machine check, and a page
 * fault, once the kernel has taken a poisoned page out of its own mapping. copy_mc_to_kernel()
 * would not do, as it is a plain memcpy() on some processors, and there is nothing like it for
 * stores.
 */
#pragma once

#include <asm/asm.h>
#include <asm/extable_fixup_types.h>
#include <linux/atomic.h>
#include <linux/stringify.h>

/* media.c. The caller holds the lock of the device that @addr lies in. */
extern atomic_t ctk_stopped_devices;
__cold void ctk_media_fail(const void *addr, bool store);
__cold bool ctk_media_is_stopped(const void *addr);

static inline bool pm_has_failed(const void *addr)
{
	return unlikely(atomic_read(&ctk_stopped_devices)) && ctk_media_is_stopped(addr);
}

/* A failure leaves the number of its trap in ax. */
/* clang-format off */
#define PM_LOAD(value, word, trap)                                                                 \
	asm volatile("1: movq %2, %0\n2:\n" _ASM_EXTABLE_TYPE(1b, 2b, EX_TYPE_FAULT_MCE_SAFE)      \
		     : "=r"(value), "+a"(trap) : "m"(*(word)))
/* clang-format on */

static __always_inline u64 pm_load64(const u64 *word)
{
	u64 value, trap = 0;

	PM_LOAD(value, word, trap);
	if (likely(!trap))
		return value;
	ctk_media_fail(word, false);
	return 0;
}

/* These two move whole words. */
void pm_get(void *dst, const void *src, size_t len);
void pm_put(void *dst, const void *src, size_t len);

static inline void pm_put64(u64 *dst, u64 value)
{
	pm_put(dst, &value, sizeof(value));
}
