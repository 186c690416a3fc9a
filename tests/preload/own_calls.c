// SPDX-License-Identifier: MIT
/* System calls that libc does not make: in the program, in generated code, in a second libc. */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "expect.h"

#define PAGE 4096L

static volatile sig_atomic_t handled;

static inline __attribute__((always_inline)) long own(long number, long a, long b, long c, long d)
{
	register long r10 __asm__("r10") = d;

	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10)
			 : "rcx", "r11", "memory");
	return number;
}

/* Adds a byte to the log, with no help from libc. */
static inline __attribute__((always_inline)) void own_append(void)
{
	long fd = own(SYS_open, (long)"log", O_WRONLY | O_CREAT | O_APPEND, 0644, 0);

	own(SYS_write, fd, (long)"x", 1, 0);
	own(SYS_close, fd, 0, 0, 0);
}

static void expect_appends(long count)
{
	struct stat status;

	EXPECT(stat("log", &status) == 0 && status.st_size == count);
}

static void expect_success(long child)
{
	int status = -1;

	EXPECT(child > 0 && waitpid((pid_t)child, &status, 0) == child && status == 0);
}

static void block_all(void)
{
	sigset_t all;

	EXPECT(sigfillset(&all) == 0 && sigprocmask(SIG_BLOCK, &all, NULL) == 0);
}

static char *pages(long count, int protection)
{
	char *memory = mmap(NULL, count * PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	EXPECT(memory != MAP_FAILED);
	return memory;
}

static void in_the_program(void)
{
	int ends[2];
	char byte = 0;

	own_append();
	expect_appends(1);
	EXPECT(own(SYS_open, (long)"missing", O_RDONLY, 0, 0) == -ENOENT);
	EXPECT(own(SYS_pipe, (long)ends, 0, 0, 0) == 0 && write(ends[1], "p", 1) == 1);
	EXPECT(own(SYS_read, ends[0], (long)&byte, 1, 0) == 1 && byte == 'p');
}

static void in_generated_code(void)
{
	/* mov $SYS_mkdir, %eax; syscall; ret */
	const uint8_t text[] = {0xb8, SYS_mkdir, 0, 0, 0, 0x0f, 0x05, 0xc3};
	char *code = pages(1, PROT_READ | PROT_WRITE | PROT_EXEC);

	memcpy(code, text, sizeof(text));
	EXPECT(((long (*)(const char *, int))code)("made", 0755) == 0 && rmdir("made") == 0);
}

/* One call that is served on ctFS and one that is the host's, with the carry flag set. */
static void keeps_the_red_zone_and_flags(void)
{
	const long numbers[] = {SYS_fsync, SYS_getppid};
	long fd = creat("file", 0644);

	for (int i = 0; i < 2; i++) {
		long number = numbers[i], first, last;
		uint8_t carry;

		__asm__ volatile("sub $256, %%rsp\nmovq $1, -8(%%rsp)\nmovq $2, -128(%%rsp)\n"
				 "stc\nsyscall\nsetc %3\n"
				 "mov -8(%%rsp), %1\nmov -128(%%rsp), %2\nadd $256, %%rsp"
				 : "+a"(number), "=d"(first), "=S"(last), "=b"(carry)
				 : "D"(fd)
				 : "rcx", "r11", "memory");
		EXPECT(number >= 0 && first == 1 && last == 2 && carry);
	}
}

static void *append_often(void *unused)
{
	for (int i = 0; i < 100; i++)
		own_append();
	return unused;
}

static void in_threads_that_block_all(void)
{
	pthread_t threads[4];

	block_all();
	for (int i = 0; i < 4; i++)
		EXPECT(pthread_create(&threads[i], NULL, append_often, NULL) == 0);
	for (int i = 0; i < 4; i++)
		EXPECT(pthread_join(threads[i], NULL) == 0);
	expect_appends(400);
}

static void in_a_second_libc(void)
{
	void *libc = dlmopen(LM_ID_NEWLM, "libc.so.6", RTLD_NOW);
	int (*its_mkdir)(const char *, mode_t) = libc ? dlsym(libc, "mkdir") : NULL;
	int (*its_system)(const char *) = libc ? dlsym(libc, "system") : NULL;
	int (*its_create)(pthread_t *, void *, void *(*)(void *), void *) =
		libc ? dlsym(libc, "pthread_create") : NULL;
	pthread_t thread;

	EXPECT(its_mkdir && its_mkdir != mkdir && its_mkdir("made", 0755) == 0);
	EXPECT(its_system && its_system("rmdir made") == 0);
	if (!its_create)
		return; /* Before glibc 2.34, that is in another library. */
	EXPECT(its_create(&thread, NULL, append_often, NULL) == 0);
	EXPECT(pthread_join(thread, NULL) == 0);
	expect_appends(100);
}

static void in_children(void)
{
	char *argv[] = {"sh", "-c", "printf x >> log", NULL};
	long child = own(SYS_fork, 0, 0, 0, 0);

	if (!child) {
		own_append();
		own(SYS_exit_group, 0, 0, 0, 0);
	}
	expect_success(child);
	block_all();
	child = own(SYS_vfork, 0, 0, 0, 0);
	if (!child) {
		own_append();
		own(SYS_execve, (long)"/bin/sh", (long)argv, 0, 0);
		own(SYS_exit, 1, 0, 0, 0);
	}
	expect_success(child);
	own_append();
	expect_appends(4);
}

/* As posix_spawn does from glibc 2.38. */
static void in_a_child_without_handlers(void)
{
	const uint64_t clear_handlers = 1ULL << 32;
	const uint64_t request[8] = {clear_handlers, 0, 0, 0, SIGCHLD};
	long child = own(435, (long)request, sizeof(request), 0, 0);

	if (!child) {
		own_append();
		own(SYS_exit_group, 0, 0, 0, 0);
	}
	expect_success(child);
	expect_appends(1);
}

static void append_in_handler(int number)
{
	(void)number;
	own_append();
	handled++;
}

static void in_handlers_during_a_storm(void)
{
	static char room[64 << 10];
	const stack_t stack = {.ss_sp = room, .ss_size = sizeof(room)};
	struct sigaction action = {.sa_handler = append_in_handler, .sa_flags = SA_ONSTACK};
	const struct itimerval often = {{0, 300}, {0, 300}}, never = {{0, 0}, {0, 0}};
	long appends = 0;

	EXPECT(sigfillset(&action.sa_mask) == 0 && sigaction(SIGALRM, &action, NULL) == 0);
	for (int round = 1; round <= 2; round++) {
		EXPECT(setitimer(ITIMER_REAL, &often, NULL) == 0);
		for (; handled < 200 * round; appends++)
			own_append();
		EXPECT(setitimer(ITIMER_REAL, &never, NULL) == 0);
		EXPECT(own(SYS_sigaltstack, (long)&stack, 0, 0, 0) == 0);
	}
	expect_appends(appends + handled);
}

static void return_by_own_call(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGSYS);
	__asm__ volatile("mov %0, %%rsp\nsyscall"
			 :
			 : "r"(context), "a"(SYS_rt_sigreturn)
			 : "memory");
}

