// SPDX-License-Identifier: MIT
/* SIGSEGV, SIGBUS and SIGSYS seem to be blocked, held and ignored as any other signal is. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "expect.h"

#define BAD_ADDRESS ((void *)0xdeadc0de)

static const int three[] = {SIGSEGV, SIGBUS, SIGSYS};
static volatile sig_atomic_t handled;

static sigset_t set_of(int number)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	return set;
}

static void change(int how, int number)
{
	const sigset_t set = set_of(number);

	EXPECT(sigprocmask(how, &set, NULL) == 0);
}

static int blocked_count(void)
{
	sigset_t mask;

	EXPECT(sigprocmask(SIG_BLOCK, NULL, &mask) == 0);
	return sigismember(&mask, SIGSEGV) + sigismember(&mask, SIGBUS) +
	       sigismember(&mask, SIGSYS);
}

/* On ctFS the first of these takes a SIGSEGV, and the second a SIGSYS. */
static void need_the_signals(void)
{
	long result = SYS_access;

	EXPECT_ERROR(syscall(SYS_stat, ".", BAD_ADDRESS), EFAULT);
	__asm__ volatile("syscall" : "+a"(result) : "D"("."), "S"(W_OK) : "rcx", "r11", "memory");
	EXPECT(result == 0);
}

static void *expect_all_blocked(void *unused)
{
	need_the_signals();
	EXPECT(blocked_count() == 3);
	return unused;
}

static void block_three(void)
{
	for (int i = 0; i < 3; i++)
		change(SIG_BLOCK, three[i]);
}

static int status_of(pid_t child)
{
	int status = -1;

	EXPECT(child > 0 && waitpid(child, &status, 0) == child);
	return status;
}

static void masks_are_inherited(void)
{
	pthread_t thread;
	pid_t child;

	block_three();
	expect_all_blocked(NULL);
	EXPECT(pthread_create(&thread, NULL, expect_all_blocked, NULL) == 0);
	EXPECT(pthread_join(thread, NULL) == 0);
	child = fork();
	if (!child)
		_exit(expect_all_blocked(NULL) != NULL);
	EXPECT(status_of(child) == 0);
	EXPECT_ERROR(execl("/dev/null", "null", NULL), EACCES);
	expect_all_blocked(NULL);
	change(SIG_UNBLOCK, SIGBUS);
	EXPECT(blocked_count() == 2);
	change(SIG_SETMASK, SIGSYS);
	EXPECT(blocked_count() == 1);
}

static void masks_outlive_exec(void)
{
	char *argv[] = {"/proc/self/exe", "mask-exec", ".", NULL}, *again[] = {"AGAIN=1", NULL};
	struct sigaction old;
	sigset_t pending;

	if (!getenv("AGAIN")) {
		block_three();
		EXPECT(signal(SIGSYS, SIG_IGN) == SIG_DFL && raise(SIGBUS) == 0);
		EXPECT(execve(argv[0], argv, again) == 0);
	}
	expect_all_blocked(NULL);
	EXPECT(sigaction(SIGSYS, NULL, &old) == 0 && old.sa_handler == SIG_IGN);
	EXPECT(sigpending(&pending) == 0 && sigismember(&pending, SIGBUS));
}

static void handle_with_all_blocked(int number)
{
	(void)number;
	expect_all_blocked(NULL);
	handled++;
}

static void in_a_handler(void)
{
	static char room[64 << 10];
	const stack_t stack = {.ss_sp = room, .ss_size = sizeof(room)};
	struct sigaction action = {.sa_handler = handle_with_all_blocked}, old;

	EXPECT(sigaltstack(&stack, NULL) == 0 && sigfillset(&action.sa_mask) == 0);
	for (int i = 0; i < 8; i++) {
		int number = i % 4 < 3 ? three[i % 4] : SIGUSR1;

		action.sa_flags = i < 4 ? 0 : SA_ONSTACK;
		EXPECT(sigaction(number, &action, NULL) == 0 && raise(number) == 0);
		EXPECT(handled == i + 1 && blocked_count() == 0);
		EXPECT(sigaction(number, NULL, &old) == 0 && sigismember(&old.sa_mask, SIGBUS));
	}
}

