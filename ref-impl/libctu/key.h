/* SPDX-License-Identifier: MIT */
/*
 * The protection key that guards the image. Access is opened at every entry, as the register is
 * each thread's own, and a new thread or a signal handler may start with any value in it.
 */
#ifndef CTU_KEY_H
#define CTU_KEY_H

#include "fs.h"

static inline void key_write_register(uint32_t value)
{
	__asm__ volatile("wrpkru" : : "a"(value), "c"(0), "d"(0) : "memory");
}

/* Opens the image to this thread. Returns what key_close() needs, which is 0 if it was open. */
static inline uint32_t key_open(const struct ctu_fs *fs)
{
	uint32_t before;

	if (!fs->key_bits)
		return 0;
	__asm__ volatile("rdpkru" : "=a"(before) : "c"(0) : "edx");
	if (!(before & fs->key_bits))
		return 0;
	key_write_register(before & ~fs->key_bits);
	return before;
}

static inline void key_close(uint32_t before)
{
	if (before)
		key_write_register(before);
}

#endif
