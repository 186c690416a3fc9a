// SPDX-License-Identifier: MIT
/*
 * ctfs-run: runs a program with an image at /ctfs. There are three processes:
 *
 *   the launcher  stands for the program: it passes signals on, and ends as the program did
 *   the keeper    holds a mount, so the image is checked once and unmounted cleanly. It serves no
 *                 calls. It outlives the launcher if the program leaves children behind
 *   the program   is first this one again, with the library loaded, which vets the real one's exec
 */
#include <getopt.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "preload/launch.h"
#include "tool.h"

#define LIBRARY_NAME "libctfs-preload.so"
#define INSIDE "--inside" /* the first argument of the second run */

static const char usage[] =
	"usage: ctfs-run --image IMAGE [OPTION]... -- PROGRAM [ARGUMENT]...\n"
	"\n"
	"Runs PROGRAM and its children with IMAGE, a file or a PM device, at " MOUNT_POINT ".\n"
	"\n"
	"  --mode sync|strict  whether a write over existing bytes is atomic (sync)\n"
	"  --keys on|off       guard the image with a protection key, if there is one (on)\n"
	"  --backend embedded|kmod  on devdax, which either can serve (kmod, if it is loaded)\n"
	"  --prefault          map all of the image as each process starts\n"
	"  --scratch           on a disk, be fast, and durable only at fsync, sync and O_SYNC\n"
	"  --preload FILE      " LIBRARY_NAME ", if it is not beside this program or in ../lib\n"
	"\n"
	"Exit code: the program's; or 2 for bad input, and 3 if it could not be run.\n";

struct launch {
	const char *image;
	char image_path[PATH_MAX], library[PATH_MAX], self[PATH_MAX];
	struct ctu_mount_options options;
	char **argv; /* with two free places before it */
	sigset_t mask;
	struct sigaction on_child;
};

static __attribute__((noreturn)) void fail(int code, const char *what, const char *why)
{
	fprintf(stderr, "ctfs-run: %s: %s\n", what, why);
	_exit(code);
}

static long checked(long result, const char *what)
{
	if (result < 0)
		fail(TOOL_COULD_NOT_RUN, what, strerror(errno));
	return result;
}

static bool is_inside(void)
{
	struct statfs status;

	return statfs(MOUNT_POINT, &status) == 0 && status.f_type == CTU_STATFS_MAGIC;
}

/* ---- The program ---- */

static int run_inside(char **argv)
{
	if (!is_inside())
		fail(TOOL_COULD_NOT_RUN, argv[0], "not run, since " LIBRARY_NAME " did not load");
	execvp(argv[0], argv); // NOLINT(clang-analyzer-optin.taint.GenericTaint): as the user asks
	if (errno == EPERM)
		return TOOL_COULD_NOT_RUN; /* The library has said why. */
	fail(TOOL_BAD_INPUT, argv[0], strerror(errno));
}

static __attribute__((noreturn)) void program_start(const struct launch *launch)
{
	const char *others = getenv("LD_PRELOAD");
	const char *library = launch->library;
	char by_descriptor[32], *mount, *preload;

	if (strpbrk(library, PRELOAD_SEPARATORS)) {
		snprintf(by_descriptor, sizeof(by_descriptor), OWN_FD_DIRECTORY "%ld",
			 checked(open(library, O_RDONLY), library));
		library = by_descriptor;
	}
	checked(asprintf(&preload, "%s%s%s", library, others && *others ? ":" : "",
			 others ? others : ""),
		"LD_PRELOAD");
	checked(asprintf(&mount, "%u,%u,%s", launch->options.mode, launch->options.flags,
			 launch->image_path),
		MOUNT_VARIABLE);
	checked(setenv("LD_PRELOAD", preload, 1) | setenv(MOUNT_VARIABLE, mount, 1) |
			setenv(LIBRARY_VARIABLE, launch->library, 1),
		"setenv");

	sigaction(SIGCHLD, &launch->on_child, NULL);
	sigprocmask(SIG_SETMASK, &launch->mask, NULL);
	launch->argv[-2] = "ctfs-run";
	launch->argv[-1] = INSIDE;
	execv(launch->self, launch->argv - 2);
	fail(TOOL_COULD_NOT_RUN, launch->self, strerror(errno));
}

/* ---- The keeper ---- */

/* A signal for the whole process group, as from a terminal, has reached the program already. */
static void signal_pass_on(int number, pid_t program)
{
	const struct timespec no_time = {0};
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, number);
	if (sigtimedwait(&set, NULL, &no_time) != number || getpgid(program) != getpgrp())
		kill(program, number);
}

