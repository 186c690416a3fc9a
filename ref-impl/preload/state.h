/* SPDX-License-Identifier: MIT */
/* What the kernel would keep for a process and a thread, if ctFS were in the kernel. */
#pragma once

#include <signal.h>

#include "ctu_posix.h"
#include "entry.h"
#include "kernel.h"

#define FD_LIMIT (1 << 20)
#define SIGNAL_LIMIT 65

/* A "handle" is a descriptor of libctu. These stand where a kernel descriptor has none. */
#define ON_HOST (-1)
#define OUR_OWN (-2) /* the program must not see it */

#define KEPT_OPEN_COUNT 3 /* see masks.h */

/* The kernel's struct sigaction, which is not libc's. */
struct action {
	void (*function)(int, siginfo_t *, void *);
	unsigned long flags;
	const void *restorer;
	uint64_t mask;
};

/* What there is to know of a signal that a process has sent. */
struct sender {
	int code;
	pid_t pid;
	uid_t uid;
	union sigval value;
};

/* How both sides go on after a fork, a vfork or a clone. */
struct spawn {
	uintptr_t resume;
	uint64_t mask;
	bool bare; /* the child is a bare thread: see bare.c */
};

struct process {
	/*
	 * A child of vfork shares its parent's memory, and so its mount. It works on a copy of this
	 * structure, in which it only borrows the handles.
	 */
	struct process *lender;
	struct spawn spawn; /* of the thread that is in fork or vfork */
	void *exec_memory;  /* what a borrower's exec has left for the lender to free */

	struct lock
		lock; /* for changes to descriptors and mappings, and held over fork and vfork */
	int cwd;      /* a handle, or ON_HOST */
	int last_cwd; /* still open, since another thread may be walking from it */
	int binary;   /* what /proc/self/exe stands for: a handle, or ON_HOST */
	mode_t umask;
	struct action actions[SIGNAL_LIMIT]; /* what the program has asked for */

	int open_count;
	int fd_end;                            /* no descriptor from here on has a handle */
	int slots[FD_LIMIT];                   /* each descriptor's handle, plus one */
	uint64_t to_return[CTU_OPEN_MAX / 64]; /* handles that a borrower has opened itself */
};

struct thread {
	struct process *borrower; /* while this is a child of vfork */
	char *stack;
	uintptr_t signal_stack, signal_stack_size;
	uint64_t parked_mask; /* while we move between the signal stack and our own */
	struct spawn spawn;   /* while it starts a thread */
	pid_t owner;          /* its id, if bare threads share this structure; or 0 */

	volatile bool inside;      /* signals must wait, and libc's system calls are libctu's own */
	volatile bool netted;      /* the opposite, which the kernel reads: see net.h */
	bool child_died_inside;    /* `inside` as a child of vfork left it */
	volatile bool interrupted; /* a signal that waits has no SA_RESTART */
	volatile uint64_t deferred; /* the signals that wait, pending and blocked */
	volatile uint64_t to_block; /* those of them that only ppoll or pselect had let in */

	/* Of the signals that are kept open. */
	volatile uint64_t blocked, held;
	struct sender senders[KEPT_OPEN_COUNT];
};

extern struct ctu_fs *fs;
extern struct process *own_process;
extern _Thread_local struct thread self;
extern const char *program_name;
extern bool has_mapped; /* a file of ctFS, ever */

/* Like kernel(), but as if the program had made the call, so that it can lead to ctFS. */
#define as_program(number, ...) entry_as_program(number, KERNEL_ARGS(__VA_ARGS__))

static inline struct process *current(void)
{
	return self.borrower ? self.borrower : own_process;
}

static inline bool is_bare_thread(void)
{
	return __builtin_expect(self.owner != 0, 0) && self.owner != kernel(SYS_gettid, 0);
}

static inline uintptr_t thread_pointer(void)
{
	uintptr_t pointer;

	__asm__("mov %%fs:0, %0" : "=r"(pointer));
	return pointer;
}

/* As in the kernel, a descriptor is the low half of its register, without a sign. */
static inline int handle_of(unsigned int fd)
{
	if (fd >= FD_LIMIT)
		return ON_HOST;
	return __atomic_load_n(&current()->slots[fd], __ATOMIC_ACQUIRE) - 1;
}

static inline uint64_t signal_bit(int number)
{
	return 1ULL << (number - 1);
}

static inline uint64_t signals_mask(int how, uint64_t mask)
{
	uint64_t old = 0;

	kernel(SYS_rt_sigprocmask, how, &mask, &old, sizeof(mask));
	return old;
}

static inline void signal_send_self(int number, const siginfo_t *info)
{
	kernel(SYS_rt_tgsigqueueinfo, kernel(SYS_getpid, 0), kernel(SYS_gettid, 0), number, info);
}

#define ADVICE_FOR_GO "Build Go programs with `CGO_ENABLED=1 go build -ldflags=-linkmode=external`"

/* Writes a line on the program's standard error, wherever that leads. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
_Noreturn void give_up(void);
#define die(...) (say(__VA_ARGS__), give_up())

/* Zeroed and aligned to 64 bytes. Unlike malloc, it may interrupt malloc, and outlives fork. */
void *memory_alloc(size_t size);
void memory_free(void *memory);
