// SPDX-License-Identifier: MIT
/*
 * fork, vfork and clone. do_spawn() prepares, entry.S makes the call with the program's own
 * registers, and spawn_finish() runs on both sides. Signals are blocked all the while.
 * A new thread needs only its net and its mask, which trap.c gives it.
 */
#include <sched.h>
#include <string.h>

#include "calls.h"
#include "descriptors.h"
#include "masks.h"
#include "net.h"

#define CLEAR_HANDLERS (1ULL << 32) /* of clone3 */
#define SHARED_BY_THREADS (CLONE_FS | CLONE_FILES | CLONE_SIGHAND)

/* The first version of clone3's structure. */
struct clone_request {
	uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
};

/* What a fork hands to its child. */
static _Thread_local struct {
	bool forking, clears_handlers;
	struct ctu_token token;
	void *robust_list;
	size_t robust_list_size;
} heir;

static long clone_request_get(const struct request *request, struct clone_request *clone)
{
	*clone = (struct clone_request){0};
	if (request->number == NR_clone3)
		return (size_t)request->arg[1] < sizeof(*clone)
			       ? -EINVAL
			       : user_get(clone, (const void *)request->arg[0], sizeof(*clone));
	if (request->number == SYS_vfork)
		clone->flags = CLONE_VM | CLONE_VFORK;
	if (request->number == SYS_clone) {
		clone->flags = (uint32_t)request->arg[0];
		clone->stack = request->arg[1];
		clone->tls = request->arg[4];
	}
	return 0;
}

/* glibc's block points to itself twice. */
static bool is_glibcs_storage(uintptr_t pointer)
{
	uintptr_t words[3];

	return !user_get(words, (const void *)pointer, sizeof(words)) && words[0] == pointer &&
	       words[2] == pointer;
}

/* False if a signal has come, which must be handled first. */
static bool spawn_begin(struct spawn *spawn, const struct frame *frame)
{
	uint64_t before = signals_mask(SIG_BLOCK, ~0ULL);

	if (self.deferred) {
		signals_mask(SIG_SETMASK, before);
		return false;
	}
	*spawn = (struct spawn){.resume = frame->resume, .mask = before | self.blocked};
	return true;
}

static long thread_start(struct request *request, const struct clone_request *clone)
{
	struct spawn *orders = spawn_on_stack((void *)(clone->stack + clone->stack_size));
	bool bare = !(clone->flags & CLONE_SETTLS);

	if (!clone->stack || (clone->flags & CLEAR_HANDLERS))
		return -EINVAL;
	if (user_writable(orders, sizeof(*orders)))
		return -EFAULT;
	if (!bare && ((clone->flags & SHARED_BY_THREADS) != SHARED_BY_THREADS ||
		      !is_glibcs_storage(clone->tls))) {
		say("%s: a thread with thread-local storage of its own making, or with its own "
		    "descriptors, directory or handlers, is refused. Make it with pthread_create",
		    program_name);
		return -EINVAL;
	}
	if (!spawn_begin(&self.spawn, request->frame))
		return RESULT_RETRY;
	if (bare)
		self.owner = (pid_t)kernel(SYS_gettid, 0);
	self.spawn.bare = bare;
	*orders = self.spawn;
	request->frame->resume = (uintptr_t)entry_start;
	return request->number;
}

static long lend(struct process *process)
{
	struct process *borrower = pages_map(sizeof(*borrower));

	if (!borrower)
		return -ENOMEM;
	memcpy(borrower, process, offsetof(struct process, slots) + process->fd_end * sizeof(int));
	borrower->lender = process;
	borrower->lock = (struct lock){0};
	fds_lend(borrower);
	self.borrower = borrower;
	return 0;
}

/* A child that was killed inside libctu has left its locks under our name. */
static bool holds_robust_lock(void)
{
	struct robust_list_head *head = NULL;
	size_t size;

	kernel(SYS_get_robust_list, 0, &head, &size);
	return head && (head->list.next != &head->list || head->list_op_pending);
}

static void take_back(struct process *borrower)
{
	/* Only our death passes them on. */
	if (self.child_died_inside && !borrower->exec_memory && holds_robust_lock())
		kernel(SYS_kill, kernel(SYS_getpid, 0), SIGKILL);
	memory_free(borrower->exec_memory);
	self.borrower = borrower->lender == own_process ? NULL : borrower->lender;
	for (int word = 0; word < CTU_OPEN_MAX / 64; word++)
		for (uint64_t bits = borrower->to_return[word]; bits; bits &= bits - 1)
			ctu_close(fs, word * 64 + __builtin_ctzll(bits));
	kernel(SYS_munmap, borrower, sizeof(*borrower));
}

static long process_start(struct request *request, uint64_t flags)
{
	struct process *process = current();
	struct spawn spawn;
	long err;

	/* Our state is shared wholly, by a thread, or not at all. */
	if (flags & (SHARED_BY_THREADS | CLONE_SETTLS))
		return -EINVAL;
	if (!spawn_begin(&spawn, request->frame))
		return RESULT_RETRY;
	lock_take(&process->lock);
	heir.forking = !(flags & CLONE_VM);
	heir.clears_handlers = flags & CLEAR_HANDLERS;
	if (heir.forking) {
		kernel(SYS_get_robust_list, 0, &heir.robust_list, &heir.robust_list_size);
		err = ctu_make_token(fs, CTU_TOKEN_FORK, NULL, 0, &heir.token);
	} else {
		err = lend(process);
	}
	if (err) {
		heir.forking = false;
		lock_release(&process->lock);
		mask_set(spawn.mask);
		return err == -ENOMEM ? err : -EAGAIN;
	}
	current()->spawn = spawn;
	request->frame->resume = (uintptr_t)entry_spawn;
	return request->number;
}

/* Once all is prepared, the "result" is the call's number: that goes into rax, for the kernel. */
long do_spawn(struct request *request)
{
	struct clone_request clone;
	long err = clone_request_get(request, &clone);

	if (err)
		return err;
	if ((clone.flags & CLONE_VM) && !(clone.flags & CLONE_VFORK))
		return thread_start(request, &clone);
	return process_start(request, clone.flags);
}

/* Linux takes this flag only from a thread that is alone, and then does nothing. */
bool has_other_threads(void)
{
	return kernel(SYS_unshare, CLONE_THREAD) == -EINVAL;
}

/* Threads have one table of handles and one working directory. */
long do_unshare(struct request *request)
{
	return (request->arg[0] & (CLONE_FILES | CLONE_FS)) && has_other_threads() ? -EINVAL
										   : RESULT_PASS;
}

static void fork_finish(bool in_child)
{
	int err;

	heir.forking = false;
	if (!in_child) {
		kernel(SYS_close, heir.token.fd);
		return;
	}
	self.held = 0;
	self.owner = 0;
	/* libc does this only later, and by then we may have died with one of libctu's locks. */
	if (heir.robust_list)
		kernel(SYS_set_robust_list, heir.robust_list, heir.robust_list_size);
	err = ctu_forked(fs, &heir.token);
	if (err)
		die("a child of fork cannot take over its open files (errno %d)", -err);
	fds_start();
}

void spawn_finish(struct frame *frame)
{
	int kept_errno = errno;

	if (frame->rax == 0) {
		net_spread(false);
		if (heir.clears_handlers)
			signals_start(signals_ignored());
	}
	if (heir.forking)
		fork_finish(frame->rax == 0);
	else if (frame->rax == 0)
		return;
	else
		take_back(self.borrower);
	lock_release(&current()->lock);
	errno = kept_errno;
}