/* Returns the program's status. */
static int keeper_wait(int line, pid_t program)
{
	struct pollfd ready[2] = {{.fd = line, .events = POLLIN}, {.events = POLLIN}};
	struct signalfd_siginfo info;
	int status, number;
	sigset_t set;
	pid_t ended;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	ready[1].fd = (int)checked(signalfd(-1, &set, 0), "signalfd");
	for (;;) {
		while ((ended = waitpid(-1, &status, WNOHANG)) > 0)
			if (ended == program)
				return status;
		if (poll(ready, 2, -1) <= 0)
			continue;
		if (ready[1].revents)
			checked(read(ready[1].fd, &info, sizeof(info)), "signalfd");
		if (ready[0].revents && read(line, &number, sizeof(number)) == sizeof(number)) {
			signal_pass_on(number, program);
		} else if (ready[0].revents) {
			kill(program, SIGKILL); /* as the launcher was */
			ready[0].fd = -1;
		}
	}
}

static bool has_children(void)
{
	pid_t ended;

	do
		ended = waitpid(-1, NULL, WNOHANG);
	while (ended > 0);
	return ended == 0;
}

static void status_send(int line, int status)
{
	send(line, &status, sizeof(status), MSG_NOSIGNAL);
}

/* libctu can survive a bad page only while SIGBUS is let in. */
static void keeper_mask_bad_pages(int how)
{
	sigset_t bus;

	sigemptyset(&bus);
	sigaddset(&bus, SIGBUS);
	sigprocmask(how, &bus, NULL);
}

static int keeper_run(const struct launch *launch, int line)
{
	struct ctu_mount_options options = launch->options;
	struct sigaction inherited;
	struct ctu_error error;
	struct statfs space;
	struct ctu_fs *fs;
	int status, err;
	pid_t program;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	/*
	 * A segment that is not heritable is marked for removal at birth, so no death can leave it
	 * behind. It lives through the programs' execs because we have it attached.
	 */
	options.flags &= ~(CTU_MOUNT_PREFAULT | CTU_MOUNT_HERITABLE);
	options.lowest_host_fd = STDERR_FILENO + 1;
	sigaction(SIGBUS, NULL, &inherited);
	keeper_mask_bad_pages(SIG_UNBLOCK);
	err = ctu_mount(launch->image, &options, &fs, &error);
	keeper_mask_bad_pages(SIG_BLOCK);
	if (err)
		return tool_fail("ctfs-run", launch->image, err, &error);
	if (ctu_statfs(fs, &space) == 0 && (space.f_flags & ST_RDONLY))
		fprintf(stderr,
			"ctfs-run: %s: metadata lies in a bad page, so the image is read-only; "
			"fsck.ctfs says what is lost\n",
			launch->image);

	checked(prctl(PR_SET_CHILD_SUBREAPER, 1), "prctl");
	program = (pid_t)checked(fork(), "fork");
	if (!program) {
		sigaction(SIGBUS, &inherited, NULL);
		program_start(launch);
	}
	close(STDIN_FILENO);
	close(STDOUT_FILENO);

	status = keeper_wait(line, program);
	if (has_children()) {
		close(STDERR_FILENO);
		status_send(line, status);
		while (wait(NULL) > 0 || errno == EINTR)
			continue;
	}
	keeper_mask_bad_pages(SIG_UNBLOCK);
	err = ctu_unmount(fs);
	if (err) {
		fprintf(stderr, "ctfs-run: %s: cannot unmount: %s\n", launch->image,
			strerror(-err));
		status = status ? status : W_EXITCODE(TOOL_COULD_NOT_RUN, 0);
	}
	status_send(line, status);
	return TOOL_OK;
}

/* ---- The launcher ---- */

static int end_as(int status)
{
	const struct rlimit no_core = {0};
	sigset_t set;

	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	setrlimit(RLIMIT_CORE, &no_core);
	signal(WTERMSIG(status), SIG_DFL);
	sigemptyset(&set);
	sigaddset(&set, WTERMSIG(status));
	sigprocmask(SIG_UNBLOCK, &set, NULL);
	raise(WTERMSIG(status));
	return 128 + WTERMSIG(status); /* The first process of a container cannot kill itself. */
}

static int launcher_wait(int line, pid_t keeper, const sigset_t *passed_on)
{
	struct pollfd ready[2] = {{.fd = line, .events = POLLIN}, {.events = POLLIN}};
	struct signalfd_siginfo info;
	int status = 0;

	ready[1].fd = (int)checked(signalfd(-1, passed_on, 0), "signalfd");
	while (poll(ready, 2, -1) <= 0 || !ready[0].revents)
		if (ready[1].revents && read(ready[1].fd, &info, sizeof(info)) == sizeof(info))
			status_send(line, (int)info.ssi_signo);
	/* If a signal came too late for the keeper to read it, the first read tells only of that.
	 */
	for (int attempt = 0; attempt < 2; attempt++)
		if (read(line, &status, sizeof(status)) == sizeof(status))
			return end_as(status);

	checked(waitpid(keeper, &status, 0), "wait");
	if (!WIFEXITED(status))
		fail(TOOL_COULD_NOT_RUN, "the process that holds the mount",
		     strsignal(WTERMSIG(status)));
	return WEXITSTATUS(status);
}

