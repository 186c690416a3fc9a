// SPDX-License-Identifier: MIT
/* Like trap.c, this runs on the program's stack and leaves the vector registers alone. */
#include <ucontext.h>

#include "calls.h"
#include "masks.h"

static const int kept_open[KEPT_OPEN_COUNT] = {SIGSEGV, SIGBUS, SIGSYS};

void mask_hold(int number, const siginfo_t *info)
{
	for (int i = 0; i < KEPT_OPEN_COUNT; i++)
		if (kept_open[i] == number && !(self.held & signal_bit(number)))
			self.senders[i] = (struct sender){info->si_code, info->si_pid, info->si_uid,
							  info->si_value};
	__atomic_fetch_or(&self.held, signal_bit(number), __ATOMIC_RELAXED);
}

static __attribute__((noinline)) void held_send(int number, const struct sender *sender)
{
	siginfo_t info = {.si_signo = number, .si_code = sender->code};

	info.si_pid = sender->pid;
	info.si_uid = sender->uid;
	info.si_value = sender->value;
	if (__atomic_fetch_and(&self.held, ~signal_bit(number), __ATOMIC_RELAXED) &
	    signal_bit(number))
		signal_send_self(number, &info);
}

void mask_release_held(void)
{
	for (int i = 0; i < KEPT_OPEN_COUNT && self.held; i++)
		if (self.held & ~self.blocked & signal_bit(kept_open[i]))
			held_send(kept_open[i], &self.senders[i]);
}

void mask_set(uint64_t mask)
{
	self.blocked = mask & KEPT_OPEN;
	signals_mask(SIG_SETMASK, mask & ~KEPT_OPEN);
	mask_release_held();
}

void mask_hand_over(void)
{
	if (!self.blocked)
		return;
	signals_mask(SIG_BLOCK, self.blocked);
	self.blocked = 0;
	mask_release_held();
}

void mask_take_back(void)
{
	uint64_t closed = signals_mask(SIG_BLOCK, 0) & KEPT_OPEN;

	if (!closed)
		return;
	self.blocked |= closed;
	signals_mask(SIG_UNBLOCK, closed);
}

/* The note comes first: a handler may run as soon as the kernel has the new mask. */
long place_sigprocmask(struct frame *frame)
{
	const uint64_t *given = (const uint64_t *)frame->arg[1];
	uint64_t *old_out = (uint64_t *)frame->arg[2];
	int how = given ? (int)frame->arg[0] : SIG_BLOCK;
	uint64_t wanted, old = 0, noted = self.blocked;
	long err;

	if (frame->arg[3] != sizeof(wanted))
		return -EINVAL;
	if (given && user_readable(given, sizeof(*given)))
		return -EFAULT;
	wanted = given ? *given : 0;

	if (how == SIG_BLOCK)
		self.blocked |= wanted & KEPT_OPEN;
	else if (how == SIG_UNBLOCK)
		self.blocked &= ~wanted;
	else if (how == SIG_SETMASK)
		self.blocked = wanted & KEPT_OPEN;
	else
		return -EINVAL;
	wanted &= ~KEPT_OPEN;
	kernel(SYS_rt_sigprocmask, how, given ? &wanted : NULL, old_out ? &old : NULL, sizeof(old));

	err = old_out ? user_writable(old_out, sizeof(old)) : 0;
	if (old_out && !err)
		*old_out = old | noted;
	mask_release_held();
	return err;
}

/* Handlers return by way of signals.c. This is for a program that makes the call itself. */
long place_sigreturn(struct frame *frame)
{
	uint64_t *mask = (uint64_t *)&((ucontext_t *)frame_stack(frame))->uc_sigmask;

	if (!user_writable(mask, sizeof(*mask))) {
		self.blocked = *mask & KEPT_OPEN;
		*mask &= ~KEPT_OPEN;
	}
	frame->resume = (uintptr_t)entry_sigreturn;
	return 0;
}
