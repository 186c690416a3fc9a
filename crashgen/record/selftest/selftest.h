// SPDX-License-Identifier: MIT
/*
 * Each program here takes a pool of POOL_SIZE zeros. Its comments that start with "=>" give, in
 * order, the events that a recorder must report, each at that source line:
 *
 *     store OFFSET BYTES    stream OFFSET BYTES    BYTES is hex, and "ab*3" means "ababab"
 *     store OFFSET BYTES by SIZE                   a string store, and the size of its elements
 *     clwb OFFSET           clflushopt OFFSET      clflush OFFSET
 *     msync OFFSET LENGTH   fence    locked        marker TEXT
 *
 * Semicolons part the events of one line. "T1" before an event names the second thread to appear.
 */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ctfs_marker.h"

#define PAGE 4096L
#define POOL_SIZE (4 * PAGE)

#define PUT(type, address, value) (*(volatile type *)(address) = (value))
#define PUT8(address, value) PUT(uint8_t, address, value)

/* In @code, %0 is @address. */
/* NOLINTBEGIN(bugprone-macro-parentheses): asm takes a bare string. */
#define RUN(code, address)                                                                         \
	__asm__ volatile(code                                                                      \
			 :                                                                         \
			 : "r"(address)                                                            \
			 : "memory", "cc", "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r12", "r13", \
			   "xmm0", "xmm1")
/* NOLINTEND(bugprone-macro-parentheses) */

#define NEED(condition) need(condition, #condition)

static inline void need(int holds, const char *what)
{
	if (holds)
		return;
	perror(what);
	exit(1);
}

static inline int open_pool(char **argv)
{
	int fd = open(argv[1], O_RDWR);

	NEED(fd >= 0);
	return fd;
}

static inline char *map(void *address, size_t length, int flags, int fd, off_t offset)
{
	char *mapped = mmap(address, length, PROT_READ | PROT_WRITE, flags, fd, offset);

	NEED(mapped != MAP_FAILED);
	return mapped;
}

static inline char *map_pool(char **argv)
{
	return map(NULL, POOL_SIZE, MAP_SHARED, open_pool(argv), 0);
}

static inline void await(pid_t child)
{
	int status = 0;

	NEED(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
