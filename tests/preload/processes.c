// SPDX-License-Identifier: MIT
/* Descriptors, offsets, locks and the working directory, over dup, fork, vfork and exec. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "expect.h"

#define NR_CLOSE_RANGE 436

static int file_make(const char *name, int flags)
{
	int fd = open(name, O_RDWR | O_CREAT | O_TRUNC | flags, 0755);

	EXPECT(fd >= 0);
	return fd;
}

static void expect_content(const char *name, const char *text)
{
	FILE *stream = fopen(name, "r");
	char found[256] = "";

	EXPECT(stream && fread(found, 1, sizeof(found) - 1, stream) == strlen(text));
	EXPECT(strcmp(found, text) == 0 && fclose(stream) == 0);
}

static void expect_success(pid_t child)
{
	int status = -1;

	EXPECT(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void shell(const char *script)
{
	execl("/bin/sh", "sh", "-c", script, NULL);
	_exit(1);
}

static void offsets_are_shared(void)
{
	int fd = file_make("file", 0), copy = fcntl(fd, F_DUPFD_CLOEXEC, 20);
	pid_t child;

	EXPECT(fd == 3 && copy == 20 && write(fd, "a", 1) == 1 && write(copy, "b", 1) == 1);
	child = fork();
	if (!child)
		_exit(write(copy, "c", 1) != 1);
	expect_success(child);
	child = fork();
	if (!child)
		shell("printf d >&3; test ! -e /proc/self/fd/20");
	expect_success(child);
	child = (pid_t)syscall(SYS_fork);
	if (!child)
		_exit(write(fd, "e", 1) != 1);
	expect_success(child);
	EXPECT(close(fd) == 0 && lseek(copy, 0, SEEK_CUR) == 5);
	EXPECT_ERROR(close(fd), EBADF);
	expect_content("file", "abcde");
}

static void vfork_leaves_the_parent_alone(void)
{
	struct flock lock = {.l_type = F_WRLCK};
	int fd = file_make("file", 0);
	pid_t child;

	EXPECT(mkdir("dir", 0755) == 0 && fcntl(fd, F_SETLK, &lock) == 0);
	// NOLINTBEGIN(clang-analyzer-*,bugprone-unsafe-functions): as shells and Python use it
	child = vfork();
	if (!child) {
		umask(077);
		if (dup2(fd, 1) == 1 && dup2(fd, 2) == 2 && !close(fd) && !chdir("dir"))
			shell("printf a; exec >&-; printf b >&2; printf c > made");
		_exit(1);
	}
	// NOLINTEND(clang-analyzer-*,bugprone-unsafe-functions)
	expect_success(child);
	EXPECT(write(fd, "p", 1) == 1 && umask(022) != 077);
	child = fork();
	if (!child)
		_exit(fcntl(fd, F_GETLK, &lock) || lock.l_pid != getppid());
	expect_success(child);
	expect_content("file", "abp");
	expect_content("dir/made", "c");
}

static void posix_spawn_has_actions_and_errors(void)
{
	char *argv[] = {"sh", "-c", "printf spawned", NULL}, *no_environment[] = {NULL};
	posix_spawn_file_actions_t actions;
	pid_t child;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 1, "out", O_WRONLY | O_CREAT, 0644);
	EXPECT(posix_spawn(&child, "/bin/sh", &actions, NULL, argv, no_environment) == 0);
	expect_success(child);
	expect_content("out", "spawned");
	EXPECT(posix_spawn(&child, "missing", &actions, NULL, argv, no_environment) == ENOENT);
	EXPECT(posix_spawn(&child, "./out", NULL, NULL, argv, no_environment) == EACCES);
	EXPECT(posix_spawn_file_actions_destroy(&actions) == 0);
}

static int cloned(void *fd)
{
	return write(*(int *)fd, "cloned", 6) != 6;
}

static void clone_has_its_own_stack(void)
{
	static _Alignas(16) char stack[16 << 10];
	int fd = file_make("file", 0);

	expect_success(clone(cloned, stack + sizeof(stack), SIGCHLD, &fd));
	expect_success(clone(cloned, stack + sizeof(stack), CLONE_VM | CLONE_VFORK | SIGCHLD, &fd));
	expect_content("file", "clonedcloned");
}

static void any_number_is_the_programs(void)
{
	const struct rlimit limit = {2048, 2048};
	int fd = file_make("file", 0);
	pid_t child;

	EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	for (int to = 4; to < 1100; to++) {
		EXPECT_ERROR(close(to), EBADF);
		EXPECT(dup2(fd, to) == to);
	}
	EXPECT(write(1020, "a", 1) == 1);
	EXPECT(syscall(NR_CLOSE_RANGE, 4, ~0U, 0) == 0);
	EXPECT_ERROR(write(1020, "a", 1), EBADF);
	child = fork();
	if (!child)
		shell("printf b >&3");
	expect_success(child);
	expect_content("file", "ab");
}

static void no_number_makes_no_file(void)
{
	const struct rlimit limit = {4, 2048};

	file_make("file", 0);
	EXPECT(setrlimit(RLIMIT_NOFILE, &limit) == 0);
	EXPECT_ERROR(open("other", O_WRONLY | O_CREAT, 0644), EMFILE);
	EXPECT_ERROR(access("other", F_OK), ENOENT);
}

static void exec_keeps_and_drops(void)
{
	int kept = file_make("kept", 0), dropped = file_make("dropped", O_CLOEXEC);

	EXPECT(flock(kept, LOCK_EX) == 0 && flock(dropped, LOCK_EX) == 0);
	EXPECT(write(dropped, "not a program", 13) == 13);
	EXPECT_ERROR(execl("missing", "missing", NULL), ENOENT);
	EXPECT(write(dropped, ".", 1) == 1);
	shell("flock -n dropped true && ! flock -n kept true");
}

static void mappings_are_shared(void)
{
	int fd = file_make("file", 0);
	char *shared, *private;
	pid_t child;

	EXPECT(write(fd, "....", 4) == 4);
	shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	private = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	EXPECT(shared != MAP_FAILED && private != MAP_FAILED && close(fd) == 0);
	private[0] = 'p';
	child = fork();
	if (!child) {
		shared[1] = 'c';
		_exit(0);
	}
	expect_success(child);
	EXPECT(msync(shared, 4096, MS_SYNC) == 0 && munmap(shared, 4096) == 0);
	expect_content("file", ".c..");
}

/* As LMDB does: one large mapping at the start, and writes to grow the file. */
static void mappings_follow_growth(void)
{
	const size_t step = 1 << 20;
	int fd = file_make("file", 0), copy = file_make("copy", 0), status;
	char *shared = mmap(NULL, 1 << 30, PROT_READ, MAP_SHARED, fd, 0);
	char *private = mmap(NULL, 1 << 30, PROT_READ, MAP_PRIVATE, fd, 0);
	pid_t child;

	EXPECT(shared != MAP_FAILED && private != MAP_FAILED);
	EXPECT(mprotect(shared + step, step, PROT_READ | PROT_WRITE) == 0);
	EXPECT(pwrite(fd, "a", 1, step) == 1 && private[step] == 'a' && shared[step] == 'a');
	shared[step] = 'b';
	EXPECT(pwrite(fd, "c", 1, 70 * step) == 1);
	EXPECT(write(copy, shared + step, 1) == 1 && write(copy, shared + 70 * step, 1) == 1);
	expect_content("copy", "bc");

	EXPECT_ERROR(write(copy, shared + 900 * step, 1), EFAULT);
	child = fork();
	if (!child) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		_exit(shared[900 * step]);
	}
	EXPECT(waitpid(child, &status, 0) == child && WTERMSIG(status) == SIGBUS);
	EXPECT(unlink("file") == 0);
}

