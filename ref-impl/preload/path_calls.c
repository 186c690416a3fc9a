// SPDX-License-Identifier: MIT
/* Calls on a path that starts on ctFS. If it leaves, they give -CTU_ELEFT and dispatch.c goes on.
 */
#include <string.h>
#include <sys/time.h>
#include <utime.h>

#include "calls.h"
#include "descriptors.h"

#define LOOKUP_FLAGS (AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)
#define STAT_FLAGS (LOOKUP_FLAGS | AT_NO_AUTOMOUNT | AT_STATX_SYNC_TYPE)
#define MICROSECONDS 1000000

/* The arguments after the path, which are the same with and without a directory before it. */
static const long *after_path(const struct request *request)
{
	return &request->arg[calls[request->number].path[0]];
}

static const struct ctu_at *at_of(const struct request *request)
{
	return &request->route->at;
}

static int flags_of(const struct request *request)
{
	return request->flags | route_flags(request->route);
}

static long path_stat(const struct request *request, struct stat *status)
{
	if (request->flags & ~STAT_FLAGS)
		return -EINVAL;
	return ctu_fstatat(fs, at_of(request), status, flags_of(request) & LOOKUP_FLAGS);
}

/* The number comes first, so that a call that gives -EMFILE has created nothing. */
long do_open(struct request *request)
{
	bool is_creat = request->number == SYS_creat;
	int flags = is_creat ? O_CREAT | O_WRONLY | O_TRUNC : request->flags;
	mode_t mode = after_path(request)[is_creat ? 0 : 1] & ~current()->umask;
	long fd = fd_reserve(0, flags & O_CLOEXEC);

	return fd < 0 ? fd : fd_fill(fd, handle_keep(route_open(request->route, flags, mode)));
}

enum follow open_follows(int flags)
{
	if ((flags & (O_CREAT | O_EXCL | O_PATH)) == (O_CREAT | O_EXCL))
		return FOLLOW_NEVER;
	return flags & O_NOFOLLOW ? FOLLOW_IF_SLASH : FOLLOW;
}

long do_stat(struct request *request)
{
	struct stat status;

	return stat_put(path_stat(request, &status), &status, (void *)after_path(request)[0]);
}

static struct statx_timestamp statx_time(struct timespec time)
{
	return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

long do_statx(struct request *request)
{
	struct stat status;
	struct statx out;
	long err = path_stat(request, &status);

	if (err)
		return err;
	out = (struct statx){
		.stx_mask = STATX_BASIC_STATS,
		.stx_blksize = status.st_blksize,
		.stx_nlink = status.st_nlink,
		.stx_uid = status.st_uid,
		.stx_gid = status.st_gid,
		.stx_mode = status.st_mode,
		.stx_ino = status.st_ino,
		.stx_size = status.st_size,
		.stx_blocks = status.st_blocks,
		.stx_atime = statx_time(status.st_atim),
		.stx_ctime = statx_time(status.st_ctim),
		.stx_mtime = statx_time(status.st_mtim),
		.stx_dev_minor = DEVICE_MINOR,
	};
	return user_put((void *)request->arg[4], &out, sizeof(out));
}

long do_statfs(struct request *request)
{
	struct stat status;
	long err = path_stat(request, &status);

	return err ? err : do_fstatfs(request);
}

long do_listxattr(struct request *request)
{
	struct stat status;

	return path_stat(request, &status);
}

long do_access(struct request *request)
{
	return identity_access(at_of(request), (int)after_path(request)[0], flags_of(request));
}

long do_mkdir(struct request *request)
{
	return ctu_mkdirat(fs, at_of(request), after_path(request)[0] & ~current()->umask);
}

/* What Linux says of a kind of file that the file system cannot make. */
long special_file_refuse(struct route *route)
{
	struct stat status;
	long err = ctu_fstatat(fs, &route->at, &status, AT_SYMLINK_NOFOLLOW);
	const char *slash = strrchr(route->at.path, '/');
	struct ctu_at parent = route->at;
	char text[CTU_PATH_MAX + 1] = ".";

	if (err != -ENOENT || !*route->at.path)
		return err ? err : -EEXIST;
	if (slash)
		memcpy(mempcpy(text, route->at.path, slash + 1 - route->at.path), ".", 2);
	parent.path = text;
	err = identity_access(&parent, W_OK | X_OK, AT_EACCESS);
	return err ? err : -EPERM;
}

long do_mknod(struct request *request)
{
	mode_t mode = after_path(request)[0];
	int handle;

	if (S_ISDIR(mode))
		return -EPERM;
	if (S_ISFIFO(mode) || S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode))
		return special_file_refuse(request->route);
	if ((mode & S_IFMT) && !S_ISREG(mode))
		return -EINVAL;
	handle = route_open(request->route, O_CREAT | O_EXCL, mode & ~S_IFMT & ~current()->umask);
	return handle < 0 ? handle : ctu_close(fs, handle);
}

