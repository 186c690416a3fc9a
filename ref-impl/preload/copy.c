// SPDX-License-Identifier: MIT
/*
 * copy_file_range, sendfile and splice, as reads and writes. To a crash, each of those is a call of
 * its own. A source gives up only the bytes that have been written.
 */
#include <unistd.h>

#include "calls.h"

#define COPY_STEP (128 << 10)
#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

struct side {
	int fd, handle;
	int flags;
	off_t *given; /* or NULL, for the open file's own offset */
	off_t at;
	struct stat status;
};

static bool is_pipe(const struct side *side)
{
	return S_ISFIFO(side->status.st_mode);
}

static long side_open(struct side *side, long fd, long given)
{
	*side = (struct side){.fd = (int)fd, .handle = handle_of(fd), .given = (off_t *)given};
	side->flags = side->handle == ON_HOST ? (int)kernel(SYS_fcntl, fd, F_GETFL)
					      : ctu_getfl(fs, side->handle);
	if (side->flags < 0 || (side->flags & O_PATH))
		return -EBADF;
	return side->handle == ON_HOST ? kernel(SYS_fstat, fd, &side->status)
				       : ctu_fstat(fs, side->handle, &side->status);
}

static bool sides_allow(const struct side *from, const struct side *to)
{
	return (from->flags & O_ACCMODE) != O_WRONLY && (to->flags & O_ACCMODE) != O_RDONLY;
}

static off_t side_seek(const struct side *side, off_t offset, int whence)
{
	return side->handle == ON_HOST ? kernel(SYS_lseek, side->fd, offset, whence)
				       : ctu_lseek(fs, side->handle, offset, whence);
}

static long side_locate(struct side *side)
{
	long err = side->given ? user_get(&side->at, side->given, sizeof(side->at)) : 0;

	if (!side->given)
		side->at = side_seek(side, 0, SEEK_CUR);
	return !err && side->at < 0 ? -EINVAL : err;
}

/* Moves past the bytes that a @result counts, and returns it. */
static long side_move(const struct side *side, long result)
{
	off_t end = side->at + result;

	if (result <= 0)
		return result;
	if (side->given)
		return user_put(side->given, &end, sizeof(end)) ? -EFAULT : result;
	return side_seek(side, end, SEEK_SET) < 0 ? -EBADF : result;
}

static long side_read(const struct side *side, void *buf, size_t len, long done)
{
	len = len < COPY_STEP ? len : COPY_STEP;
	if (side->handle != ON_HOST)
		return ctu_pread(fs, side->handle, buf, len, side->at + done);
	return blocking(SYS_pread64, side->fd, buf, len, side->at + done);
}

/* This moves the open file's own offset, but not one that was given. */
static long side_write(const struct side *side, const void *buf, size_t len, long done)
{
	long result;

	if (side->handle == ON_HOST)
		return blocking(SYS_write, side->fd, buf, len);
	result = side->given ? ctu_pwrite(fs, side->handle, buf, len, side->at + done)
			     : ctu_write(fs, side->handle, buf, len);
	return done ? result : size_checked(result);
}

static long copy_bytes(const struct side *from, const struct side *to, size_t wanted)
{
	long len = wanted < CTU_IO_MAX ? (long)wanted : CTU_IO_MAX, done = 0, step = 0;
	char buf[COPY_STEP];

	while (done < len && !(done && self.deferred)) {
		long got = side_read(from, buf, len - done, done);

		step = got > 0 ? side_write(to, buf, got, done) : got;
		done += step > 0 ? step : 0;
		if (step <= 0 || step < got)
			break;
	}
	return side_move(from, done ? done : step);
}

/* Through a pipe of our own, so that the kernel says how much fits, and whether to wait. */
static long copy_to_pipe(const struct side *from, const struct side *to, size_t len, long flags)
{
	char buf[COPY_STEP];
	int own[2] = {-1, -1};
	long got = side_read(from, buf, len, 0);
	long result = got > 0 ? kernel(SYS_pipe2, own, O_CLOEXEC) : got;

	if (got <= 0 || result)
		return result;
	kernel(SYS_fcntl, own[1], F_SETFL, O_NONBLOCK);
	result = kernel(SYS_write, own[1], buf, got);
	if (result > 0)
		result = blocking(SYS_splice, own[0], 0, to->fd, 0, result, flags);
	kernel(SYS_close, own[0]);
	kernel(SYS_close, own[1]);
	return side_move(from, result);
}