static void in_a_wait_with_a_mask(void)
{
	const struct sigaction action = {.sa_handler = handle_with_all_blocked};
	struct epoll_event event;
	sigset_t most;

	EXPECT(sigfillset(&most) == 0 && sigdelset(&most, SIGUSR1) == 0);
	EXPECT(sigaction(SIGUSR1, &action, NULL) == 0);
	EXPECT(open(".", O_RDONLY) >= 0); /* Then ppoll and pselect are looked at. */
	change(SIG_BLOCK, SIGUSR1);
	EXPECT_ERROR(raise(SIGUSR1) + sigsuspend(&most), EINTR);
	EXPECT_ERROR(raise(SIGUSR1) + ppoll(NULL, 0, NULL, &most), EINTR);
	EXPECT_ERROR(raise(SIGUSR1) + pselect(0, NULL, NULL, NULL, NULL, &most), EINTR);
	EXPECT_ERROR(raise(SIGUSR1) + epoll_pwait(epoll_create(1), &event, 1, -1, &most), EINTR);
	EXPECT(handled == 4 && blocked_count() == 0);
}

static void count(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)context;
	EXPECT(info->si_pid == getpid());
	handled++;
}

static void sent_signals_wait(void)
{
	const struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO};
	sigset_t none, pending;

	EXPECT(sigemptyset(&none) == 0);
	for (int i = 0; i < 3; i++) {
		const sigset_t set = set_of(three[i]);

		handled = 0;
		EXPECT(sigaction(three[i], &action, NULL) == 0);
		change(SIG_BLOCK, three[i]);
		EXPECT(kill(getpid(), three[i]) == 0 && sigpending(&pending) == 0);
		need_the_signals();
		EXPECT(sigismember(&pending, three[i]) && sigwaitinfo(&set, NULL) == three[i]);
		EXPECT(raise(three[i]) == 0 && handled == 0);
		EXPECT_ERROR(sigsuspend(&none), EINTR);
		EXPECT(handled == 1 && blocked_count() == 1 && raise(three[i]) == 0);
		change(SIG_UNBLOCK, three[i]);
		EXPECT(handled == 2);
	}
}

static void end_well(int number)
{
	(void)number;
	_exit(0);
}

static void a_blocked_fault_kills(void)
{
	pid_t child = fork();

	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		signal(SIGSEGV, end_well);
		change(SIG_BLOCK, SIGSEGV);
		_exit(*(volatile char *)BAD_ADDRESS);
	}
	EXPECT(WTERMSIG(status_of(child)) == SIGSEGV);
}

static void one_shot_and_ignored(void)
{
	const struct sigaction once = {.sa_sigaction = count,
				       .sa_flags = SA_SIGINFO | SA_RESETHAND};

	for (int i = 0; i < 3; i++) {
		EXPECT(sigaction(three[i], &once, NULL) == 0 && raise(three[i]) == 0);
		need_the_signals();
		EXPECT(handled == i + 1 && signal(three[i], SIG_IGN) == SIG_DFL);
		EXPECT(raise(three[i]) == 0);
		need_the_signals();
	}
}

static sigjmp_buf escape;

static void jump_out(int number)
{
	siglongjmp(escape, number);
}

static void a_jump_restores_the_mask_or_not(void)
{
	EXPECT(signal(SIGSEGV, jump_out) != SIG_ERR);
	if (!sigsetjmp(escape, 1))
		EXPECT(*(volatile char *)BAD_ADDRESS && 0);
	EXPECT(blocked_count() == 0);
	if (!sigsetjmp(escape, 0))
		EXPECT(*(volatile char *)BAD_ADDRESS && 0);
	EXPECT(blocked_count() == 1);
	need_the_signals();
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"inherited", masks_are_inherited}, {"mask-exec", masks_outlive_exec},
		{"handler", in_a_handler},          {"wait", in_a_wait_with_a_mask},
		{"sent", sent_signals_wait},        {"fault", a_blocked_fault_kills},
		{"one-shot", one_shot_and_ignored}, {"jump", a_jump_restores_the_mask_or_not},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
