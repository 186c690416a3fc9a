// SPDX-License-Identifier: MIT
/* exec: the next program gets this library, the mount, and the descriptors that stay open. */
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "calls.h"
#include "descriptors.h"
#include "environment.h"
#include "handover.h"
#include "launch.h"
#include "masks.h"
#include "program.h"
#include "tls_room.h"

#define MAX_SCRIPTS 5 /* one the interpreter of the next, as in Linux */
#define MAX_WORDS (1 << 20)
#define MAX_WORD (128 << 10)
#define SHORT_TEXT 64

struct exec {
	struct request *request;
	const char *const *argv;
	long argc;
	struct environment environment;
	char name[CTU_PATH_MAX + SHORT_TEXT]; /* the path that a script is given */

	struct program chain[MAX_SCRIPTS + 1]; /* scripts, and then a binary */
	int scripts;
	bool through_ctfs;  /* so the kernel cannot follow the chain itself */
	struct route route; /* to the last of them */

	long copy_fd, token_fd;
};

static long words_count(const char *const *words)
{
	for (long count = 0; words && count < MAX_WORDS; count++) {
		if (user_readable((const void *)&words[count], sizeof(*words)))
			return -EFAULT;
		if (!words[count])
			return count;
		if (entry_probe_length(words[count], MAX_WORD) < 0)
			return -EFAULT;
	}
	return words ? -E2BIG : 0;
}

static long chain_route(struct exec *exec, const char *path)
{
	long err = route_start(&exec->route, AT_FDCWD, path, FOLLOW);

	if (!err)
		err = route_settle(&exec->route);
	exec->through_ctfs |= exec->route.on_ctfs || exec->route.host_path != path;
	return err;
}

/* Leaves the binary open. */
static long chain_follow(struct exec *exec, const struct route *route)
{
	const char *name = exec->name;

	for (;; exec->scripts++) {
		struct program *program = &exec->chain[exec->scripts];
		long err = program_open(program, route, name);

		if (err || !program->interpreter)
			return err;
		program_close(program);
		name = program->interpreter;
		err = exec->scripts == MAX_SCRIPTS ? -ELOOP : chain_route(exec, name);
		if (err)
			return err;
		route = &exec->route;
	}
}

static long chain_start(struct exec *exec)
{
	const struct request *request = exec->request;
	const struct route *route = request->route;
	bool from_dir = request->number == SYS_execveat;
	const char *path = (const char *)request->frame->arg[from_dir];
	long err;

	if (!*path && !(request->flags & AT_EMPTY_PATH))
		return -ENOENT;
	if (from_dir && *path != '/' && (int)request->arg[0] != AT_FDCWD)
		snprintf(exec->name, sizeof(exec->name), OWN_FD_DIRECTORY "%d%s%s",
			 (int)request->arg[0], *path ? "/" : "", path);
	else
		memcpy(exec->name, path, strlen(path) + 1);

	if (*path) {
		exec->through_ctfs = route->on_ctfs;
		exec->route.host_dir = route->host_dir;
		exec->route.host_path = route->host_path;
		return chain_follow(exec, route);
	}
	err = chain_route(exec, exec->name);
	return err ? err : chain_follow(exec, &exec->route);
}

/* A word of the binary's arguments, with those that scripts put first; NULL past their end. */
static const char *exec_word(const struct exec *exec, long index)
{
	for (int i = exec->scripts - 1; i >= 0; i--) {
		if (index-- == 0)
			return exec->chain[i].interpreter;
		if (exec->chain[i].argument && index-- == 0)
			return exec->chain[i].argument;
	}
	if (exec->scripts && index == 0)
		return exec->name;
	return index < exec->argc ? exec->argv[index] : NULL;
}

/* The program that the dynamic linker is asked to run, or NULL if it is to run none. */
static const char *linker_argument(const struct exec *exec)
{
	static const char *const no_run[] = {"--list",    "--verify",        "--help",
					     "--version", "--list-tunables", "--list-diagnostics"};

	for (long index = 1;; index++) {
		const char *word = exec_word(exec, index);

		if (!word || strncmp(word, "--", 2) != 0)
			return word;
		for (size_t i = 0; i < sizeof(no_run) / sizeof(*no_run); i++)
			if (strcmp(word, no_run[i]) == 0)
				return NULL;
		if (strcmp(word, "--") == 0)
			return exec_word(exec, index + 1);
		index += strcmp(word, "--inhibit-cache") != 0; /* The others take a value. */
	}
}

static bool stays_open(int fd)
{
	return handle_of(fd) >= 0 && kernel(SYS_fcntl, fd, F_GETFD) == 0;
}

/* A pipe, since RLIMIT_FSIZE would apply to a file. */
static long handover_send(struct exec *exec, const struct handover *handover)
{
	size_t size = sizeof(*handover) + handover->count * sizeof(*handover->open);
	int ends[2] = {-1, -1};
	long result = kernel(SYS_pipe2, ends, O_NONBLOCK | O_CLOEXEC);

	if (result)
		return result;
	exec->environment.handover_fd = ends[0];
	kernel(SYS_fcntl, ends[0], F_SETFD, 0);
	if (size > 2 * PAGE)
		kernel(SYS_fcntl, ends[1], F_SETPIPE_SZ, size);
	result = kernel(SYS_write, ends[1], handover, size);
	kernel(SYS_close, ends[1]);
	return result == (long)size ? 0 : -ENOMEM;
}

