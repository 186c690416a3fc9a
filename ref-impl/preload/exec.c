// SPDX-License-Identifier: MIT
/* exec: the next program gets this library, the mount, and the descriptors that stay open. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "calls.h"
#include "descriptors.h"
#include "launch.h"
#include "legacy.h"
#include "program.h"

#define MAX_SCRIPTS 5 /* one the interpreter of the next, as in Linux */
#define MAX_WORDS (1 << 20)
#define MAX_WORD (128 << 10)
#define OUR_VARIABLES 4
#define SHORT_TEXT 64

struct exec {
	struct request *request;
	const char *const *argv, *const *envp;
	long argc, envc;
	char name[CTU_PATH_MAX + SHORT_TEXT]; /* the path that a script is given */

	struct program chain[MAX_SCRIPTS + 1]; /* scripts, and then a binary */
	int scripts;
	bool through_ctfs;  /* so the kernel cannot follow the chain itself */
	struct route route; /* to the last of them */

	long copy_fd, library_fd, legacy_fd, token_fd;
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

static bool stays_open(int fd)
{
	return handle_of(fd) >= 0 && kernel(SYS_fcntl, fd, F_GETFD) == 0;
}

static long legacy_write(struct exec *exec, struct legacy *legacy, int *handles)
{
	const struct process *process = current();
	uint64_t listed[CTU_OPEN_MAX / 64] = {0};
	size_t count = 0, size;
	long err;

	legacy->plan = own_plan;
	legacy->cwd = process->cwd;
	for (int fd = 0; fd < process->fd_end; fd++) {
		int handle = handle_of(fd);

		if (!stays_open(fd))
			continue;
		legacy->open[legacy->count].fd = fd;
		legacy->open[legacy->count++].handle = handle;
		if (!(listed[handle / 64] >> handle % 64 & 1))
			handles[count++] = handle;
		listed[handle / 64] |= 1ULL << handle % 64;
	}
	if (legacy->cwd >= 0)
		handles[count++] = legacy->cwd;

	if (count) {
		err = ctu_make_token(fs, self.borrower ? CTU_TOKEN_SPAWN : CTU_TOKEN_EXEC, handles,
				     count, &legacy->token);
		if (err)
			return err;
		exec->token_fd = legacy->token.fd;
		kernel(SYS_fcntl, exec->token_fd, F_SETFD, 0);
	}
	exec->legacy_fd = kernel(SYS_memfd_create, LEGACY_VARIABLE, 0);
	if (exec->legacy_fd < 0)
		return exec->legacy_fd;
	size = sizeof(*legacy) + legacy->count * sizeof(*legacy->open);
	return kernel(SYS_write, exec->legacy_fd, legacy, size) == (long)size ? 0 : -ENOMEM;
}

static long legacy_make(struct exec *exec)
{
	size_t most = current()->open_count + 1;
	struct legacy *legacy = memory_alloc(sizeof(*legacy) + most * sizeof(*legacy->open));
	int *handles = memory_alloc(most * sizeof(*handles));
	long err = legacy && handles ? legacy_write(exec, legacy, handles) : -ENOMEM;

	memory_free(legacy);
	memory_free(handles);
	return err;
}

static const char *library_path(void)
{
	return library_setting + sizeof(LIBRARY_VARIABLE);
}

/*
 * A library that the dynamic linker cannot read earns only a warning, and the program runs. Unlike
 * open, access does not count the capabilities that exec is about to drop.
 */
static long library_open(struct exec *exec)
{
	if (kernel(SYS_access, library_path(), R_OK)) {
		say("%s cannot run on ctFS: this user cannot read %s", exec->name, library_path());
		return -EPERM;
	}
	if (!strpbrk(library_path(), PRELOAD_SEPARATORS))
		return 0;
	exec->library_fd = kernel(SYS_open, library_path(), O_RDONLY);
	return exec->library_fd < 0 ? exec->library_fd : 0;
}

/* What follows "@name=" in @setting, or NULL. */
static const char *setting_value(const char *setting, const char *name)
{
	size_t len = strlen(name);

	return strncmp(setting, name, len) == 0 && setting[len] == '=' ? setting + len + 1 : NULL;
}

/* The libraries that the program itself wants preloaded. */
static const char *other_libraries(const struct exec *exec)
{
	size_t len = strlen(library_path());
	const char *list = "";

	for (long i = 0; i < exec->envc; i++)
		if (setting_value(exec->envp[i], "LD_PRELOAD"))
			list = setting_value(exec->envp[i], "LD_PRELOAD");
	if (strncmp(list, library_path(), len) == 0 && (!list[len] || list[len] == ':'))
		return list + len + (list[len] == ':');
	return list;
}

/* @text has room for the two settings that differ from one exec to the next. */
static void environment_make(const struct exec *exec, const char **envp, char *text)
{
	const char *others = other_libraries(exec);

	for (long i = 0; i < exec->envc; i++) {
		const char *setting = exec->envp[i];

		if (!setting_value(setting, "LD_PRELOAD") &&
		    !setting_value(setting, MOUNT_VARIABLE) &&
		    !setting_value(setting, LIBRARY_VARIABLE) &&
		    !setting_value(setting, LEGACY_VARIABLE))
			*envp++ = setting;
	}
	*envp++ = mount_setting;
	*envp++ = library_setting;
	*envp++ = text;
	text += sprintf(text, LEGACY_VARIABLE "=%ld", exec->legacy_fd) + 1;
	*envp = text;
	text = stpcpy(text, "LD_PRELOAD=");
	if (exec->library_fd >= 0)
		text += sprintf(text, OWN_FD_DIRECTORY "%ld", exec->library_fd);
	else
		text = stpcpy(text, library_path());
	if (*others)
		stpcpy(stpcpy(text, ":"), others);
}

static void script_arguments_make(const struct exec *exec, const char **argv)
{
	for (int i = exec->scripts - 1; i >= 0; i--) {
		*argv++ = exec->chain[i].interpreter;
		if (exec->chain[i].argument)
			*argv++ = exec->chain[i].argument;
	}
	*argv++ = exec->name;
	for (long i = 1; i < exec->argc; i++)
		*argv++ = exec->argv[i];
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
		script_arguments_make(exec, argv);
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
	size_t env_size = exec->envc + OUR_VARIABLES + 1;
	size_t words = env_size + exec->argc + 2 * MAX_SCRIPTS + 2;
	size_t text = strlen(library_path()) + strlen(other_libraries(exec)) + 2 * SHORT_TEXT;
	struct process *process = current();
	const char **envp = (const char **)memory_alloc(words * sizeof(*envp) + text);
	long err;

	if (!envp)
		return -ENOMEM;
	environment_make(exec, envp, (char *)(envp + words));
	process->exec_memory = (void *)envp;
	err = exec_call(exec, envp + env_size, envp);
	process->exec_memory = NULL;
	memory_free((void *)envp);
	return err;
}

long do_exec(struct request *request)
{
	const long *arg = &request->arg[request->number == SYS_execveat ? 2 : 1];
	struct exec exec = {
		.request = request,
		.argv = (const char *const *)arg[0],
		.envp = (const char *const *)arg[1],
		.copy_fd = -1,
		.library_fd = -1,
		.legacy_fd = -1,
		.token_fd = -1,
	};
	struct program *binary;
	long err;

	exec.argc = words_count(exec.argv);
	exec.envc = words_count(exec.envp);
	if (exec.argc < 0 || exec.envc < 0)
		return exec.argc < 0 ? exec.argc : exec.envc;
	err = chain_start(&exec);
	if (err)
		return err;

	binary = &exec.chain[exec.scripts];
	if (binary->on_ctfs) {
		exec.copy_fd = program_copy(binary);
		err = exec.copy_fd < 0 ? exec.copy_fd : 0;
	}
	program_close(binary);
	if (!err)
		err = library_open(&exec);
	if (!err) {
		lock_take(&current()->lock);
		err = legacy_make(&exec);
		if (!err)
			err = exec_run(&exec);
		lock_release(&current()->lock);
	}

	kernel(SYS_close, exec.copy_fd);
	kernel(SYS_close, exec.library_fd);
	kernel(SYS_close, exec.legacy_fd);
	kernel(SYS_close, exec.token_fd);
	return err;
}
