// SPDX-License-Identifier: MIT
/*
 * To a program, a system call is one step: no handler runs in the middle of it. Blocking signals
 * round each call would cost more than the call. So every handler is reached through one of ours,
 * which puts a signal back, blocked, if it has interrupted us. trap.c lets it in afterwards.
 */
#include <string.h>
#include <ucontext.h>

#include "libctu/host/siginfo.h"
#include "mappings.h"
#include "masks.h"
#include "net.h"
#include "patch.h"

#define SIGNAL_CANCEL 32 /* glibc's, for pthread_cancel */
#define HAS_RESTORER 0x04000000UL

static void on_signal(int number, siginfo_t *info, void *context);

static long action_swap(int number, const struct action *wanted, struct action *old)
{
	return kernel(SYS_rt_sigaction, number, wanted, old, sizeof(uint64_t));
}

static bool is_function(const struct action *action)
{
	return (uintptr_t)action->function > (uintptr_t)SIG_IGN;
}

static bool is_ignored(const struct action *action)
{
	return (uintptr_t)action->function == (uintptr_t)SIG_IGN;
}

/* These are ours even if the program has no handler. */
static bool is_kept_open(int number)
{
	return signal_bit(number) & KEPT_OPEN;
}

static bool is_fault(int number, const siginfo_t *info)
{
	return info->si_code > 0 &&
	       (is_kept_open(number) || number == SIGILL || number == SIGFPE || number == SIGTRAP);
}

static long action_install(int number, struct action action)
{
	/* A signal that is on its way still finds a function, if the new action is none. */
	if (!is_function(&action) && !is_kept_open(number))
		return action_swap(number, &action, NULL);

	current()->actions[number] = action;
	if (!is_function(&action))
		action = (struct action){.flags = SA_RESTART};
	/* Mostly these are for us alone, and no handler of the program's is to run on top. */
	if (is_kept_open(number)) {
		action.flags &= ~(unsigned long)SA_RESETHAND;
		action.mask = ~0ULL;
	}
	/* A call may fall into the net on a stack with no room for a signal, such as Go's. */
	if (number == SIGSYS)
		action.flags |= SA_ONSTACK;
	action.function = on_signal;
	action.flags |= SA_SIGINFO | HAS_RESTORER;
	action.restorer = entry_sigreturn;
	return action_swap(number, &action, NULL);
}

static void signal_resend(int number, siginfo_t *info)
{
	signals_mask(SIG_BLOCK, signal_bit(number));
	signal_send_self(number, info);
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

	if (is_kept_open(number)) {
		mask_hold(number, info);
	} else {
		if ((flags & SA_RESETHAND) && !action_swap(number, NULL, &action)) {
			action.function = on_signal;
			action_swap(number, &action, NULL);
		}
		signal_resend(number, info);
		__atomic_fetch_or(&self.to_block, *mask & signal_bit(number), __ATOMIC_RELAXED);
		*mask |= signal_bit(number);
	}
	__atomic_fetch_or(&self.deferred, signal_bit(number), __ATOMIC_RELAXED);
	if (!(flags & SA_RESTART))
		self.interrupted = true;
	if (*rip >= (greg_t)entry_blocking_call && *rip < (greg_t)entry_blocking_made)
		*rip = (greg_t)entry_called_off;
}

/* From 2.41, glibc cancels a thread only if it finds it before its one cancellable `syscall`. */
static __attribute__((noinline)) void signal_cancel(const struct action *action, siginfo_t *info,
						    const ucontext_t *context)
{
	ucontext_t shown;
	greg_t *registers = shown.uc_mcontext.gregs;

	memcpy(&shown, context, offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t));
	registers[REG_RIP] = (greg_t)patch_site_of(registers[REG_RIP], registers[REG_RCX],
						   (const uintptr_t *)registers[REG_RSP]);
	action->function(SIGNAL_CANCEL, info, &shown);
}

/* What the kernel does as it starts a handler, for a signal that is kept open. */
static void action_begin(int number, struct action action, uint64_t interrupted_mask)
{
	if (action.flags & SA_RESETHAND) {
		action.function = NULL;
		action_install(number, action);
	}
	mask_set(interrupted_mask | action.mask |
		 (action.flags & SA_NODEFER ? 0 : signal_bit(number)));
}

