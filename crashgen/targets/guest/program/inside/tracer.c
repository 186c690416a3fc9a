// SPDX-License-Identifier: MIT
/*
 * Follows a program, with all its threads and children, as a debugger does. At each marker and
 * after each sync the thread stands still, while the worker notes the place in its trace and may
 * ask for a copy of the directory.
 *
 * The other threads are not stopped, since one may hold a lock of a preloaded file system that the
 * copy needs. But the guest has one processor, and the tracer has a real-time priority, so they run
 * only if the copy has to wait for them.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper.h"
#include "request.h"

static struct {
	const char *directory;
	bool has_shim;
	uint32_t threads[NOTE_MAX_THREADS];
	uint32_t count;
} traced;

static void thread_forget(pid_t thread)
{
	for (uint32_t i = 0; i < traced.count; i++)
		if (traced.threads[i] == (uint32_t)thread)
			traced.threads[i] = traced.threads[--traced.count];
}

static void thread_put_first(pid_t thread)
{
	thread_forget(thread);
	errno = EAGAIN;
	if (traced.count == NOTE_MAX_THREADS)
		die("follow over 1,024", "threads and processes at once");
	traced.threads[traced.count++] = traced.threads[0];
	traced.threads[0] = thread;
}

/* In a new process, so that nothing which a preloaded library has cached is out of date. */
static void copy_send(void)
{
	const pid_t packer = fork();
	int status = 0;

	if (!packer) {
		copy_pack(traced.directory);
		exit(EXIT_SUCCESS);
	}
	if (packer < 0 || waitpid(packer, &status, 0) < 0)
		die("copy", traced.directory);
	if (WIFSIGNALED(status))
		fprintf(stderr, "cannot copy %s: %s\n", traced.directory,
			strsignal(WTERMSIG(status)));
	if (status)
		exit(EXIT_FAILURE);
}

void boundary_tell(enum note_kind kind, const char *text)
{
	char note[sizeof(traced.count) + sizeof(traced.threads) + MAX_TEXT], answer[16] = "";
	char *end = mempcpy(note, &traced.count, sizeof(traced.count));

	end = mempcpy(end, traced.threads, traced.count * sizeof(traced.threads[0]));
	end = mempcpy(end, text, strnlen(text, MAX_TEXT));
	note_send(kind, note, end - note);
	if (read(NOTE_DESCRIPTOR, answer, sizeof(answer) - 1) <= 0)
		die("hear", "the worker");
	if (!strcmp(answer, ANSWER_COPY))
		copy_send();
}

static void on_request(pid_t thread, unsigned long address)
{
	char text[MAX_TEXT], path[PATH_MAX];
	unsigned long words[3] = {0};

	tracee_read(thread, address, words, sizeof(words));
	if (words[0] == REQUEST_MARKER) {
		tracee_text(thread, words[1], text, sizeof(text));
		boundary_tell(NOTE_MARKER, text);
	} else if (words[0] == REQUEST_SYNCED) {
		tracee_text(thread, words[1], text, sizeof(text));
		tracee_text(thread, words[2], path, sizeof(path));
		sync_tell(text, path);
	}
}

static void on_stop(pid_t thread, int status)
{
	const int event = status >> 16;
	struct user_regs_struct registers;
	long pending = WSTOPSIG(status);

	thread_put_first(thread);
	if (event == PTRACE_EVENT_STOP && pending != SIGTRAP) {
		ptrace(PTRACE_LISTEN, thread, 0, 0); /* The program itself has stopped it. */
		return;
	}
	if (ptrace(PTRACE_GETREGS, thread, 0, &registers))
		return; /* It has been killed. */
	if (event == PTRACE_EVENT_EXEC)
		tracee_arm_all(thread);
	if (event) {
		pending = 0;
	} else if (pending == (SIGTRAP | 0x80)) {
		call_follow(thread, &registers);
		pending = 0;
	} else if (pending == SIGTRAP && tracee_made_request(thread, registers.rip)) {
		on_request(thread, registers.rax);
		pending = 0;
	}
	ptrace(PTRACE_SYSCALL, thread, 0, pending);
}

static _Noreturn void program_start(int gate, const char *shim, char **argv)
{
	char *preloaded, ignored;

	close(NOTE_DESCRIPTOR);
	if (read(gate, &ignored, 1) != 1)
		_exit(EXIT_FAILURE);
	if (traced.has_shim && (asprintf(&preloaded, "%s:%s", shim, getenv("LD_PRELOAD")) < 0 ||
				setenv("LD_PRELOAD", preloaded, 1)))
		die("preload", shim);
	execvp(argv[0], argv);
	die("start", argv[0]);
}

int trace_program(const char *directory, const char *shim, char **argv)
{
	const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC | PTRACE_O_TRACECLONE |
			     PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;
	const struct sched_param priority = {.sched_priority = 1};
	const char *preloaded = getenv("LD_PRELOAD");
	int gate[2], status;
	bool has_ended = false;
	pid_t program;

	traced.directory = directory;
	traced.has_shim = *shim && preloaded && *preloaded;
	calls_begin(directory, traced.has_shim);
	if (traced.has_shim)
		note_send(NOTE_PRELOADED, "", 0);
	if (pipe2(gate, O_CLOEXEC))
		die("start", argv[0]);
	program = fork();
	if (!program) {
		close(gate[1]);
		program_start(gate[0], shim, argv);
	}
	if (program < 0 || ptrace(PTRACE_SEIZE, program, 0, options) || write(gate[1], "", 1) != 1)
		die("trace", argv[0]);
	/* Under a wrap that gives up root's rights this fails, and the other threads take turns. */
	sched_setscheduler(0, SCHED_FIFO, &priority);
	for (;;) {
		const pid_t thread = waitpid(-1, &status, __WALL);

		if (thread < 0 && errno == ECHILD && has_ended)
			return 0;
		if (thread < 0)
			die("wait for", argv[0]);
		if (WIFSTOPPED(status)) {
			on_stop(thread, status);
			continue;
		}
		thread_forget(thread);
		if (thread != program || has_ended)
			continue;
		if (status)
			return status;
		has_ended = true; /* What its children still write must be crashed too. */
	}
}
