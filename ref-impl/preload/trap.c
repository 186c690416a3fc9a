// SPDX-License-Identifier: MIT
/*
 * The first C that a system call meets. It runs on the program's stack, which may be small, and is
 * compiled to leave the vector registers alone. Most calls that are not ours go no further.
 */
#include "calls.h"

#define STACK_SIZE (512UL << 10)

_Thread_local struct thread self;

static inline bool has_our_fd(const struct call *call, const struct frame *frame)
{
	return (call->fd[0] && handle_of(frame->arg[call->fd[0] - 1]) != ON_HOST) ||
	       (call->fd[1] && handle_of(frame->arg[call->fd[1] - 1]) != ON_HOST);
}

static inline bool needs_a_look(const struct frame *frame)
{
	const struct call *call;

	if ((uint32_t)frame->rax >= NR_LIMIT)
		return false;
	call = &calls[(uint32_t)frame->rax];
	switch (call->when) {
	case NEVER:
		return false;
	case ON_FD:
		return has_our_fd(call, frame);
	case IF_OPEN:
		return current()->open_count;
	case IF_MAPPED:
		return has_mapped || has_our_fd(call, frame);
	default:
		return true;
	}
}

static bool stack_make(void)
{
	self.stack = pages_map(STACK_SIZE);
	if (self.stack)
		kernel(SYS_mprotect, self.stack, PAGE, PROT_NONE);
	return self.stack;
}

static void thread_exit(void)
{
	if (self.borrower || !self.stack)
		return;
	signals_mask(SIG_BLOCK, ~0ULL);
	kernel(SYS_munmap, self.stack, STACK_SIZE);
	self.stack = NULL;
}

/* The handlers run here, and may make calls of their own or never return. */
static void deliver_deferred(void)
{
	uint64_t deferred = __atomic_exchange_n(&self.deferred, 0, __ATOMIC_RELAXED);
	uint64_t to_block = __atomic_exchange_n(&self.to_block, 0, __ATOMIC_RELAXED);

	self.interrupted = false;
	signals_mask(SIG_UNBLOCK, deferred);
	if (to_block)
		signals_mask(SIG_BLOCK, to_block);
}

static inline void work_inside(struct frame *frame, void (*work)(struct frame *))
{
	self.inside = true;
	entry_on_stack(frame, work, self.stack + STACK_SIZE);
	self.programs_mask = NULL;
	self.inside = false;
	if (self.deferred)
		deliver_deferred();
}

/* Once we have left the signal stack, the kernel would start its next handler over this one. */
static void work_from_signal_stack(struct frame *frame)
{
	uint64_t mask = signals_mask(SIG_BLOCK, ~0ULL);

	self.programs_mask = &mask;
	work_inside(frame, call_dispatch);
	if (frame->resume == (uintptr_t)entry_spawn)
		current()->spawn_mask = mask;
	else
		signals_mask(SIG_SETMASK, mask);
}

static void trap_spawned(struct frame *frame)
{
	uint64_t mask = current()->spawn_mask;

	frame->resume = current()->spawn_resume;
	self.child_died_inside = self.inside;
	self.deferred = 0;
	work_inside(frame, spawn_finish);
	signals_mask(SIG_SETMASK, mask);
}

void trap_enter(struct frame *frame)
{
	if (frame->resume == (uintptr_t)entry_spawned) {
		trap_spawned(frame);
	} else if (frame->rax == SYS_close && (int)frame->arg[0] == SELF_TEST_FD) {
		frame->rax = 0;
	} else if (self.inside || !needs_a_look(frame)) {
		if (frame->rax == SYS_exit)
			thread_exit();
		frame->resume -= RESUME_TO_PASS;
	} else if (!self.stack && !stack_make()) {
		frame->rax = -ENOMEM;
	} else if ((uintptr_t)frame - self.signal_stack < self.signal_stack_size) {
		work_from_signal_stack(frame);
	} else {
		work_inside(frame, call_dispatch);
	}
}
