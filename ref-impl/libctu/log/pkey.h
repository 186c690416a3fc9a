/* SPDX-License-Identifier: MIT */
/*
 * The protection key that guards the image. Access is opened at every entry, as the register is
 * each thread's own, and a new thread or a signal handler may start with any value in it.
 */
#pragma once

#include "libctu/layout/fs.h"

static inline void pkey_write_register(uint32_t value)
{
	__asm__ volatile("wrpkru" : : "a"(value), "c"(0), "d"(0) : "memory");
}

/* Opens the image to this thread. Returns what pkey_close() needs, which is 0 if it was open. */
static inline uint32_t pkey_open(const struct ctu_fs *fs)
{
	uint32_t before;

	if (!fs->key_bits)
		return 0;
	__asm__ volatile("rdpkru" : "=a"(before) : "c"(0) : "edx");
	if (!(before & fs->key_bits))
		return 0;
	pkey_write_register(before & ~fs->key_bits);
	return before;
}

static inline void pkey_close(uint32_t before)
{
	if (before)
		pkey_write_register(before);
}
