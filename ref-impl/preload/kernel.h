/* SPDX-License-Identifier: MIT */
/* System calls that go straight to the kernel. They return minus the errno, and leave errno alone.
 */
#pragma once

#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "numbers.h"

#define PAGE 4096UL

static inline long kernel_call(long number, const long arg[6])
{
	register long r10 __asm__("r10") = arg[3];
	register long r8 __asm__("r8") = arg[4];
	register long r9 __asm__("r9") = arg[5];

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(arg[0]), "S"(arg[1]), "d"(arg[2]), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

#define SIX_ARGS(a, b, c, d, e, f, ...)                                                            \
	((const long[6]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
#define KERNEL_ARGS(...) SIX_ARGS(__VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define kernel(number, ...) kernel_call(number, KERNEL_ARGS(__VA_ARGS__))

/* Zeroed memory that costs nothing until it is touched, or NULL. */
static inline void *pages_map(size_t size)
{
	long at = kernel(SYS_mmap, 0, size, PROT_READ | PROT_WRITE,
			 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);

	return at < 0 ? NULL : (void *)at;
}

/* Free at 0. Unlike a pthread mutex it has no owner, so a child of fork can release it. */
struct lock {
	int state; /* 1 if held, 2 if others may be waiting too */
};

static inline void lock_take(struct lock *lock)
{
	if (__sync_bool_compare_and_swap(&lock->state, 0, 1))
		return;
	while (__atomic_exchange_n(&lock->state, 2, __ATOMIC_ACQUIRE))
		kernel(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, 2);
}

static inline void lock_release(struct lock *lock)
{
	if (__atomic_exchange_n(&lock->state, 0, __ATOMIC_RELEASE) == 2)
		kernel(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