static long copy_from_pipe(const struct side *from, const struct side *to, size_t len, long flags)
{
	char buf[COPY_STEP];
	int own[2] = {-1, -1};
	long result = kernel(SYS_pipe2, own, O_CLOEXEC);

	if (result)
		return result;
	len = len < sizeof(buf) ? len : sizeof(buf);
	result = blocking(SYS_tee, from->fd, own[1], len, flags);
	if (result > 0)
		result = kernel(SYS_read, own[0], buf, result);
	if (result > 0)
		result = side_write(to, buf, result, 0);
	if (result > 0)
		kernel(SYS_splice, from->fd, 0, own[1], 0, result, SPLICE_F_NONBLOCK);
	kernel(SYS_close, own[0]);
	kernel(SYS_close, own[1]);
	return to->given ? side_move(to, result) : result;
}

static long sides_open(struct side *from, struct side *to, const long arg[4])
{
	long err = side_open(from, arg[0], arg[1]);

	return err ? err : side_open(to, arg[2], arg[3]);
}

long do_copy_file_range(struct request *request)
{
	struct side from, to;
	long len, err = sides_open(&from, &to, request->arg);

	if (err || (unsigned int)request->arg[5])
		return err ? err : -EINVAL;
	if (S_ISDIR(from.status.st_mode) || S_ISDIR(to.status.st_mode))
		return -EISDIR;
	if (!S_ISREG(from.status.st_mode) || !S_ISREG(to.status.st_mode))
		return -EINVAL;
	if (!sides_allow(&from, &to) || (to.flags & O_APPEND))
		return -EBADF;
	if (from.handle == ON_HOST || to.handle == ON_HOST)
		return -EXDEV;
	err = side_locate(&from);
	if (!err)
		err = side_locate(&to);
	if (err || from.at >= from.status.st_size)
		return err;

	len = from.status.st_size - from.at;
	if ((size_t)request->arg[4] < (size_t)len)
		len = request->arg[4];
	if (from.status.st_ino == to.status.st_ino && to.at - from.at < len &&
	    from.at - to.at < len)
		return -EINVAL;
	len = copy_bytes(&from, &to, len);
	return to.given ? side_move(&to, len) : len;
}

long do_sendfile(struct request *request)
{
	const long *arg = request->arg;
	struct side from, to;
	long err = sides_open(&from, &to, (const long[4]){arg[1], arg[2], arg[0], 0});

	if (err || !sides_allow(&from, &to))
		return err ? err : -EBADF;
	err = side_locate(&from);
	if (err)
		return err;
	if (arg[3] < 0 || S_ISDIR(from.status.st_mode))
		return -EINVAL;
	if (is_pipe(&to))
		return copy_to_pipe(&from, &to, arg[3], 0);
	return to.flags & O_APPEND ? -EINVAL : copy_bytes(&from, &to, arg[3]);
}

long do_splice(struct request *request)
{
	unsigned int flags = request->arg[5];
	long len = request->arg[4], err;
	struct side from, to;

	if (!len || (flags & ~SPLICE_FLAGS))
		return len ? -EINVAL : 0;
	err = sides_open(&from, &to, request->arg);
	if (err)
		return err;
	if ((is_pipe(&from) && from.given) || (is_pipe(&to) && to.given))
		return -ESPIPE;
	if (!sides_allow(&from, &to))
		return -EBADF;
	if (len < 0 || is_pipe(&from) == is_pipe(&to) || S_ISDIR(from.status.st_mode) ||
	    (is_pipe(&from) && (to.flags & O_APPEND)))
		return -EINVAL;
	err = side_locate(is_pipe(&to) ? &from : &to);
	return err ? err : (is_pipe(&to) ? copy_to_pipe : copy_from_pipe)(&from, &to, len, flags);
}
