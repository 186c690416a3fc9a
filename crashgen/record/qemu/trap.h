/* SPDX-License-Identifier: MIT */
/* How a program in a guest talks to the plugin. Without the plugin, it does nothing. */
#pragma once

/* The displacement of the no-op that the plugin takes for the trap: "TRAP" in ASCII. */
#define GUEST_TRAP_MAGIC 0x50415254

/* The same no-op with this displacement plus N sets mark N of the code's coverage. */
#define GUEST_MARK_MAGIC 0x4d400000

#ifndef __ASSEMBLER__
/* Stops the whole guest and wakes the worker. Returns when the worker lets the guest go on. */
static inline void guest_trap(void)
{
	__asm__ volatile("nopl %c0(%%rax)" : : "i"(GUEST_TRAP_MAGIC) : "memory");
}
#endif