static void mremap_keeps_protection_and_changes(void)
{
	int fd = file_make("file", 0);
	char *shared, *private;

	EXPECT(write(fd, "....", 4) == 4);
	shared = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 0);
	private = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, fd, 0);
	EXPECT(mprotect(private, 4096, PROT_READ | PROT_WRITE) == 0);
	private[0] = 'p';
	EXPECT(mprotect(private, 4096, PROT_READ) == 0);
	private = mremap(private, 4096, 8192, MREMAP_MAYMOVE);
	EXPECT(private != MAP_FAILED && private[0] == 'p');
	EXPECT_ERROR(pread(fd, private, 1, 0), EFAULT);

	EXPECT(mprotect(shared, 4096, PROT_READ | PROT_WRITE) == 0);
	shared = mremap(shared, 4096, 8192, MREMAP_MAYMOVE);
	EXPECT(shared != MAP_FAILED);
	shared[1] = 's';
	expect_content("file", ".s..");
}

static void files_are_ready(void)
{
	int fd = file_make("file", 0), ends[2];
	struct pollfd polled[2] = {{.fd = fd, .events = POLLIN | POLLOUT}, {.events = POLLIN}};
	fd_set reading, failing;

	EXPECT(pipe(ends) == 0);
	polled[1].fd = ends[0];
	EXPECT(poll(polled, 2, -1) == 1 && polled[0].revents == (POLLIN | POLLOUT));
	polled[0].events = 0;
	EXPECT(poll(polled, 2, 1) == 0);
	EXPECT(write(ends[1], "x", 1) == 1 && ppoll(polled, 2, NULL, NULL) == 1);
	EXPECT(polled[0].revents == 0 && polled[1].revents == POLLIN);

	FD_ZERO(&reading);
	FD_SET(fd, &reading);
	FD_SET(ends[0], &reading);
	failing = reading;
	EXPECT(select(ends[0] + 1, &reading, NULL, &failing, NULL) == 2);
	EXPECT(FD_ISSET(fd, &reading) && FD_ISSET(ends[0], &reading) && !FD_ISSET(fd, &failing));
}

