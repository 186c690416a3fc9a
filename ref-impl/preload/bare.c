// SPDX-License-Identifier: MIT
/*
 * A bare thread comes from a clone that shares memory but makes no whole thread of glibc's, such as
 * the one with which LeakSanitizer stops a program. It has its parent's thread-local storage, and
 * so cannot enter libctu. It may use the host's files; what would touch ctFS is refused aloud.
 */
#include "calls.h"
#include "masks.h"

#define STACK_SIZE (128UL << 10)

static bool names_ctfs(const struct call *call, const struct frame *frame)
{
	for (int i = 0; i < 2 && call->path[i]; i++) {
		int dir = call->fd[i] ? (int)frame->arg[call->fd[i] - 1] : AT_FDCWD;
		const char *path = (const char *)frame->arg[call->path[i] - 1];

		if (path ? path_enters_ctfs(dir, path) : handle_of(dir) != ON_HOST)
			return true;
	}
	return false;
}

static bool is_refused(const struct call *call, const struct frame *frame)
{
	switch (call->when) {
	case ON_PATH:
		return call->run == do_exec || call->run == do_chdir || names_ctfs(call, frame);
	case ALWAYS:
		return call->run != do_sigaltstack;
	default:
		return has_our_fd(call, frame);
	}
}

static void bare_dispatch(struct frame *frame)
{
	if (!is_refused(call_of(frame), frame)) {
		frame_pass(frame);
		return;
	}
	say("%s: system call %d is refused in a thread that shares another's thread-local storage. "
	    "Make the thread with pthread_create",
	    program_name, (int)frame->rax);
	frame->rax = -EPERM;
}

static long bare_sigprocmask(const struct frame *frame)
{
	long err = kernel_call(SYS_rt_sigprocmask, frame->arg);

	signals_mask(SIG_UNBLOCK, KEPT_OPEN);
	return err;
}

void bare_call(struct frame *frame)
{
	const struct call *call = call_of(frame);
	char *stack;

	if (call->place == place_sigprocmask) {
		frame->rax = bare_sigprocmask(frame);
	} else if (call->place == place_sigreturn) {
		frame->resume = (uintptr_t)entry_sigreturn;
	} else if (call->place == place_prctl) {
		frame_finish(frame, place_prctl(frame));
	} else if (call->run == do_sigaction) {
		frame->rax = -EINVAL; /* Its handlers would take the place of ours. */
	} else if (call->when == UNKNOWN) {
		frame->rax = -ENOSYS;
	} else if (call->when == NEVER || call->when == IN_PLACE) {
		frame_pass(frame);
	} else {
		stack = pages_map(STACK_SIZE);
		if (!stack) {
			frame->rax = -ENOMEM;
			return;
		}
		entry_on_stack(frame, bare_dispatch, stack + STACK_SIZE);
		kernel(SYS_munmap, stack, STACK_SIZE);
	}
}
