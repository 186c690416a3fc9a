// SPDX-License-Identifier: MIT
/*
 * Calls that ctFS cannot serve, and whose row cannot say where the file is named: that lies
 * in a structure, or depends on another argument, or is the result.
 */
#include <limits.h>
#include <sys/mount.h>
#include <sys/shm.h>

#include "calls.h"
#include "descriptors.h"

#define CONFIG_STRING 1 /* of fsconfig */
#define CONFIG_PATH 3
#define CONFIG_PATH_OR_EMPTY 4
#define CONFIG_FD 5

#define BPF_PIN 6
#define BPF_GET_PINNED 7
#define BPF_HAS_DIRECTORY (1U << 14)

#define ADVICE_COLD 20
#define ADVICE_PAGE_OUT 21

#define LANDLOCK_PATH_RULE 1
#define COMPARE_FILES 0 /* of kcmp */

/* For text that may be a path, or any word. */
static bool is_absolute_on_ctfs(const char *text)
{
	return !user_readable(text, 1) && *text == '/' && path_enters_ctfs(AT_FDCWD, text);
}

long do_mount(struct request *request)
{
	const char *source = (const char *)request->arg[0];
	bool is_path = request->arg[3] & (MS_BIND | MS_MOVE);
	long err = route_settle(request->route);

	if (err)
		return err;
	if (request->route->on_ctfs ||
	    (is_path ? path_enters_ctfs(AT_FDCWD, source) : is_absolute_on_ctfs(source)))
		return -EPERM;
	request->arg[1] = (long)request->route->host_path;
	return call_blocking(SYS_mount, request->arg);
}

long do_fsconfig(struct request *request)
{
	const char *value = (const char *)request->arg[3];
	int fd = (int)request->arg[4];

	switch ((unsigned int)request->arg[1]) {
	case CONFIG_STRING:
		return is_absolute_on_ctfs(value) ? -EPERM : RESULT_PASS;
	case CONFIG_PATH:
	case CONFIG_PATH_OR_EMPTY:
		return path_enters_ctfs(fd, value) ? -EPERM : RESULT_PASS;
	case CONFIG_FD:
		return handle_of(fd) != ON_HOST ? -EPERM : RESULT_PASS;
	default:
		return RESULT_PASS;
	}
}

long do_bpf(struct request *request)
{
	struct {
		const char *path;
		uint32_t object, flags;
		int dir;
	} pin = {0};
	size_t size = (unsigned int)request->arg[2];
	int command = (int)request->arg[0];

	if ((command != BPF_PIN && command != BPF_GET_PINNED) ||
	    user_get(&pin, (const void *)request->arg[1], size < sizeof(pin) ? size : sizeof(pin)))
		return RESULT_PASS;
	return path_enters_ctfs(pin.flags & BPF_HAS_DIRECTORY ? pin.dir : AT_FDCWD, pin.path)
		       ? -EPERM
		       : RESULT_PASS;
}

/* The kernel would make the rule for the placeholder. This is its errno for a file it cannot guard.
 */
long do_landlock_add_rule(struct request *request)
{
	const char *rule = (const char *)request->arg[2];
	int fd;

	if ((int)request->arg[1] != LANDLOCK_PATH_RULE ||
	    user_get(&fd, rule + sizeof(uint64_t), sizeof(fd)))
		return RESULT_PASS;
	return handle_of(fd) == ON_HOST ? RESULT_PASS : -EBADFD;
}

/* The kernel would find any two placeholders the same. */
long do_kcmp(struct request *request)
{
	const long *arg = request->arg;
	long own = kernel(SYS_getpid, 0);

	if ((int)arg[2] == COMPARE_FILES && (((int)arg[0] == own && handle_of(arg[3]) != ON_HOST) ||
					     ((int)arg[1] == own && handle_of(arg[4]) != ON_HOST)))
		return -EPERM;
	return RESULT_PASS;
}

long do_pidfd_getfd(struct request *request)
{
	long fd = kernel_call(request->number, request->arg);

	if (fd < 0 || !fd_is_placeholder((int)fd))
		return fd;
	kernel(SYS_close, fd);
	return -EPERM;
}

/* libctu would not know that its mapping had been replaced. */
long do_shmat(struct request *request)
{
	struct shmid_ds segment = {0};

	if (!(request->arg[2] & SHM_REMAP) ||
	    kernel(SYS_shmctl, request->arg[0], IPC_STAT, &segment))
		return RESULT_PASS;
	return ctu_is_mapped(fs, (void *)(request->arg[1] & -PAGE), segment.shm_segsz)
		       ? -EINVAL
		       : RESULT_PASS;
}

/* From Linux 6.13 a process can give itself any advice so. Before, it was refused in this way. */
long do_process_madvise(struct request *request)
{
	const struct iovec *ranges = (const struct iovec *)request->arg[1];
	size_t count = request->arg[2];
	int advice = (int)request->arg[3];

	if (advice == MADV_WILLNEED || advice == ADVICE_COLD || advice == ADVICE_PAGE_OUT ||
	    count > IOV_MAX || user_readable(ranges, count * sizeof(*ranges)))
		return RESULT_PASS;
	for (size_t i = 0; i < count; i++)
		if (ctu_is_mapped(fs, ranges[i].iov_base, ranges[i].iov_len))
			return -EINVAL;
	return RESULT_PASS;
}