static void own_sigreturn(void)
{
	const struct sigaction action = {.sa_sigaction = return_by_own_call,
					 .sa_flags = SA_SIGINFO};
	sigset_t mask;

	EXPECT(sigaction(SIGUSR1, &action, NULL) == 0 && raise(SIGUSR1) == 0);
	own_append();
	expect_appends(1);
	EXPECT(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGSYS));
	EXPECT(!sigismember(&mask, SIGUSR1));
}

static void append_once(void)
{
	own_append();
}

/* Go promises a goroutine no more than 800 bytes, and gives each thread a signal stack. */
static void on_a_small_stack(void)
{
	char *memory = pages(2, PROT_READ | PROT_WRITE);
	const stack_t stack = {.ss_sp = pages(8, PROT_READ | PROT_WRITE), .ss_size = 8 * PAGE};
	static ucontext_t small, back;

	EXPECT(mprotect(memory, PAGE, PROT_NONE) == 0 && sigaltstack(&stack, NULL) == 0);
	EXPECT(getcontext(&small) == 0);
	small.uc_stack = (stack_t){.ss_sp = memory + PAGE, .ss_size = 512};
	small.uc_link = &back;
	makecontext(&small, append_once, 0);
	EXPECT(swapcontext(&back, &small) == 0);
	expect_appends(1);
}

static void answer_for_the_kernel(int number, siginfo_t *info, void *context)
{
	EXPECT(number == SIGSYS && info->si_syscall == SYS_getppid);
	own_append();
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] = 4242;
}

static void under_a_seccomp_filter(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = {sizeof(rules) / sizeof(*rules), rules};
	const struct sigaction action = {.sa_sigaction = answer_for_the_kernel,
					 .sa_flags = SA_SIGINFO};

	EXPECT(sigaction(SIGSYS, &action, NULL) == 0 &&
	       prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
	own_append();
	EXPECT(getppid() == 4242 && own(SYS_getppid, 0, 0, 0, 0) == 4242);
	expect_appends(3);
}

static void note_cleanup(void *unused)
{
	(void)unused;
	handled++;
}

static __attribute__((noinline)) void wait_for_ever(void)
{
	for (;;)
		own(SYS_pause, 0, 0, 0, 0);
}

static void *wait_until_cancelled(void *unused)
{
	void (*volatile wait)(void) = wait_for_ever;

	pthread_cleanup_push(note_cleanup, NULL);
	/* NOLINTNEXTLINE(cert-pos47-c,concurrency-*): the unwinder must start inside the call */
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
	handled++;
	wait();
	pthread_cleanup_pop(0);
	return unused;
}

static void unwinding(void)
{
	pthread_t thread;

	EXPECT(pthread_create(&thread, NULL, wait_until_cancelled, NULL) == 0);
	do
		usleep(20000);
	while (!handled);
	EXPECT(pthread_cancel(thread) == 0 && pthread_join(thread, NULL) == 0 && handled == 2);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"inline", in_the_program},
		{"generated", in_generated_code},
		{"red-zone", keeps_the_red_zone_and_flags},
		{"own-threads", in_threads_that_block_all},
		{"second-libc", in_a_second_libc},
		{"children", in_children},
		{"no-handlers", in_a_child_without_handlers},
		{"storm", in_handlers_during_a_storm},
		{"sigreturn", own_sigreturn},
		{"small-stack", on_a_small_stack},
		{"seccomp", under_a_seccomp_filter},
		{"unwinding", unwinding},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
