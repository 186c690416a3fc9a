// SPDX-License-Identifier: MIT
/* Calls on an open file. */
#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "calls.h"
#include "descriptors.h"

#define SMALL_READ (64U << 10)
#define OWN_OFFSET (-1)

/* <linux/fs.h> does not mix with libc's headers. */
#define IOCTL_CLONE 0x40049409U
#define IOCTL_CLONE_RANGE 0x4020940dU
#define IOCTL_DEDUPE_RANGE 0xc0189436U
#define IOCTL_FIEMAP 0xc020660bU

static size_t io_length(size_t len)
{
	return len < CTU_IO_MAX ? len : CTU_IO_MAX;
}

/*
 * The kernel touches no more of a buffer than it fills. So a large one, or a bad one, is checked
 * only as far as the file goes, and the read is cut to that.
 */
static long read_check(int handle, void *buf, size_t *len, off_t offset)
{
	struct stat status;

	if (*len <= SMALL_READ && !user_writable(buf, *len))
		return 0;
	if (offset == OWN_OFFSET)
		offset = ctu_lseek(fs, handle, 0, SEEK_CUR);
	if (offset < 0 || ctu_fstat(fs, handle, &status) || !S_ISREG(status.st_mode))
		return 0; /* The read fails before it copies. */
	if (offset >= status.st_size)
		*len = 0;
	else if (*len > (size_t)(status.st_size - offset))
		*len = status.st_size - offset;
	return user_writable(buf, io_length(*len));
}

long do_read(struct request *request)
{
	void *buf = (void *)request->arg[1];
	size_t len = request->arg[2];
	long err = read_check(request->handle, buf, &len, OWN_OFFSET);

	return err ? err : ctu_read(fs, request->handle, buf, len);
}

long do_pread(struct request *request)
{
	void *buf = (void *)request->arg[1];
	size_t len = request->arg[2];
	off_t offset = request->arg[3];
	long err = offset < 0 ? -EINVAL : read_check(request->handle, buf, &len, offset);

	return err ? err : ctu_pread(fs, request->handle, buf, len, offset);
}

long do_write(struct request *request)
{
	const void *buf = (const void *)request->arg[1];
	long err = user_readable(buf, io_length(request->arg[2]));

	return err ? err : size_checked(ctu_write(fs, request->handle, buf, request->arg[2]));
}

long do_pwrite(struct request *request)
{
	const void *buf = (const void *)request->arg[1];
	long err = user_readable(buf, io_length(request->arg[2]));

	return err ? err
		   : size_checked(ctu_pwrite(fs, request->handle, buf, request->arg[2],
					     request->arg[3]));
}

static long vector_io(struct request *request, bool writing)
{
	const struct iovec *iov = (const struct iovec *)request->arg[1];
	bool plain = request->number == SYS_readv || request->number == SYS_writev;
	bool has_flags = request->number == SYS_preadv2 || request->number == SYS_pwritev2;
	off_t offset = plain ? OWN_OFFSET : request->arg[3];
	int count = (int)request->arg[2];
	long err;

	if (count < 0 || count > IOV_MAX || (offset < 0 && !plain && !has_flags))
		return -EINVAL;
	err = user_readable(iov, count * sizeof(*iov));
	for (int i = 0; i < count && !err; i++) {
		if (iov[i].iov_len > SSIZE_MAX)
			err = -EINVAL;
		else if (writing)
			err = user_readable(iov[i].iov_base, io_length(iov[i].iov_len));
		else
			err = user_writable(iov[i].iov_base, io_length(iov[i].iov_len));
	}
	return err ? err
		   : (writing ? ctu_pwritev : ctu_preadv)(fs, request->handle, iov, count, offset,
							  has_flags ? (int)request->arg[5] : 0);
}

long do_readv(struct request *request)
{
	return vector_io(request, false);
}

long do_writev(struct request *request)
{
	return size_checked(vector_io(request, true));
}

long do_lseek(struct request *request)
{
	return ctu_lseek(fs, request->handle, request->arg[1], (int)request->arg[2]);
}

long stat_put(long err, struct stat *status, void *to)
{
	status->st_dev = makedev(0, DEVICE_MINOR);
	return err ? err : user_put(to, status, sizeof(*status));
}

long do_fstat(struct request *request)
{
	struct stat status;

	return stat_put(ctu_fstat(fs, request->handle, &status), &status, (void *)request->arg[1]);
}

long do_fstatfs(struct request *request)
{
	struct statfs status;
	long err = ctu_statfs(fs, &status);

	return err ? err : user_put((void *)request->arg[1], &status, sizeof(status));
}

long do_ftruncate(struct request *request)
{
	return size_checked(ctu_ftruncate(fs, request->handle, request->arg[1]));
}

/* Unlike the others, Linux checks this against the largest file first, with no signal. */
long do_fallocate(struct request *request)
{
	off_t offset = request->arg[2], len = request->arg[3];
	long err = ctu_fallocate(fs, request->handle, (int)request->arg[1], offset, len);

	return (uint64_t)offset + len > ctu_max_file_size(fs) ? err : size_checked(err);
}

long do_fsync(struct request *request)
{
	return ctu_fsync(fs, request->handle);
}

