/* SPDX-License-Identifier: MIT */
/* The system calls that we take over. table.c says which function serves which. */
#pragma once

#include "route.h"

/* Not an errno: the call is the kernel's, just as the program made it. */
#define RESULT_PASS (-513)

/* No real device has this number: it is among the last that Linux gives to virtual file systems. */
#define DEVICE_MINOR 0xfc7f5

struct request {
	long number;
	long arg[6];
	int handle;            /* of the first descriptor that the call's row names */
	int flags;             /* of a call on paths: its AT_ or O_ flags */
	struct route route[2]; /* and its one or two paths */
	struct frame *frame;
};

typedef long call_fn(struct request *request);
typedef long place_fn(struct frame *frame);

/* When a call is looked at. At other times it costs no more than a few instructions. */
enum when {
	UNKNOWN, /* It might name a file. The program hears ENOSYS, as from an older kernel. */
	NEVER,
	ON_FD,     /* one of its descriptors is on ctFS */
	IF_OPEN,   /* as ON_FD, or the process has any descriptor on ctFS */
	IF_MAPPED, /* as ON_FD, or the process has mapped a file of ctFS */
	ON_PATH,
	ALWAYS,
	IN_PLACE, /* always, but on the program's stack, and with signals let in */
};

/* Arguments are counted from 1, so that 0 means none. */
struct call {
	union {
		call_fn *run;
		place_fn *place;
	};
	short refusal; /* the errno, if there is no function */
	uint8_t when;
	uint8_t fd[2]; /* for ON_PATH, the directories */
	uint8_t path[2];
	uint8_t flags;
	uint8_t mask;     /* a set of signals that it waits for, or with */
	uint8_t follow;   /* enum follow, of the first path, unless the flags say otherwise */
	bool on_host_too; /* run it wherever the path leads */
};

/* The last row stands for every higher number. */
extern const struct call calls[NR_LIMIT + 1];

static inline const struct call *call_of(const struct frame *frame)
{
	return &calls[(uint32_t)frame->rax < NR_LIMIT ? (uint32_t)frame->rax : NR_LIMIT];
}

static inline bool has_our_fd(const struct call *call, const struct frame *frame)
{
	return (call->fd[0] && handle_of(frame->arg[call->fd[0] - 1]) != ON_HOST) ||
	       (call->fd[1] && handle_of(frame->arg[call->fd[1] - 1]) != ON_HOST);
}

static inline bool needs_a_look(const struct call *call, const struct frame *frame)
{
	switch (call->when) {
	case NEVER:
		return false;
	case ON_FD:
		return has_our_fd(call, frame);
	case IF_OPEN:
		return current()->open_count || has_our_fd(call, frame);
	case IF_MAPPED:
		return has_mapped || has_our_fd(call, frame);
	default:
		return true;
	}
}

static inline void frame_pass(struct frame *frame)
{
	frame->resume = is_own_code(frame->resume) ? frame->resume - RESUME_TO_PASS
						   : (uintptr_t)entry_net_pass;
}

/* @result may be RESULT_PASS or RESULT_RETRY. */
static inline void frame_finish(struct frame *frame, long result)
{
	if (result == RESULT_PASS)
		frame_pass(frame);
	else if (result == RESULT_RETRY)
		frame->resume -= is_own_code(frame->resume) ? RESUME_TO_RETRY : SYSCALL_SIZE;
	else
		frame->rax = result;
}

/* In place of a frame's `resume`: call_dispatch() leaves it to trap.c to pass the call on. */
#define RESUME_IN_KERNEL 0

void call_dispatch(struct frame *frame);

/* Makes a call that may block. A signal ends it with -EINTR or RESULT_RETRY. */
long call_blocking(long number, const long arg[6]);
#define blocking(number, ...) call_blocking(number, KERNEL_ARGS(__VA_ARGS__))

/* memory.c: 0, or -EFAULT. */
long user_readable(const void *memory, size_t len);
long user_writable(void *memory, size_t len);
long user_put(void *to, const void *from, size_t len);
long user_get(void *to, const void *from, size_t len);

/* file_calls.c */
call_fn do_read, do_write, do_pread, do_pwrite, do_readv, do_writev, do_lseek, do_fstat, do_fstatfs,
	do_ftruncate, do_fallocate, do_fsync, do_nothing, do_getdents, do_fchmod, do_fchown,
	do_flock, do_fcntl, do_ioctl, do_cachestat, do_sync;
long handle_check(int handle); /* -EBADF unless it is open for more than its path */
long stat_put(long err, struct stat *status, void *to);

/* copy.c */
call_fn do_copy_file_range, do_sendfile, do_splice;

/* limits.c */
call_fn do_set_limit;
void size_limit_update(void);
void size_limit_passed(void);

/* For the result of a call that may make a file larger. */
static inline long size_checked(long result)
{
	if (result == -EFBIG)
		size_limit_passed();
	return result;
}

/* sockets.c */
call_fn do_address, do_sendmsg, do_sendmmsg, do_receive;

/* hidden.c */
call_fn do_mount, do_fsconfig, do_bpf, do_landlock_add_rule, do_kcmp, do_pidfd_getfd, do_shmat,
	do_process_madvise;

/* openat2.c */
call_fn do_openat2;

/* descriptors.c */
call_fn do_close, do_close_range, do_dup, do_dup2;

/* path_calls.c */
call_fn do_open, do_stat, do_statx, do_statfs, do_access, do_mkdir, do_mknod, do_unlink, do_rename,
	do_link, do_symlink, do_readlink, do_chmod, do_chown, do_truncate, do_utimensat, do_utimes,
	do_utime, do_listxattr;
enum follow open_follows(int flags);
long special_file_refuse(struct route *route);

/* names.c */
call_fn do_chdir, do_fchdir, do_getcwd;
long name_of_handle(int handle, char name[CTU_PATH_MAX]);

/* mappings.c */
call_fn do_mmap, do_msync, do_mremap, do_change_range, do_mlock, do_mseal, do_exit;

/* polling.c */
call_fn do_poll, do_select;

/* signals.c */
call_fn do_sigaction, do_sigaltstack;
/* Takes over the signals that are kept open. Those in @ignored, the last program had ignored. */
/* Lets libctu survive a bad page in @work, which comes before signals_start(). */
void signals_guard(void (*work)(const void *), const void *argument);
void signals_start(uint64_t ignored);
uint64_t signals_ignored(void);

/* trap.c, masks.c and net.c */
place_fn place_exit, place_sigprocmask, place_sigreturn, place_prctl;
call_fn do_arch_prctl;

/* bare.c */
void bare_call(struct frame *frame);

/* identity.c */
call_fn do_umask, do_set_identity;
long identity_access(const struct ctu_at *at, int mode, int flags);

/* spawn.c */
call_fn do_spawn, do_unshare;
void spawn_finish(struct frame *frame);
bool has_other_threads(void);

/* Where a new thread's orders wait: at the far end of the red zone below its stack pointer. */
static inline struct spawn *spawn_on_stack(void *top)
{
	return (struct spawn *)((char *)top - RED_ZONE);
}

/* exec.c */
call_fn do_exec;