static long handover_write(struct exec *exec, struct handover *handover, int *handles)
{
	const struct program *binary = &exec->chain[exec->scripts];
	const char *slash = strrchr(exec->name, '/');
	const struct process *process = current();
	uint64_t listed[CTU_OPEN_MAX / 64] = {0};
	size_t count = 0;
	long err;

	handover->plan = own_plan;
	handover->image = own_image;
	handover->ignored = signals_ignored();
	handover->early = exec->environment.early;
	handover->cwd = process->cwd;
	handover->binary = binary->on_ctfs ? binary->fd : ON_HOST;
	handover->tls_room = tls_room_wanted;
	if (tls_room_wanted)
		kernel(SYS_prctl, PR_GET_NAME, handover->name);
	else if (exec->through_ctfs)
		snprintf(handover->name, sizeof(handover->name), "%.15s",
			 slash ? slash + 1 : exec->name);
	for (int fd = 0; fd < process->fd_end; fd++) {
		int handle = handle_of(fd);

		if (!stays_open(fd))
			continue;
		handover->open[handover->count].fd = fd;
		handover->open[handover->count++].handle = handle;
		if (!(listed[handle / 64] >> handle % 64 & 1))
			handles[count++] = handle;
		listed[handle / 64] |= 1ULL << handle % 64;
	}
	if (handover->cwd >= 0)
		handles[count++] = handover->cwd;
	if (handover->binary >= 0)
		handles[count++] = handover->binary;

	handover->token.fd = -1;
	if (count) {
		err = ctu_make_token(fs, self.borrower ? CTU_TOKEN_SPAWN : CTU_TOKEN_EXEC, handles,
				     count, &handover->token);
		if (err)
			return err;
		exec->token_fd = handover->token.fd;
		kernel(SYS_fcntl, exec->token_fd, F_SETFD, 0);
	}
	return handover_send(exec, handover);
}

static long handover_make(struct exec *exec)
{
	size_t most = current()->open_count + 2;
	struct handover *handover =
		memory_alloc(sizeof(*handover) + most * sizeof(*handover->open));
	int *handles = memory_alloc(most * sizeof(*handles));
	long err = handover && handles ? handover_write(exec, handover, handles) : -ENOMEM;

	memory_free(handover);
	memory_free(handles);
	return err;
}

static long exec_call(const struct exec *exec, const char **argv, const char **envp)
{
	struct request *request = exec->request;
	long arg[6] = {exec->route.host_dir, (long)exec->route.host_path, (long)exec->argv,
		       (long)envp};

	if (!exec->through_ctfs) {
		request->arg[request->number == SYS_execveat ? 3 : 2] = (long)envp;
		return call_blocking(request->number, request->arg);
	}
	if (exec->scripts) {
		for (long i = 0; exec_word(exec, i); i++)
			argv[i] = exec_word(exec, i);
		arg[2] = (long)argv;
	}
	if (exec->copy_fd >= 0) {
		arg[0] = exec->copy_fd;
		arg[1] = (long)"";
		arg[4] = AT_EMPTY_PATH;
	}
	return call_blocking(SYS_execveat, arg);
}

/* The memory is noted in the process, so that the parent of a vfork can free it. */
static long exec_run(struct exec *exec)
{
	size_t words = exec->argc + 2 * MAX_SCRIPTS + 2;
	struct process *process = current();
	const char **argv = (const char **)memory_alloc(words * sizeof(*argv) +
							environment_size(&exec->environment));
	long err;

	if (!argv)
		return -ENOMEM;
	environment_make(&exec->environment, argv + words);
	process->exec_memory = (void *)argv;
	mask_hand_over();
	err = exec_call(exec, argv, argv + words);
	mask_take_back();
	process->exec_memory = NULL;
	memory_free((void *)argv);
	return err;
}

long do_exec(struct request *request)
{
	const long *arg = &request->arg[request->number == SYS_execveat ? 2 : 1];
	struct exec exec = {
		.request = request,
		.argv = (const char *const *)arg[0],
		.environment = {.given = (const char *const *)arg[1],
				.library_fd = -1,
				.handover_fd = -1},
		.copy_fd = -1,
		.token_fd = -1,
	};
	struct program *binary;
	long err;

	exec.argc = words_count(exec.argv);
	exec.environment.count = words_count(exec.environment.given);
	if (exec.argc < 0 || exec.environment.count < 0)
		return exec.argc < 0 ? exec.argc : exec.environment.count;
	err = chain_start(&exec);
	if (err)
		return err;

	binary = &exec.chain[exec.scripts];
	if (binary->on_ctfs) {
		handle_keep(binary->fd);
		exec.copy_fd = program_copy(binary);
		err = exec.copy_fd < 0 ? exec.copy_fd : 0;
	}
	if (!err && binary->is_linker && linker_argument(&exec))
		err = program_check_for_linker(binary, linker_argument(&exec));
	if (!err)
		err = environment_prepare(&exec.environment, binary);
	if (!err) {
		lock_take(&current()->lock);
		err = handover_make(&exec);
		if (!err)
			err = exec_run(&exec);
		lock_release(&current()->lock);
	}

	if (binary->on_ctfs)
		handle_drop(binary->fd);
	else
		program_close(binary);
	kernel(SYS_close, exec.copy_fd);
	kernel(SYS_close, exec.environment.library_fd);
	kernel(SYS_close, exec.environment.handover_fd);
	kernel(SYS_close, exec.token_fd);
	return err;
}
