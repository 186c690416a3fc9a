// SPDX-License-Identifier: MIT
/* System calls of the recorder's own, which the host and the program do not see. */
#ifndef CRASHGEN_RECORDERS_KERNEL_H
#define CRASHGEN_RECORDERS_KERNEL_H

#include <asm/stat.h>
#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/fcntl.h>

#define REC_PAGE 4096UL
#define REC_LINE 64UL

/* Returns a negative errno on failure. */
static inline long kernel_call(long number, long a, long b, long c, long d)
{
	register long fourth __asm__("r10") = d;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(fourth)
			 : "rcx", "r11", "memory");
	return number;
}

static inline long kernel_open(const char *path, int flags)
{
	return kernel_call(__NR_open, (long)path, flags | O_CLOEXEC, 0, 0);
}

static inline void kernel_close(long fd)
{
	kernel_call(__NR_close, fd, 0, 0, 0);
}

#endif
