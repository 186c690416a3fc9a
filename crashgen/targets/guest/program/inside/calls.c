// SPDX-License-Identifier: MIT
/* Which of a traced program's system calls the worker is told of, and in what words. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "helper.h"

static struct {
	const char *directory;
	bool has_shim; /* It tells of the syncs, and those that reach the kernel are the library's.
			*/
} followed;

void calls_begin(const char *directory, bool has_shim)
{
	followed.directory = directory;
	followed.has_shim = has_shim;
}

/* What follows the directory in @path, or null if it lies outside. */
static const char *inside(const char *path)
{
	const size_t length = strlen(followed.directory);

	if (strncmp(path, followed.directory, length) != 0)
		return NULL;
	return !path[length] || path[length] == '/' ? path + length : NULL;
}

/* @path is empty for a call that names no file. */
static void call_tell(enum note_kind kind, const char *call, const char *path)
{
	char text[MAX_TEXT];

	if (*path == '/' && !inside(path))
		return;
	snprintf(text, sizeof(text), *path == '/' ? "%s {}%s" : "%s", call, inside(path));
	boundary_tell(kind, text);
}

void sync_tell(const char *call, const char *path)
{
	call_tell(NOTE_SYNC, call, path);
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

/* Calls that change a file system. Those that take paths are not looked into. */
static const struct {
	unsigned long number;
	const char *name;
	int file; /* which argument is its descriptor, from 1; or 0 */
} changes[] = {
	{SYS_write, "write", 1},
	{SYS_writev, "write", 1},
	{SYS_pwrite64, "write", 1},
	{SYS_pwritev, "write", 1},
	{SYS_pwritev2, "write", 1},
	{SYS_sendfile, "write", 1},
	{SYS_copy_file_range, "write", 3},
	{SYS_splice, "write", 3},
	{SYS_ftruncate, "truncate", 1},
	{SYS_truncate, "truncate", 0},
	{SYS_fallocate, "fallocate", 1},
	{SYS_rename, "rename", 0},
	{SYS_renameat, "rename", 0},
	{SYS_renameat2, "rename", 0},
	{SYS_link, "link", 0},
	{SYS_linkat, "link", 0},
	{SYS_symlink, "symlink", 0},
	{SYS_symlinkat, "symlink", 0},
	{SYS_unlink, "unlink", 0},
	{SYS_unlinkat, "unlink", 0},
	{SYS_rmdir, "rmdir", 0},
	{SYS_mkdir, "mkdir", 0},
	{SYS_mkdirat, "mkdir", 0},
	{SYS_chmod, "chmod", 0},
	{SYS_fchmodat, "chmod", 0},
	{SYS_fchmod, "chmod", 1},
	{SYS_setxattr, "setxattr", 0},
	{SYS_lsetxattr, "setxattr", 0},
	{SYS_fsetxattr, "setxattr", 1},
};

static void change_tell(const char *call, pid_t thread, unsigned long file)
{
	const char *path = path_of(thread, file);

	if (inside(path))
		call_tell(NOTE_CHANGE, call, path);
}

static void on_change(pid_t thread, const struct user_regs_struct *call)
{
	for (size_t i = 0; i < sizeof(changes) / sizeof(changes[0]); i++) {
		if (changes[i].number != call->orig_rax)
			continue;
		if (changes[i].file)
			change_tell(changes[i].name, thread,
				    changes[i].file == 1 ? call->rdi : call->rdx);
		else
			call_tell(NOTE_CHANGE, changes[i].name, "");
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
	if (result >= 0 && open_flags & (O_CREAT | O_TRUNC))
		change_tell("open", thread, result);
}

/* As a call begins, its result reads as ENOSYS. So only its end does anything here. */
void call_follow(pid_t thread, const struct user_regs_struct *call)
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
		on_lookup(thread, result, call->rdi, O_WRONLY | O_CREAT);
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
		if (result >= 0 && !followed.has_shim)
			on_success(thread, call);
		if (result >= 0)
			on_change(thread, call);
	}
}
