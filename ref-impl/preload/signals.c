// SPDX-License-Identifier: MIT
/*
 * To a program, a system call is one step: no handler runs in the middle of it. Blocking signals
 * round each call would cost more than the call. So every handler is reached through one of ours,
 * which puts a signal back, blocked, if it has interrupted us. trap.c lets it in afterwards.
 */
#include <string.h>
#include <ucontext.h>

#include "calls.h"
#include "patch.h"

#define SIGNAL_CANCEL 32 /* glibc's, for pthread_cancel */
#define HAS_RESTORER 0x04000000UL

/* The kernel's struct sigaction, which is not libc's. */
struct action {
	void (*function)(int, siginfo_t *, void *);
	unsigned long flags;
	const void *restorer;
	uint64_t mask;
};

static void on_signal(int number, siginfo_t *info, void *context);

static long action_swap(int number, const struct action *wanted, struct action *old)
{
	return kernel(SYS_rt_sigaction, number, wanted, old, sizeof(uint64_t));
}

static bool is_function(const struct handler *handler)
{
	return (uintptr_t)handler->function > (uintptr_t)SIG_IGN;
}

/* These two are ours even if the program has no handler, as they tell of a bad address. */
static bool is_memory_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS;
}

static bool is_fault(int number, const siginfo_t *info)
{
	return info->si_code > 0 && (is_memory_fault(number) || number == SIGILL ||
				     number == SIGFPE || number == SIGTRAP || number == SIGSYS);
}

static void signal_resend(int number, siginfo_t *info)
{
	signals_mask(SIG_BLOCK, signal_bit(number));
	kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid, 0), kernel(SYS_gettid, 0), number, info);
}

static void signal_take_default(int number, siginfo_t *info)
{
	const struct action by_default = {0};

	action_swap(number, &by_default, NULL);
	signal_resend(number, info);
}

static void signal_defer(int number, siginfo_t *info, ucontext_t *context, unsigned long flags)
{
	uint64_t *mask = (uint64_t *)&context->uc_sigmask;
	greg_t *rip = &context->uc_mcontext.gregs[REG_RIP];
	struct action action = {0};

	if ((flags & SA_RESETHAND) && !action_swap(number, NULL, &action)) {
		action.function = on_signal;
		action_swap(number, &action, NULL);
	}
	signal_resend(number, info);
	__atomic_fetch_or(&self.to_block, *mask & signal_bit(number), __ATOMIC_RELAXED);
	__atomic_fetch_or(&self.deferred, signal_bit(number), __ATOMIC_RELAXED);
	*mask |= signal_bit(number);
	if (!(flags & SA_RESTART))
		self.interrupted = true;
	if (*rip >= (greg_t)entry_blocking_call && *rip < (greg_t)entry_blocking_made)
		*rip = (greg_t)entry_called_off;
}

/* From 2.41, glibc cancels a thread only if it finds it before its one cancellable `syscall`. */
static __attribute__((noinline)) void signal_cancel(const struct handler *handler, siginfo_t *info,
						    const ucontext_t *context)
{
	ucontext_t shown;
	greg_t *registers = shown.uc_mcontext.gregs;

	memcpy(&shown, context, offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
	registers[REG_RIP] = (greg_t)patch_site_of(registers[REG_RIP], registers[REG_RCX]);
	handler->function(SIGNAL_CANCEL, info, &shown);
}

/* Whether the fault was for pages that a file has gained since it was mapped, and is now mended. */
static bool fault_mend(int number, const siginfo_t *info)
{
	const long arg[6] = {(long)info->si_addr, 0, MS_FAULTED};

	if (number != SIGBUS || !has_mapped)
		return false;
	if (self.inside) {
		bus_error_inside = info->si_addr;
		return false;
	}
	return entry_as_program(SYS_msync, arg) == 0;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	struct handler handler = current()->handlers[number];
	bool fault = is_fault(number, info);

	if (fault && fault_mend(number, info))
		return;
	if (fault && *rip >= (greg_t)entry_probes && *rip < (greg_t)entry_faulted)
		*rip = (greg_t)entry_faulted;
	else if (!fault && (uintptr_t)handler.function == (uintptr_t)SIG_IGN)
		return;
	else if (!is_function(&handler) || (fault && self.inside))
		signal_take_default(number, info);
	else if (self.inside)
		signal_defer(number, info, context, handler.flags);
	else if (number == SIGNAL_CANCEL)
		signal_cancel(&handler, info, context);
	else
		handler.function(number, info, context);
}

static long action_install(int number, struct action action)
{
	struct handler handler = {action.function, action.flags};

	/* A signal that is on its way still finds a function, if the new action is none. */
	if (!is_function(&handler) && !is_memory_fault(number))
		return action_swap(number, &action, NULL);

	current()->handlers[number] = handler;
	if (!is_function(&handler))
		action = (struct action){.flags = HAS_RESTORER | SA_ONSTACK | SA_RESTART,
					 .restorer = entry_sigreturn};
	action.function = on_signal;
	action.flags |= SA_SIGINFO;
	return action_swap(number, &action, NULL);
}

long do_sigaction(struct request *request)
{
	const struct action *given = (const struct action *)request->arg[1];
	struct action *old_out = (struct action *)request->arg[2];
	int number = (int)request->arg[0];
	struct action wanted, old = {0};
	long err;

	if (number < 1 || number >= SIGNAL_LIMIT || request->arg[3] != sizeof(uint64_t))
		return RESULT_PASS;
	err = given ? user_get(&wanted, given, sizeof(wanted)) : 0;
	if (!err && old_out)
		err = action_swap(number, NULL, &old);
	if (old.function == on_signal) {
		old.function = current()->handlers[number].function;
		old.flags = current()->handlers[number].flags;
	}
	if (!err && given)
		err = action_install(number, wanted);
	return err || !old_out ? err : user_put(old_out, &old, sizeof(old));
}

/* The kernel must see the program's own stack pointer, so this only takes note. */
long do_sigaltstack(struct request *request)
{
	bool in_use = (uintptr_t)request->frame - self.signal_stack < self.signal_stack_size;
	stack_t stack;

	if (!request->arg[0] || in_use || self.borrower ||
	    user_get(&stack, (const void *)request->arg[0], sizeof(stack)))
		return RESULT_PASS;
	self.signal_stack = (uintptr_t)stack.ss_sp;
	self.signal_stack_size = stack.ss_flags & SS_DISABLE ? 0 : stack.ss_size;
	return RESULT_PASS;
}

void signals_start(void)
{
	static const int faults[] = {SIGSEGV, SIGBUS};

	for (size_t i = 0; i < sizeof(faults) / sizeof(*faults); i++) {
		struct action inherited = {0};

		if (!action_swap(faults[i], NULL, &inherited))
			action_install(faults[i], inherited);
	}
}
