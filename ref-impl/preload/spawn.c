// SPDX-License-Identifier: MIT
/*
 * fork, vfork and clone. do_spawn() prepares, entry.S makes the call with the program's own
 * registers, and spawn_finish() runs on both sides. Signals are blocked all the while.
 */
#include <sched.h>
#include <string.h>

#include "calls.h"
#include "descriptors.h"

/* What a fork hands to its child. */
static _Thread_local struct {
	bool forking;
	struct ctu_token token;
	void *robust_list;
	size_t robust_list_size;
} heir;

static long spawn_flags(const struct request *request, uint64_t *flags)
{
	if (request->number == NR_clone3)
		return user_get(flags, (const void *)request->arg[0], sizeof(*flags));
	if (request->number == SYS_clone)
		*flags = (uint32_t)request->arg[0];
	else
		*flags = request->number == SYS_vfork ? CLONE_VM | CLONE_VFORK : 0;
	return 0;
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

long do_spawn(struct request *request)
{
	const uint64_t shared = CLONE_FS | CLONE_FILES | CLONE_SIGHAND;
	struct process *process = current();
	uint64_t flags = 0, mask;
	long err = spawn_flags(request, &flags);
	bool is_thread = (flags & CLONE_VM) && !(flags & CLONE_VFORK);

	if (err)
		return RESULT_PASS;
	/* Our state is shared wholly, by a thread with storage of its own, or not at all. */
	if (is_thread && (flags & shared) == shared && (flags & CLONE_SETTLS))
		return RESULT_PASS;
	if (is_thread || (flags & (shared | CLONE_SETTLS)))
		return -EINVAL;

	mask = signals_mask(SIG_BLOCK, ~0ULL);
	if (self.deferred) {
		signals_mask(SIG_SETMASK, mask);
		return RESULT_RETRY;
	}
	lock_take(&process->lock);
	heir.forking = !(flags & CLONE_VM);
	if (heir.forking) {
		kernel(SYS_get_robust_list, 0, &heir.robust_list, &heir.robust_list_size);
		err = ctu_make_token(fs, CTU_TOKEN_FORK, NULL, 0, &heir.token);
	} else {
		err = lend(process);
	}
	if (err) {
		heir.forking = false;
		lock_release(&process->lock);
		signals_mask(SIG_SETMASK, mask);
		return err == -ENOMEM ? err : -EAGAIN;
	}
	current()->spawn_mask = mask;
	current()->spawn_resume = request->frame->resume;
	request->frame->resume = (uintptr_t)entry_spawn;
	return 0;
}

static void fork_finish(bool in_child)
{
	int err;

	heir.forking = false;
	if (!in_child) {
		kernel(SYS_close, heir.token.fd);
		return;
	}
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

	if (heir.forking)
		fork_finish(frame->rax == 0);
	else if (frame->rax == 0)
		return;
	else
		take_back(self.borrower);
	lock_release(&current()->lock);
	errno = kept_errno;
}
