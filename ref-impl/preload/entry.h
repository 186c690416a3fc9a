/* SPDX-License-Identifier: MIT */
/*
 * The way from a patched `syscall` into C and back. A site jumps to a stub of its own:
 *
 *		<instructions moved from before the syscall>
 *	retry:	lea resume(%rip), %rcx		the kernel, too, overwrites rcx and r11
 *		jmp entry_from_stub
 *	pass:	syscall
 *	resume:	<instructions moved from after it>
 *		jmp <the end of the site>
 *
 * A call that is not ours is made at `pass`, on the program's own stack and with its own registers.
 * So it can block, be restarted, be cancelled or start a thread, just as it would have at its site.
 *
 * A call from the net (net.h) has no stub. Its `resume` is the address after its own `syscall`, and
 * entry_net_pass stands in for `pass`.
 */
#pragma once

#define STUB_SIZE 64
#define STUB_COUNT 1024
#define STUB_ORIGIN 56 /* where a stub keeps the address that follows its site's syscall */
#define SYSCALL_SIZE 2
#define RED_ZONE 128
#define RESUME_TO_PASS 2
#define RESUME_TO_RETRY 14

/* How the vector registers are saved. */
#define VECTORS_SSE 0        /* there are only xmm0 to xmm15 */
#define VECTORS_XSAVE 1      /* all of them, slowly */
#define VECTORS_IN_USE 2     /* xmm0 to xmm15, unless the processor says that more is in use */
#define VECTORS_IN_USE_512 3 /* the same, with zmm16 to zmm31 and the masks */

#ifndef __ASSEMBLER__
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The registers of a system call, as entry.S pushes them. */
struct frame {
	long rax; /* the call's number, and then its result */
	long arg[6];
	uint64_t flags;
	uintptr_t resume; /* where the thread goes on */
};

/* The program's stack pointer. */
static inline void *frame_stack(struct frame *frame)
{
	return (char *)(frame + 1) + RED_ZONE;
}

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

static inline bool is_own_code(uintptr_t address)
{
	return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)__etext;
}

extern uint8_t entry_stubs[STUB_COUNT][STUB_SIZE];
extern uint8_t entry_vectors;

/* The `resume` of the innermost call in progress. From "busy" to "idle" rcx does not have it. */
extern _Thread_local uintptr_t entry_resume;
extern const char entry_from_stub[], entry_busy[], entry_idle[], entry_end[];

/* Makes the call in the registers, and comes back to trap_enter() with entry_spawned to resume. */
extern const char entry_spawn[], entry_spawned[];
/* The same for a clone that makes a thread. */
extern const char entry_start[], entry_started[];

/* Makes the call in the registers, at entry_net_call, and goes on at rcx. */
extern const char entry_net_pass[], entry_net_call[];

/* Runs @work on the stack that ends at @top, and keeps the vector registers from it. */
void entry_on_stack(struct frame *frame, void (*work)(struct frame *), void *top);

/* 0, or -EFAULT by way of a signal handler that moves a fault in them to entry_faulted. */
long entry_probe_read(const void *byte);
long entry_probe_write(void *byte);
long entry_probe_length(const char *text, long limit); /* or else as strnlen() */
extern const char entry_probes[], entry_faulted[];

/* A system call that a signal handler can call off, by moving on to entry_called_off. */
long entry_blocking_call(long number, const long arg[6], const volatile uint64_t *unless);
extern const char entry_blocking_made[], entry_called_off[];

/* Makes a call as if from a patched site, so that it can lead to ctFS. */
long entry_as_program(long number, const long arg[6]);

/* Returns from a signal handler. */
extern const char entry_sigreturn[];

void trap_enter(struct frame *frame);
#endif

/* Not an errno: make the call again once the signals that came meanwhile have been handled. */
#define RESULT_RETRY (-512)
