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

/*
 * In the kernel, a plain access to a bad page is a panic. So ctk touches the image only through
 * this file, and the module's versions survive. There a load that fails gives zeros, and from the
 * first failure on every store is dropped: to the medium, that is a crash. The call runs to its end
 * on those zeros, and the module then throws its result away.
 */
#ifdef __KERNEL__
#include <pm_kernel.h> /* the module's */
#else
#define pm_load64(word) (*(word))
#define pm_get(dst, src, len) memcpy(dst, src, len)
#define pm_put(dst, src, len) memcpy(dst, src, len)
#define pm_put64(dst, value) (*(volatile uint64_t *)(dst) = (value))
#define pm_has_failed(image) (false)
#endif

/* Built on the primitives, in pm.c. Any alignment and length. */

void pm_copy(void *dst, const void *src, size_t len);
void pm_zero(void *dst, size_t len);

/* One store that a crash cannot tear, and its flush. */
static inline void pm_store64(uint64_t *dst, uint64_t value)
{
	pm_put64(dst, value);
	pm_flush(dst, sizeof(*dst));
}

/*
 * In user space, these survive a bad page. Each does what its plain twin does, and gives false in
 * place of a SIGBUS; any part of the work may then be done. They are libctu/host/guard.c's, and
 * only libctu uses them. A recorded image has no bad page.
 */
#ifdef PM_RECORDED
#define pm_try_read(dst, src, len) (memcpy(dst, src, len), true)
#define pm_try_copy(dst, src, len) (pm_copy(dst, src, len), true)
#define pm_try_zero(dst, len) (pm_zero(dst, len), true)
#define pm_try_flush(addr, len) (pm_flush(addr, len), true)
#define pm_try(work, argument) ((work)(argument), true)
#else
bool pm_try_read(void *dst, const void *src, size_t len);
bool pm_try_copy(void *dst, const void *src, size_t len);
bool pm_try_zero(void *dst, size_t len);
bool pm_try_flush(const void *addr, size_t len);
/* Any @work that can be left at any point. */
bool pm_try(void (*work)(void *argument), void *argument);
#endif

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