/* A socket pair that cannot take the place of a standard stream that is closed. */
static void line_make(int line[2])
{
	checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, line), "socketpair");
	for (int i = 0; i < 2; i++) {
		int low = line[i];

		line[i] = (int)checked(fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "dup");
		close(low);
	}
}

static int launcher_run(struct launch *launch)
{
	static const int not_passed_on[] = {SIGCHLD, SIGTSTP, SIGTTIN, SIGTTOU};
	const struct sigaction by_default = {.sa_handler = SIG_DFL};
	sigset_t passed_on;
	int line[2];
	pid_t keeper;

	sigfillset(&passed_on);
	for (size_t i = 0; i < sizeof(not_passed_on) / sizeof(*not_passed_on); i++)
		sigdelset(&passed_on, not_passed_on[i]);
	sigprocmask(SIG_BLOCK, &passed_on, &launch->mask);
	sigaction(SIGCHLD, &by_default, &launch->on_child);

	line_make(line);
	keeper = (pid_t)checked(fork(), "fork");
	close(line[keeper ? 1 : 0]);
	if (!keeper)
		return keeper_run(launch, line[1]);
	close(STDIN_FILENO);
	close(STDOUT_FILENO);
	return launcher_wait(line[0], keeper, &passed_on);
}

/* ---- Arguments ---- */

static void library_find(struct launch *launch, const char *given)
{
	static const char *const places[] = {"/" LIBRARY_NAME, "/../lib/" LIBRARY_NAME};
	char path[PATH_MAX + 32];

	checked(realpath("/proc/self/exe", launch->self) ? 0 : -1, "/proc/self/exe");
	if (given) {
		if (!realpath(given, launch->library))
			fail(TOOL_BAD_INPUT, given, strerror(errno));
		return;
	}
	for (size_t i = 0; i < sizeof(places) / sizeof(*places); i++) {
		snprintf(path, sizeof(path), "%.*s%s",
			 (int)(strrchr(launch->self, '/') - launch->self), launch->self, places[i]);
		if (realpath(path, launch->library))
			return;
	}
	fail(TOOL_COULD_NOT_RUN, LIBRARY_NAME, "not found; give its path with --preload");
}

/* Whether @value is the second of the two. */
static bool choice(const char *option, const char *value, const char *first, const char *second)
{
	if (strcasecmp(value, first) == 0 || strcasecmp(value, second) == 0)
		return strcasecmp(value, second) == 0;
	fprintf(stderr, "ctfs-run: %s takes %s or %s, not %s\n", option, first, second, value);
	exit(TOOL_BAD_INPUT);
}

int main(int argc, char **argv)
{
	static const struct option flags[] = {
		{"image", required_argument, NULL, 'i'},
		{"mode", required_argument, NULL, 'm'},
		{"keys", required_argument, NULL, 'k'},
		{"prefault", no_argument, NULL, 'f'},
		{"scratch", no_argument, NULL, 's'},
		{"preload", required_argument, NULL, 'l'},
		{"help", no_argument, NULL, 'h'},
		{"backend", required_argument, NULL, 'b'},
		{0},
	};
	struct launch launch = {.options.flags = CTU_MOUNT_HERITABLE};
	const char *library = NULL;
	uint32_t backend = 0;
	bool keys = true;
	int flag;

	if (argc > 2 && strcmp(argv[1], INSIDE) == 0)
		return run_inside(argv + 2);
	while ((flag = getopt_long(argc, argv, "+h", flags, NULL)) != -1) {
		if (flag == 'i')
			launch.image = optarg;
		else if (flag == 'm')
			launch.options.mode = choice("--mode", optarg, "sync", "strict");
		else if (flag == 'k')
			keys = choice("--keys", optarg, "off", "on");
		else if (flag == 'b')
			backend = choice("--backend", optarg, "embedded", "kmod")
					  ? CTU_MOUNT_MODULE
					  : CTU_MOUNT_EMBEDDED;
		else if (flag == 'f')
			launch.options.flags |= CTU_MOUNT_PREFAULT;
		else if (flag == 's')
			launch.options.flags |= CTU_MOUNT_SCRATCH;
		else if (flag == 'l')
			library = optarg;
		else
			break;
	}
	if (flag != -1 || !launch.image || optind == argc) {
		fputs(usage, flag == 'h' ? stdout : stderr);
		return flag == 'h' ? TOOL_OK : TOOL_BAD_INPUT;
	}

	if (is_inside())
		fail(TOOL_BAD_INPUT, launch.image, "an image is at " MOUNT_POINT " already");
	if (!realpath(launch.image, launch.image_path))
		fail(TOOL_BAD_INPUT, launch.image, strerror(errno));
	library_find(&launch, library);
	launch.options.flags |= backend | (keys ? CTU_MOUNT_KEYS : 0);
	launch.argv = argv + optind;
	return launcher_run(&launch);
}
