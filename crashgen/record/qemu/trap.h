/* SPDX-License-Identifier: MIT */
/* How a program in a guest talks to the plugin. Without the plugin, it does nothing. */
#pragma once

/* The displacement of the no-op that the plugin takes for the trap: "TRAP" in ASCII. */
#define GUEST_TRAP_MAGIC 0x50415254

/*
 * Stops the whole guest and wakes the worker. Returns when the worker lets the guest go on.
 *
 * The jump ends QEMU's block of translated code, so that what follows is chosen only afterwards.
 */
static inline void guest_trap(void)
{
	__asm__ volatile("nopl %c0(%%rax); jmp 1f; 1:" : : "i"(GUEST_TRAP_MAGIC) : "memory");
}