long do_unlink(struct request *request)
{
	return ctu_unlinkat(fs, at_of(request),
			    request->number == SYS_rmdir ? AT_REMOVEDIR : request->flags);
}

long do_rename(struct request *request)
{
	return ctu_renameat(fs, at_of(request), &request->route[1].at, request->flags);
}

long do_link(struct request *request)
{
	return ctu_linkat(fs, at_of(request), &request->route[1].at,
			  request->flags | request->route->at_flags);
}

long do_symlink(struct request *request)
{
	const char *target = (const char *)request->arg[0];
	long len = entry_probe_length(target, CTU_PATH_MAX);

	return len < 0 ? len : ctu_symlinkat(fs, target, at_of(request));
}

long do_readlink(struct request *request)
{
	const struct route *route = request->route;
	int room = (int)after_path(request)[1];
	char target[CTU_PATH_MAX];
	long len, err;

	if (room <= 0)
		return -EINVAL;
	if (route->on_ctfs)
		len = ctu_readlinkat(fs, &route->at, target, sizeof(target));
	else if (route->link_to >= 0)
		len = name_of_handle(route->link_to, target);
	else
		return RESULT_PASS;
	if (len < 0)
		return len;
	len = len < room ? len : room;
	err = user_put((void *)after_path(request)[0], target, len);
	return err ? err : len;
}

long do_chmod(struct request *request)
{
	return ctu_fchmodat(fs, at_of(request), after_path(request)[0], flags_of(request));
}

long do_chown(struct request *request)
{
	return ctu_fchownat(fs, at_of(request), after_path(request)[0], after_path(request)[1],
			    flags_of(request));
}

long do_truncate(struct request *request)
{
	int handle, err;

	if (!request->route->at_flags)
		return size_checked(ctu_truncateat(fs, at_of(request), request->arg[1]));
	handle = route_open(request->route, O_WRONLY, 0);
	if (handle < 0)
		return handle;
	err = ctu_ftruncate(fs, handle, request->arg[1]);
	ctu_close(fs, handle);
	return size_checked(err);
}

static long set_times(const struct request *request, const struct timespec *times)
{
	return ctu_utimensat(fs, at_of(request), after_path(request)[0] ? times : NULL,
			     flags_of(request));
}

/* No times mean now. */
static long get_times(const struct request *request, void *times, size_t size)
{
	const void *given = (const void *)after_path(request)[0];

	return given ? user_get(times, given, size) : 0;
}

long do_utimensat(struct request *request)
{
	struct timespec times[2];
	long err = get_times(request, times, sizeof(times));

	return err ? err : set_times(request, times);
}

long do_utimes(struct request *request)
{
	struct timeval given[2] = {0};
	struct timespec times[2];
	long err = get_times(request, given, sizeof(given));

	for (int i = 0; i < 2 && !err; i++) {
		if (given[i].tv_usec < 0 || given[i].tv_usec >= MICROSECONDS)
			return -EINVAL;
		times[i] = (struct timespec){given[i].tv_sec, given[i].tv_usec * 1000};
	}
	return err ? err : set_times(request, times);
}

long do_utime(struct request *request)
{
	struct utimbuf given = {0};
	long err = get_times(request, &given, sizeof(given));
	const struct timespec times[2] = {{.tv_sec = given.actime}, {.tv_sec = given.modtime}};

	return err ? err : set_times(request, times);
}