/*
 * Runs the program's handler, which sees and may change the mask that it will return to. If it has
 * interrupted the start of another handler, or a call with the whole mask, the kernel is blocking
 * some of the signals that are kept open. It is to do so again afterwards.
 */
static void signal_handle(int number, const struct action *action, siginfo_t *info,
			  ucontext_t *context)
{
	uint64_t *mask = (uint64_t *)&context->uc_sigmask;
	const uint64_t closed = *mask & KEPT_OPEN, noted = self.blocked;

	*mask |= noted;
	if (is_kept_open(number))
		action_begin(number, *action, *mask);
	else
		mask_take_back();
	if (number == SIGNAL_CANCEL)
		signal_cancel(action, info, context);
	else
		action->function(number, info, context);

	/* A held signal is to come after the return, and not on top of this handler. */
	if (self.held)
		signals_mask(SIG_BLOCK, ~0ULL);
	self.blocked = *mask & KEPT_OPEN & (noted | ~closed);
	*mask &= ~KEPT_OPEN | closed;
	mask_release_held();
}

static void signal_handle_bare(int number, const struct action *action, siginfo_t *info,
			       ucontext_t *context)
{
	if (is_function(action)) {
		signals_mask(SIG_UNBLOCK, KEPT_OPEN);
		action->function(number, info, context);
	} else if (!is_ignored(action) || is_fault(number, info)) {
		signal_take_default(number, info);
	}
}

/* Whether the fault was for a page of a mapped file that libctu had yet to map, and now has. */
static bool fault_mend(int number, const siginfo_t *info, const ucontext_t *context)
{
	bool store = siginfo_was_store(context);

	if (!has_mapped || !may_be_mapped((uintptr_t)info->si_addr, 1) ||
	    !siginfo_may_be_mended(number, info))
		return false;
	if (self.inside) {
		fault_inside = (struct fault){number, store, info->si_addr};
		return false;
	}
	return as_program(SYS_msync, info->si_addr, 0, MS_FAULTED, number, store) == 0;
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	greg_t *rip = &((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	const struct action action = current()->actions[number];
	bool fault = is_fault(number, info), blocked = self.blocked & signal_bit(number);
	bool bare;

	if (number == SIGSYS && net_catch(info, context))
		return;
	bare = is_bare_thread();
	if (fault && !bare && fault_mend(number, info, context))
		return;
	if (fault && !bare && self.inside && ctu_catch_signal(number, info->si_code, context))
		return;
	if (fault && *rip >= (greg_t)entry_probes && *rip < (greg_t)entry_faulted)
		*rip = (greg_t)entry_faulted;
	else if (bare)
		signal_handle_bare(number, &action, info, context);
	else if (!fault && blocked)
		mask_hold(number, info);
	else if (!fault && is_ignored(&action))
		return;
	else if (!is_function(&action) || (fault && (self.inside || blocked)))
		signal_take_default(number, info);
	else if (self.inside)
		signal_defer(number, info, context, action.flags);
	else
		signal_handle(number, &action, info, context);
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
	if (old.function == on_signal)
		old = current()->actions[number];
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

uint64_t signals_ignored(void)
{
	uint64_t ignored = 0;

	for (int number = 1; number < SIGNAL_LIMIT; number++)
		if (is_kept_open(number) && is_ignored(&current()->actions[number]))
			ignored |= signal_bit(number);
	return ignored;
}

static void on_signal_in_mount(int number, siginfo_t *info, void *context)
{
	if (!ctu_catch_signal(number, info->si_code, context))
		signal_take_default(number, info);
}

void signals_guard(void (*work)(const void *), const void *argument)
{
	const struct action ours = {.function = on_signal_in_mount,
				    .flags = SA_SIGINFO | HAS_RESTORER,
				    .restorer = entry_sigreturn};
	struct action inherited;

	action_swap(SIGBUS, &ours, &inherited);
	work(argument);
	action_swap(SIGBUS, &inherited, NULL);
}

void signals_start(uint64_t ignored)
{
	for (int number = 1; number < SIGNAL_LIMIT; number++) {
		struct action inherited = {0};

		if (!is_kept_open(number) || action_swap(number, NULL, &inherited))
			continue;
		if (ignored & signal_bit(number))
			inherited.function = (void (*)(int, siginfo_t *, void *))(uintptr_t)SIG_IGN;
		action_install(number, inherited);
	}
}
