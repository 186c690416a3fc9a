/* SPDX-License-Identifier: MIT */
#ifndef PRELOAD_PATCH_H
#define PRELOAD_PATCH_H

#include <stdint.h>

/*
 * Sends the system calls of libc and the dynamic linker to trap_enter(). It ends the process with a
 * message if it cannot, or if the program goes round libc. No other thread may be running.
 */
void patch_process(const char *program);

/* The site of a call that a thread has begun and not yet made, by its registers; or else @rip. */
uintptr_t patch_site_of(uintptr_t rip, uintptr_t rcx);

#endif
