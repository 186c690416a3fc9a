/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The persistence interface. Every flush, fence and streaming store of ctFS goes through here.
 *
 * Only pm_drain() waits. Everything else starts a write-back, and what it wrote is durable after
 * the same thread's next pm_drain().
 */
#ifndef CTK_PM_H
#define CTK_PM_H

#include "types.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PM_LINE 64U

/*
 * Primitives. The platform supplies them: libctu/host/pm_x86.c in user space. A recorder may
 * put its own in their place.
 */

/* Starts the write-back of every cache line that the range touches. */
void pm_flush(const void *addr, size_t len);
/* A store fence. */
void pm_drain(void);
/* Non-temporal stores. @dst and @len are multiples of PM_LINE. */
void pm_stream_copy(void *dst, const void *src, size_t len);
void pm_stream_zero(void *dst, size_t len);
/*
 * One that a crash cannot tear. It is durable sooner than pm_store64(), but evicts its line. Only
 * libctu uses it, so the module has none.
 */
void pm_stream64(uint64_t *dst, uint64_t value);
/*
 * The index of the first word that is not zero, or @count. Page tables are mostly empty, and as a
 * primitive the scan is one event to a recorder instead of 512.
 */
size_t pm_skip_zeros(const uint64_t *words, size_t count);

/* Built on the primitives, in pm.c. Any alignment and length. */

void pm_copy(void *dst, const void *src, size_t len);
void pm_zero(void *dst, size_t len);

/* One store that a crash cannot tear, and its flush. */
static inline void pm_store64(uint64_t *dst, uint64_t value)
{
	*(volatile uint64_t *)dst = value;
	pm_flush(dst, sizeof(*dst));
}

/* Phases tell a recorder what the stores are for. They nest, and cost nothing in other builds. */
enum pm_phase {
	PM_PHASE_PPT,        /* backing and releasing pages */
	PM_PHASE_PSWAP,      /* inside pswap, its own log included */
	PM_PHASE_LOG_WRITE,  /* the records of a redo-log transaction */
	PM_PHASE_LOG_COMMIT, /* its commit word */
	PM_PHASE_LOG_APPLY,  /* its updates, and its retirement */
	PM_PHASE_RECOVERY,
};

#ifdef PM_RECORDED
void pm_phase_enter(enum pm_phase phase);
void pm_phase_leave(void);
#else
static inline void pm_phase_enter(enum pm_phase phase)
{
	(void)phase;
}

static inline void pm_phase_leave(void) {}
#endif

#ifdef __cplusplus
}
#endif

#endif
