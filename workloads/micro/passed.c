// SPDX-License-Identifier: MIT
/*
 * ctfs-passed: counts the reads and writes of files that a command passes to the kernel.
 *
 * A library file system serves a call with loads and stores, so whatever arrives here as a system
 * call is the kernel's work. The command and all that it starts are traced with ptrace, which needs
 * nothing of the library, and is far too slow for a run that is timed.
 *
 * A call counts if it moved data of a regular file that lies in FOLDER. It also does if the file
 * has changed since the command began, as a library may keep FOLDER's files somewhere else.
 * With --timed it counts only while the clock of one of our drivers runs.
 * With --without NUMBER that system call never reaches the kernel, and the command fails if it asks
 * for it. seccomp would not do: newer kernels let call 335 through every filter.
 *
 * It ends as the command did. If that succeeded, the counts are the last line of standard error.
 * The line before says how often SplitFS's system call succeeded, if it ever did.
 */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#include "driver.h"

#define NOT_STARTED 127
#define SYS_RELINK 335 /* in SplitFS's kernel */
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define FOLLOW_ALL                                                                                 \
	(PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |  \
	 PTRACE_O_TRACEEXEC)

/* Which argument, from 1, is the descriptor that a call reads, and which the one that it writes. */
static const struct data_call {
	unsigned long long number;
	int from, to;
} data_calls[] = {
	{SYS_read, 1, 0},     {SYS_pread64, 1, 0},  {SYS_readv, 1, 0},
	{SYS_preadv, 1, 0},   {SYS_preadv2, 1, 0},  {SYS_write, 0, 1},
	{SYS_pwrite64, 0, 1}, {SYS_writev, 0, 1},   {SYS_pwritev, 0, 1},
	{SYS_pwritev2, 0, 1}, {SYS_sendfile, 2, 1}, {SYS_copy_file_range, 1, 3},
	{SYS_splice, 1, 3},
};

struct tally {
	char folder[PATH_MAX];
	struct timespec began;
	struct stat outputs[2];
	bool only_timed, clock_runs;
	uint64_t withheld, refusals; /* the number of --without, and how often it was asked for */
	uint64_t reads, writes, relinks;
	uint64_t queued; /* through AIO or io_uring, whose files and directions are not seen */
};

static pid_t command;

static bool lies_in(const char *path, const char *folder)
{
	size_t len = strlen(folder);

	return !strncmp(path, folder, len) && path[len] == '/';
}

static bool is_data(const struct tally *tally, pid_t thread, int fd)
{
	char link[PATH_MAX], path[PATH_MAX] = "";
	struct stat file;

	make_path(link, "/proc/%d/fd/%d", thread, fd);
	/* A process can hide its descriptors. What cannot be seen is not taken as served. */
	if (stat(link, &file) || readlink(link, path, sizeof(path) - 1) < 0)
		return true;
	if (!S_ISREG(file.st_mode) || lies_in(path, "/proc") || lies_in(path, "/sys"))
		return false;
	for (const struct stat *out = tally->outputs; out < tally->outputs + 2; out++)
		if (file.st_dev == out->st_dev && file.st_ino == out->st_ino)
			return false;
	if (lies_in(path, tally->folder))
		return true;
	return file.st_ctim.tv_sec != tally->began.tv_sec
		       ? file.st_ctim.tv_sec > tally->began.tv_sec
		       : file.st_ctim.tv_nsec >= tally->began.tv_nsec;
}

/* A thread stops before a call and after it. Before, the result reads as -ENOSYS. */
static void count_call(struct tally *tally, pid_t thread)
{
	struct user_regs_struct regs;

	if (ptrace(PTRACE_GETREGS, thread, NULL, &regs))
		return;
	if (tally->withheld && (uint32_t)regs.orig_rax == tally->withheld) {
		regs.orig_rax = -1ULL; /* No call has this number. */
		if (ptrace(PTRACE_SETREGS, thread, NULL, &regs))
			kill(thread, SIGKILL);
		tally->refusals++;
	}
	if (regs.orig_rax == SYS_prctl && (int)regs.rdi == CLOCK_MARK)
		tally->clock_runs = regs.rsi;
	if ((long long)regs.rax <= 0 || (tally->only_timed && !tally->clock_runs))
		return;
	tally->relinks += regs.orig_rax == SYS_RELINK;
	if (regs.orig_rax == SYS_io_submit || regs.orig_rax == SYS_io_uring_enter)
		tally->queued += regs.rax;

	for (size_t i = 0; i < sizeof(data_calls) / sizeof(*data_calls); i++) {
		const struct data_call *call = &data_calls[i];
		const int fds[] = {-1, (int)regs.rdi, (int)regs.rsi, (int)regs.rdx};

		if (call->number != regs.orig_rax)
			continue;
		tally->reads += call->from && is_data(tally, thread, fds[call->from]);
		tally->writes += call->to && is_data(tally, thread, fds[call->to]);
	}
}

