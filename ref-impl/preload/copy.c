// SPDX-License-Identifier: MIT
/* copy_file_range, as reads and writes. To a crash, each of them is a call of its own. */
#include <unistd.h>

#include "calls.h"

#define COPY_STEP (128 << 10)

struct side {
	int handle;
	off_t *given; /* or NULL, for the open file's own offset */
	off_t at;
	struct stat status;
};

static long side_start(struct side *side, bool writing)
{
	int flags = ctu_getfl(fs, side->handle);
	long err =
		flags < 0 || (flags & O_PATH) ? -EBADF : ctu_fstat(fs, side->handle, &side->status);

	if (err)
		return err;
	if (S_ISDIR(side->status.st_mode))
		return -EISDIR;
	if ((flags & O_ACCMODE) == (writing ? O_RDONLY : O_WRONLY) ||
	    (writing && (flags & O_APPEND)))
		return -EBADF;
	if (side->given)
		err = user_get(&side->at, side->given, sizeof(side->at));
	else
		side->at = ctu_lseek(fs, side->handle, 0, SEEK_CUR);
	return !err && side->at < 0 ? -EINVAL : err;
}

static long side_move(const struct side *side, long done)
{
	off_t end = side->at + done;

	if (side->given)
		return user_put(side->given, &end, sizeof(end));
	return ctu_lseek(fs, side->handle, end, SEEK_SET) < 0 ? -EBADF : 0;
}

static long copy_bytes(const struct side *from, const struct side *to, long len)
{
	char buf[COPY_STEP];
	long done = 0, step = 0;

	while (done < len && !(done && self.deferred)) {
		step = ctu_pread(fs, from->handle, buf,
				 len - done < COPY_STEP ? len - done : COPY_STEP, from->at + done);
		if (step > 0)
			step = ctu_pwrite(fs, to->handle, buf, step, to->at + done);
		if (step <= 0)
			break;
		done += step;
	}
	return done ? done : step;
}

long do_copy_file_range(struct request *request)
{
	struct side from = {.handle = request->handle, .given = (off_t *)request->arg[1]};
	struct side to = {.handle = handle_of(request->arg[2]), .given = (off_t *)request->arg[3]};
	long len, err;

	if (from.handle < 0 || to.handle < 0)
		return -EXDEV;
	err = (unsigned int)request->arg[5] ? -EINVAL : side_start(&from, false);
	if (!err)
		err = side_start(&to, true);
	if (err || from.at >= from.status.st_size)
		return err;

	len = from.status.st_size - from.at;
	if ((size_t)request->arg[4] < (size_t)len)
		len = request->arg[4];
	if (from.status.st_ino == to.status.st_ino && to.at - from.at < len &&
	    from.at - to.at < len)
		return -EINVAL;
	len = copy_bytes(&from, &to, len < CTU_IO_MAX ? len : CTU_IO_MAX);
	if (len > 0)
		err = side_move(&from, len);
	if (len > 0 && !err)
		err = side_move(&to, len);
	return err ? err : len;
}
