// SPDX-License-Identifier: MIT
/*
 * The first C that a system call meets. It runs on the program's stack, which may be small, and is
 * compiled to leave the vector registers alone. Most calls that are not ours go no further.
 */
#include "mappings.h"
#include "masks.h"
#include "net.h"

#define STACK_SIZE (512UL << 10)

_Thread_local struct thread self = {.netted = true};

static bool stack_make(void)
{
	self.stack = pages_map(STACK_SIZE);
	if (self.stack)
		kernel(SYS_mprotect, self.stack, PAGE, PROT_NONE);
	return self.stack;
}

long place_exit(struct frame *frame)
{
	(void)frame;
	if (self.borrower || !self.stack)
		return RESULT_PASS;
	signals_mask(SIG_BLOCK, ~0ULL);
	kernel(SYS_munmap, self.stack, STACK_SIZE);
	self.stack = NULL;
	return RESULT_PASS;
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
	mask_release_held();
}

static inline void go_inside(void)
{
	self.inside = true;
	self.netted = false;
}

static inline void go_outside(void)
{
	self.netted = true;
	self.inside = false;
	if (self.deferred)
		deliver_deferred();
}

static inline void work_inside(struct frame *frame, void (*work)(struct frame *))
{
	go_inside();
	entry_on_stack(frame, work, self.stack + STACK_SIZE);
	go_outside();
}

static void dispatch_without_signal_stack(struct frame *frame)
{
	const stack_t none = {.ss_flags = SS_DISABLE};
	stack_t kept = none;

	kernel(SYS_sigaltstack, &none, &kept);
	signals_mask(SIG_SETMASK, self.parked_mask);
	call_dispatch(frame);
	self.parked_mask = signals_mask(SIG_BLOCK, ~0ULL);
	kernel(SYS_sigaltstack, &kept, NULL);
}

/*
 * Once we have left the signal stack, the kernel would start its next handler over this one. So
 * that stack is switched off meanwhile, and signals are blocked on the way there and back.
 */
static void work_from_signal_stack(struct frame *frame)
{
	self.parked_mask = signals_mask(SIG_BLOCK, ~0ULL);
	go_inside();
	entry_on_stack(frame, dispatch_without_signal_stack, self.stack + STACK_SIZE);
	signals_mask(SIG_SETMASK, self.parked_mask);
	go_outside();
}

/* On both sides of fork and vfork. */
static void trap_spawned(struct frame *frame)
{
	uint64_t mask = current()->spawn.mask;

	frame->resume = current()->spawn.resume;
	self.child_died_inside = self.inside;
	self.deferred = 0;
	if (self.owner)
		self.owner = (pid_t)kernel(SYS_gettid, 0);
	work_inside(frame, spawn_finish);
	mask_set(mask);
}

/* On both sides of a clone that makes a thread. The new one finds its orders on its stack. */
static void trap_started(struct frame *frame)
{
	const struct spawn *spawn = frame->rax ? &self.spawn : spawn_on_stack(frame_stack(frame));

	frame->resume = spawn->resume;
	if (!frame->rax)
		net_spread(spawn->bare);
	if (!frame->rax && spawn->bare)
		signals_mask(SIG_SETMASK, spawn->mask & ~KEPT_OPEN);
	else
		mask_set(spawn->mask);
}

/* For a call that waits for signals, or with a mask of its own. Handlers run on top of it. */
static __attribute__((noinline)) void pass_with_whole_mask(struct frame *frame)
{
	mask_hand_over();
	frame->rax = kernel_call(frame->rax, frame->arg);
	mask_take_back();
}

static inline void trap_pass(struct frame *frame)
{
	const struct call *call = call_of(frame);

	if (call->mask && self.blocked && frame->arg[call->mask - 1])
		pass_with_whole_mask(frame);
	else
		frame_pass(frame);
}

static inline void trap_call(struct frame *frame)
{
	const struct call *call = call_of(frame);

	if (!needs_a_look(call, frame) && !(has_mapped && buffers_may_be_mapped(frame))) {
		trap_pass(frame);
	} else if (call->when == IN_PLACE) {
		frame_finish(frame, call->place(frame));
	} else if (call->when == UNKNOWN) {
		frame->rax = -ENOSYS;
	} else if (!self.stack && !stack_make()) {
		frame->rax = -ENOMEM;
	} else {
		const uintptr_t resume = frame->resume;

		if ((uintptr_t)frame - self.signal_stack < self.signal_stack_size)
			work_from_signal_stack(frame);
		else
			work_inside(frame, call_dispatch);
		if (frame->resume == RESUME_IN_KERNEL) {
			frame->resume = resume;
			trap_pass(frame);
		}
	}
}

void trap_enter(struct frame *frame)
{
	if (frame->resume == (uintptr_t)entry_spawned)
		trap_spawned(frame);
	else if (frame->resume == (uintptr_t)entry_started)
		trap_started(frame);
	else if (is_bare_thread())
		bare_call(frame);
	else if (self.inside)
		frame_pass(frame);
	else
		trap_call(frame);
}