/* The command's status. What it leaves running is let go when this process ends. */
static int follow(struct tally *tally)
{
	for (;;) {
		int status, event;
		pid_t thread = waitpid(-1, &status, __WALL);
		long number;

		if (thread < 0)
			fail("cannot wait for", "the command");
		if (!WIFSTOPPED(status)) {
			if (thread == command)
				return status;
			continue;
		}
		event = status >> 16;
		number = WSTOPSIG(status);
		if (number == SYSCALL_STOP)
			count_call(tally, thread);
		if (event == PTRACE_EVENT_STOP && number != SIGTRAP)
			ptrace(PTRACE_LISTEN, thread, NULL, NULL); /* It stays until SIGCONT. */
		else
			ptrace(PTRACE_SYSCALL, thread, NULL,
			       event || number == SYSCALL_STOP ? 0 : number);
	}
}

/* The child waits for a byte, which says that it is being traced. */
static void start(char **argv)
{
	int gate[2];
	char byte;

	if (pipe(gate))
		fail("cannot make a pipe for", argv[0]);
	command = fork();
	if (command < 0)
		fail("cannot fork for", argv[0]);
	if (!command) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		close(gate[1]);
		if (read(gate[0], &byte, 1) != 1)
			_exit(NOT_STARTED);
		close(gate[0]);
		/* NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): it is meant to run. */
		execvp(argv[0], argv);
		quit(NOT_STARTED, "cannot start %s: %s", argv[0], strerror(errno));
	}
	if (ptrace(PTRACE_SEIZE, command, NULL, (long)FOLLOW_ALL) || write(gate[1], "", 1) != 1)
		quit(NOT_STARTED, "its calls cannot be counted without ptrace: %s",
		     strerror(errno));
	close(gate[0]);
	close(gate[1]);
}

static void pass_on(int number)
{
	kill(command, number);
}

/* The words that follow them, or NULL. */
static char **parse_options(struct tally *tally, int argc, char **argv)
{
	static const struct option options[] = {
		{"timed", no_argument, NULL, 't'},
		{"without", required_argument, NULL, 'w'},
		{0},
	};
	int option;

	while ((option = getopt_long(argc, argv, "+", options, NULL)) != -1) {
		if (option == '?' || (option == 'w' && !parse_number(optarg, &tally->withheld)))
			return NULL;
		tally->only_timed |= option == 't';
	}
	return optind + 2 <= argc ? argv + optind : NULL;
}

int main(int argc, char **argv)
{
	struct sigaction action = {.sa_handler = pass_on, .sa_flags = SA_RESTART};
	struct tally tally = {0};
	char **words = parse_options(&tally, argc, argv);
	int status;

	if (!words)
		quit(STATUS_USAGE,
		     "usage: ctfs-passed [--timed] [--without NUMBER] FOLDER COMMAND...");
	if (!realpath(words[0], tally.folder)) /* Only a library may know the name. */
		make_path(tally.folder, "%s", words[0]);
	fstat(STDOUT_FILENO, &tally.outputs[0]);
	fstat(STDERR_FILENO, &tally.outputs[1]);
	clock_gettime(CLOCK_REALTIME_COARSE, &tally.began); /* The clock of files' times. */

	start(words + 1);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	sigaction(SIGHUP, &action, NULL);
	status = follow(&tally);
	if (tally.refusals)
		quit(STATUS_FAILED, "it asked for system call %" PRIu64 ", and was refused",
		     tally.withheld);
	if (status)
		return WIFEXITED(status) ? WEXITSTATUS(status) : end_by(WTERMSIG(status));
	if (tally.relinks)
		complain("\nctfs-passed: %" PRIu64 " relinks", tally.relinks);
	complain("\nctfs-passed: %" PRIu64 " reads, %" PRIu64 " writes, %" PRIu64 " queued",
		 tally.reads, tally.writes, tally.queued);
	return STATUS_OK;
}
