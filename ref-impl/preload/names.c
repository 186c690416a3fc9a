// SPDX-License-Identifier: MIT
/* The working directory, and the names of open files. */
#include <string.h>
#include <unistd.h>

#include "calls.h"
#include "descriptors.h"
#include "launch.h"

#define MOUNT_POINT_LEN (sizeof(MOUNT_POINT) - 1)
#define DELETED " (deleted)"

/* The kernel's working directory while ours is on ctFS. No file can be made or read in it. */
#define NOWHERE "/proc/self/ns"

static void cwd_set(int handle)
{
	struct process *process = current();
	int stale;

	lock_take(&process->lock);
	stale = process->last_cwd;
	process->last_cwd = process->cwd;
	process->cwd = handle;
	lock_release(&process->lock);
	handle_drop(stale);
}

/* Takes over @handle. */
static long cwd_enter(int handle)
{
	const struct ctu_at dot = {handle, ".", NULL};
	struct stat status;
	long err = handle < 0 ? handle : ctu_fstat(fs, handle, &status);

	if (!err && !S_ISDIR(status.st_mode))
		err = -ENOTDIR;
	if (!err && status.st_nlink)
		err = identity_access(&dot, X_OK, AT_EACCESS);
	if (!err && current()->cwd == ON_HOST)
		err = kernel(SYS_chdir, NOWHERE);
	if (err)
		handle_drop(handle);
	else
		cwd_set(handle);
	return err;
}

static long cwd_leave(const struct request *request)
{
	long err;

	if (current()->cwd == ON_HOST)
		return RESULT_PASS;
	err = kernel_call(request->number, request->arg);
	if (!err)
		cwd_set(ON_HOST);
	return err;
}

long do_chdir(struct request *request)
{
	if (!request->route->on_ctfs)
		return cwd_leave(request);
	return cwd_enter(handle_keep(route_open(request->route, O_PATH | O_DIRECTORY, 0)));
}

long do_fchdir(struct request *request)
{
	const struct ctu_at itself = {.dir = request->handle};

	if (request->handle == OUR_OWN)
		return -EBADF;
	if (request->handle == ON_HOST)
		return cwd_leave(request);
	return cwd_enter(handle_keep(ctu_openat(fs, &itself, O_PATH | O_DIRECTORY, 0)));
}

static long name_of(int handle, char name[CTU_PATH_MAX])
{
	long len =
		ctu_file_path(fs, handle, name + MOUNT_POINT_LEN, CTU_PATH_MAX - MOUNT_POINT_LEN);

	if (len < 0)
		return len == -ERANGE ? -ENAMETOOLONG : len;
	len = (long)MOUNT_POINT_LEN + (len == 1 ? 0 : len);
	for (size_t i = 0; i < MOUNT_POINT_LEN; i++)
		name[i] = MOUNT_POINT[i];
	name[len] = '\0';
	return len;
}

long do_getcwd(struct request *request)
{
	int cwd = current()->cwd;
	char name[CTU_PATH_MAX];
	long len, err;

	if (cwd == ON_HOST)
		return RESULT_PASS;
	len = name_of(cwd, name);
	if (len < 0)
		return len;
	if ((size_t)len >= (size_t)request->arg[1])
		return -ERANGE;
	err = user_put((void *)request->arg[0], name, len + 1);
	return err ? err : len + 1;
}

/* A name that has been removed is not kept anywhere. */
long name_of_handle(int handle, char name[CTU_PATH_MAX])
{
	long len = name_of(handle, name);

	return len == -ENOENT ? stpcpy(name, MOUNT_POINT "/#" DELETED) - name : len;
}
