// SPDX-License-Identifier: MIT
/*
 * The guards of ctk/pm.h. Linux answers an access to a bad page with SIGBUS, and a handler
 * passes that to ctu_catch_signal(). If the thread is under a guard, its registers are changed so
 * that it goes on at the guard's exit, with the signal mask and the protection keys that it had.
 *
 * pm_try() is the usual setjmp. That is too dear for each read and append, so those have a light
 * guard: a stub that only calls the copy routine. That routine keeps nothing on the stack, and so
 * has changed no register that its caller needs. If the top of the stack is the stub's return
 * address, the handler can thus return in the routine's place.
 */
#include <signal.h>
#include <ucontext.h>

#include "ctk/ctk.h"
#include "ctk/pm.h"
#include "ctu_posix.h"

#define RED_ZONE 128U

struct guard {
	void *jump[5];
	struct guard *outer;
};

static _Thread_local struct guard *innermost __attribute__((tls_model("initial-exec")));

__attribute__((noinline)) bool pm_try(void (*work)(void *argument), void *argument)
{
	struct guard guard;

	guard.outer = innermost;
	if (__builtin_setjmp(guard.jump)) {
		innermost = guard.outer;
		return false;
	}
	innermost = &guard;
	work(argument);
	innermost = guard.outer;
	return true;
}

static _Noreturn void guard_leave(void)
{
	__builtin_longjmp(innermost->jump, 1);
}

struct access {
	void *dst;
	const void *src;
	size_t len;
};

static void access_copy(void *argument)
{
	const struct access *access = argument;

	pm_copy(access->dst, access->src, access->len);
}

static void access_zero(void *argument)
{
	const struct access *access = argument;

	pm_zero(access->dst, access->len);
}

static void access_flush(void *argument)
{
	const struct access *access = argument;

	pm_flush(access->src, access->len);
}

__attribute__((used)) static bool guard_copy(void *dst, const void *src, size_t len)
{
	return pm_try(access_copy, &(struct access){dst, src, len});
}

bool pm_try_zero(void *dst, size_t len)
{
	return pm_try(access_zero, &(struct access){dst, NULL, len});
}

bool pm_try_flush(const void *addr, size_t len)
{
	return pm_try(access_flush, &(struct access){NULL, addr, len});
}

#ifndef __has_feature
#define __has_feature(feature) 0
#endif

/* In these builds the copy routines do use the stack. */
#if !defined(__OPTIMIZE__) || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||     \
	__has_feature(address_sanitizer) || __has_feature(thread_sanitizer)

static void access_read(void *argument)
{
	const struct access *access = argument;

	memcpy(access->dst, access->src, access->len);
}

bool pm_try_read(void *dst, const void *src, size_t len)
{
	return pm_try(access_read, &(struct access){dst, src, len});
}

bool pm_try_copy(void *dst, const void *src, size_t len)
{
	return guard_copy(dst, src, len);
}

static bool guard_return(const greg_t *registers)
{
	(void)registers;
	return false;
}

#else

/*
 * The pushed word is the result, which the handler clears. The return address is wiped, or a later
 * signal that has nothing to do with us might find it on top of the stack.
 */
#define STUB(routine, returned)                                                                    \
	"pushq $1\n"                                                                               \
	".cfi_adjust_cfa_offset 8\n"                                                               \
	"call " routine "\n" returned ":\n"                                                        \
	"movq $0, -8(%rsp)\n"                                                                      \
	"popq %rax\n"                                                                              \
	".cfi_adjust_cfa_offset -8\n"                                                              \
	"ret\n"

extern const char guard_read_returned[] __attribute__((visibility("hidden")));
extern const char guard_copy_returned[] __attribute__((visibility("hidden")));

#define READ_STUB STUB("*memcpy@GOTPCREL(%rip)", "guard_read_returned")

/* Whole lines go straight to where pm_copy() would send them. */
#define COPY_STUB                                                                                  \
	"movl %edi, %eax\n"                                                                        \
	"orl %edx, %eax\n"                                                                         \
	"testb $63, %al\n"                                                                         \
	"jnz guard_copy\n" STUB("pm_stream_copy@PLT", "guard_copy_returned")

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters): the stubs pass them on in their registers

__attribute__((naked)) bool pm_try_read(void *dst, const void *src, size_t len)
{
	__asm__("" READ_STUB);
}

__attribute__((naked)) bool pm_try_copy(void *dst, const void *src, size_t len)
{
	__asm__("" COPY_STUB);
}

// NOLINTEND(misc-unused-parameters)
#pragma GCC diagnostic pop

static bool guard_return(greg_t *registers)
{
	// NOLINTNEXTLINE(performance-no-int-to-ptr): it is the stack pointer
	greg_t *top = (greg_t *)registers[REG_RSP];
	/* A build that keeps frame pointers has pushed the old one, and no more. */
	greg_t *back = top + (registers[REG_RBP] == registers[REG_RSP]);

	if (*back != (greg_t)guard_read_returned && *back != (greg_t)guard_copy_returned)
		return false;
	if (back != top)
		registers[REG_RBP] = *top;
	registers[REG_RIP] = *back;
	registers[REG_RSP] = (greg_t)(back + 1);
	back[1] = false;
	return true;
}

#endif

/* A machine check that the kernel could not trace to a mapping comes as SI_KERNEL. */
int ctu_catch_signal(int number, int code, void *context)
{
	greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;

	if (number != SIGBUS || (code != BUS_ADRERR && code != BUS_MCEERR_AR && code != SI_KERNEL))
		return false;
	if (guard_return(registers))
		return true;
	if (!innermost)
		return false;

	/* As if the interrupted code had called it. */
	registers[REG_RSP] = (greg_t)(align_down(registers[REG_RSP] - RED_ZONE, 16) - 8);
	registers[REG_RIP] = (greg_t)guard_leave;
	return true;
}