static void *churn(void *name)
{
	for (int i = 0; i < 60; i++) {
		int fd = file_make(name, O_CLOEXEC);
		char *argv[] = {"true", NULL};
		pid_t child;

		EXPECT(write(fd, "a", 1) == 1);
		if (i % 4 == 0)
			EXPECT(posix_spawn(&child, "/bin/true", NULL, NULL, argv, environ) == 0);
		else
			child = fork();
		if (!child)
			_exit(write(fd, "b", 1) != 1);
		expect_success(child);
		EXPECT(close(fd) == 0);
		expect_content(name, i % 4 ? "ab" : "a");
	}
	return NULL;
}

static void threads_fork_and_spawn(void)
{
	static char names[][2] = {"a", "b", "c"};
	pthread_t threads[3];

	for (int i = 0; i < 3; i++)
		EXPECT(pthread_create(&threads[i], NULL, churn, names[i]) == 0);
	for (int i = 0; i < 3; i++)
		EXPECT(pthread_join(threads[i], NULL) == 0);
}

int main(int argc, char **argv)
{
	static const struct named_case cases[] = {
		{"offsets", offsets_are_shared},
		{"vfork", vfork_leaves_the_parent_alone},
		{"posix-spawn", posix_spawn_has_actions_and_errors},
		{"clone", clone_has_its_own_stack},
		{"any-number", any_number_is_the_programs},
		{"no-number", no_number_makes_no_file},
		{"exec", exec_keeps_and_drops},
		{"mappings", mappings_are_shared},
		{"growth", mappings_follow_growth},
		{"mremap", mremap_keeps_protection_and_changes},
		{"poll", files_are_ready},
		{"threads", threads_fork_and_spawn},
	};

	return run_case(argc, argv, cases, sizeof(cases) / sizeof(*cases));
}