/* sync and syncfs. */
long do_sync(struct request *request)
{
	if (request->number == SYS_syncfs)
		return handle_check(request->handle) ? -EBADF : ctu_sync(fs);
	ctu_sync(fs);
	return RESULT_PASS;
}

long handle_check(int handle)
{
	int flags = ctu_getfl(fs, handle);

	return flags < 0 || (flags & O_PATH) ? -EBADF : 0;
}

/* For advice, which is not needed, and for the list of attributes, which is empty. */
long do_nothing(struct request *request)
{
	return handle_check(request->handle);
}

/* As on DAX, no page is in a cache. */
long do_cachestat(struct request *request)
{
	const uint64_t counts[5] = {0};
	long err = handle_check(request->handle);

	if (!err)
		err = user_readable((const void *)request->arg[1], 2 * sizeof(uint64_t));
	if (!err && (unsigned int)request->arg[3])
		err = -EINVAL;
	return err ? err : user_put((void *)request->arg[2], counts, sizeof(counts));
}

/* The old record is as long, but has its type in the last byte, and not before the name. */
static void entries_make_old(char *buf, long len)
{
	for (char *at = buf; at < buf + len; at += ((struct dirent64 *)at)->d_reclen) {
		const struct dirent64 *entry = (const struct dirent64 *)at;
		char type = (char)entry->d_type;

		memmove(at + offsetof(struct dirent64, d_type), entry->d_name,
			strlen(entry->d_name) + 1);
		at[entry->d_reclen - 1] = type;
	}
}

long do_getdents(struct request *request)
{
	void *buf = (void *)request->arg[1];
	size_t len = (unsigned int)request->arg[2];
	long result = user_writable(buf, len);

	if (!result)
		result = ctu_getdents(fs, request->handle, buf, len);
	if (result > 0 && request->number == SYS_getdents)
		entries_make_old(buf, result);
	return result;
}

long do_fchmod(struct request *request)
{
	const struct ctu_at itself = {.dir = request->handle};

	return ctu_fchmodat(fs, &itself, request->arg[1], 0);
}

long do_fchown(struct request *request)
{
	const struct ctu_at itself = {.dir = request->handle};

	return ctu_fchownat(fs, &itself, request->arg[1], request->arg[2], 0);
}

static long wait_result(long result)
{
	return result == -EINTR && !self.interrupted ? RESULT_RETRY : result;
}

long do_flock(struct request *request)
{
	return wait_result(ctu_flock(fs, request->handle, (int)request->arg[1]));
}

static long lock_range(int handle, int command, struct flock *given)
{
	struct flock lock;
	long err = user_get(&lock, given, sizeof(lock));

	if (err)
		return err;
	err = wait_result(ctu_lock_range(fs, handle, command, &lock));
	if (!err && (command == F_GETLK || command == F_OFD_GETLK))
		err = user_put(given, &lock, sizeof(lock));
	return err;
}

long do_fcntl(struct request *request)
{
	int command = (int)request->arg[1];

	switch (command) {
	case F_GETFD:
	case F_SETFD:
		return RESULT_PASS;
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		return fd_duplicate(request->handle, request->arg[2], command == F_DUPFD_CLOEXEC);
	case F_GETFL:
		return ctu_getfl(fs, request->handle);
	case F_SETFL:
		return ctu_setfl(fs, request->handle, (int)request->arg[2]);
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return lock_range(request->handle, command, (struct flock *)request->arg[2]);
	case F_GETLEASE:
		return F_UNLCK;
	case F_GETPIPE_SZ:
	case F_SETPIPE_SZ:
		return -EBADF;
	default:
		return -EINVAL;
	}
}

static long bytes_left(int handle, int *out)
{
	off_t offset = ctu_lseek(fs, handle, 0, SEEK_CUR);
	struct stat status;
	int left;

	if (offset < 0 || ctu_fstat(fs, handle, &status) || !S_ISREG(status.st_mode))
		return -ENOTTY;
	left = (int)(status.st_size - offset);
	return user_put(out, &left, sizeof(left));
}

static long set_nonblocking(int handle, const int *given)
{
	int flags = ctu_getfl(fs, handle), on;
	long err = user_get(&on, given, sizeof(on));

	return err ? err : ctu_setfl(fs, handle, on ? flags | O_NONBLOCK : flags & ~O_NONBLOCK);
}

long do_ioctl(struct request *request)
{
	int handle = request->handle;
	unsigned int command = request->arg[1];

	if (handle == ON_HOST)
		return command == IOCTL_CLONE && handle_of(request->arg[2]) >= 0 ? -EXDEV
										 : RESULT_PASS;
	if (handle_check(handle))
		return -EBADF;

	switch (command) {
	case FIOCLEX:
	case FIONCLEX:
		return kernel(SYS_fcntl, request->arg[0], F_SETFD,
			      command == FIOCLEX ? FD_CLOEXEC : 0);
	case FIONBIO:
		return set_nonblocking(handle, (const int *)request->arg[2]);
	case FIONREAD:
		return bytes_left(handle, (int *)request->arg[2]);
	case IOCTL_CLONE:
	case IOCTL_CLONE_RANGE:
	case IOCTL_DEDUPE_RANGE:
	case IOCTL_FIEMAP:
		return -EOPNOTSUPP;
	default:
		return -ENOTTY;
	}
}
