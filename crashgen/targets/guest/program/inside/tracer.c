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
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "helper.h"
#include "request.h"

#define MAX_TEXT 4096

static struct {
	const char *directory;
	bool has_shim; /* It tells of the syncs, and those that reach the kernel are the library's.
			*/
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

/* The first thread has come to a boundary. */
static void boundary_tell(enum note_kind kind, const char *text)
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

/* What follows the directory in @path, or null if it lies outside. */
static const char *inside(const char *path)
{
	const size_t length = strlen(traced.directory);

	if (strncmp(path, traced.directory, length) != 0)
		return NULL;
	return !path[length] || path[length] == '/' ? path + length : NULL;
}

/* @path is empty for a call that names no file. */
static void sync_tell(const char *call, const char *path)
{
	char text[MAX_TEXT];

	if (*path == '/' && !inside(path))
		return;
	snprintf(text, sizeof(text), *path == '/' ? "%s {}%s" : "%s", call, inside(path));
	boundary_tell(NOTE_SYNC, text);
}

/* It stays until the next call. */
static const char *path_of(pid_t thread, unsigned long file)
{
	static char path[PATH_MAX];
	char link[64];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/%d/fd/%d", thread, (int)file);
	length = readlink(link, path, sizeof(path) - 1);
	path[length < 0 ? 0 : length] = 0;
	return path;
}

static bool writes_synchronously(pid_t thread, unsigned long file)
{
	char path[64], text[128] = "";
	const char *flags;
	int info;

	snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", thread, (int)file);
	info = open(path, O_RDONLY | O_CLOEXEC);
	if (info < 0)
		return false;
	flags = read(info, text, sizeof(text) - 1) > 0 ? strstr(text, "flags:") : NULL;
	close(info);
	return flags && strtol(flags + strlen("flags:"), NULL, 8) & O_DSYNC;
}

static void on_success(pid_t thread, const struct user_regs_struct *call)
{
	switch (call->orig_rax) {
	case SYS_fsync:
		sync_tell("fsync", path_of(thread, call->rdi));
		break;
	case SYS_fdatasync:
		sync_tell("fdatasync", path_of(thread, call->rdi));
		break;
	case SYS_syncfs:
		sync_tell("syncfs", path_of(thread, call->rdi));
		break;
	case SYS_sync:
		sync_tell("sync", "");
		break;
	case SYS_msync:
		if (call->rdx & MS_SYNC)
			sync_tell("msync", "");
		break;
	case SYS_write:
	case SYS_writev:
	case SYS_pwrite64:
	case SYS_pwritev:
	case SYS_pwritev2:
		if (writes_synchronously(thread, call->rdi) && inside(path_of(thread, call->rdi)))
			sync_tell("write", path_of(thread, call->rdi));
		break;
	default:
		break;
	}
}

static void path_tell(enum note_kind kind, const char *path)
{
	if (*path && !inside(path))
		note_send(kind, path, strlen(path));
}

static void on_lookup(pid_t thread, long result, unsigned long name, unsigned long open_flags)
{
	char path[PATH_MAX];

	if (result == -ENOENT) {
		tracee_text(thread, name, path, sizeof(path));
		path_tell(NOTE_MISSING, path);
	} else if (result >= 0 && open_flags & O_ACCMODE) {
		path_tell(NOTE_WROTE, path_of(thread, result));
	}
}

/* As a call begins, its result reads as ENOSYS. So only its end does anything here. */
static void on_call(pid_t thread, const struct user_regs_struct *call)
{
	const long result = (long)call->rax;

	switch (call->orig_rax) {
	case SYS_mmap:
		if (result >= 0 && call->rdx & PROT_EXEC && !(call->r10 & (MAP_SHARED | MAP_ANON)))
			tracee_arm(thread, result, call->rsi);
		break;
	case SYS_open:
		on_lookup(thread, result, call->rdi, call->rsi);
		break;
	case SYS_creat:
		on_lookup(thread, result, call->rdi, O_WRONLY);
		break;
	case SYS_openat:
		on_lookup(thread, result, call->rsi, call->rdx);
		break;
	case SYS_access:
	case SYS_execve:
	case SYS_stat:
		on_lookup(thread, result, call->rdi, 0);
		break;
	case SYS_faccessat:
	case SYS_newfstatat:
		on_lookup(thread, result, call->rsi, 0);
		break;
	default:
		if (result >= 0 && !traced.has_shim)
			on_success(thread, call);
	}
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
		on_call(thread, &registers);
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
