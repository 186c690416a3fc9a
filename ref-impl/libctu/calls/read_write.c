// SPDX-License-Identifier: MIT
/*
 * read, write and their kin. Each comes down to io_read() or io_write() of one plain buffer.
 *
 * Several buffers are gathered into one. So is a buffer that lies in a mapped file, if touching it
 * might fault: mending that fault takes the locks that the call would be holding.
 */
#include "io.h"

#define MAX_VECTORS 1024
#define KNOWN_RWF (RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND)
#define GATHER_ON_STACK 1024U
#define SMALL_COPY CTK_PAGE

/* The bytes that the vectors hold, up to the most that one call moves; or an error. */
static ssize_t io_measure(const struct iovec *iov, int count, off_t offset, int flags)
{
	uint64_t total = 0;

	if (offset < OWN_OFFSET || count < 0 || count > MAX_VECTORS)
		return -EINVAL;
	if (count && !iov)
		return -EFAULT;
	for (int i = 0; i < count; i++) {
		int err = io_check_range(iov[i].iov_base, iov[i].iov_len, 0);

		if (err)
			return err;
		total = min64(total + iov[i].iov_len, CTU_IO_MAX);
	}
	return flags & ~KNOWN_RWF ? -EOPNOTSUPP : (ssize_t)total;
}

static bool vectors_may_fault(struct ctu_fs *fs, const struct iovec *iov, int count)
{
	while (count && !io_may_fault(fs, iov[count - 1].iov_base, iov[count - 1].iov_len))
		count--;
	return count;
}

/* A large buffer needs no copy if it can be kept from faulting. Then this locks the mappings. */
static bool vectors_lock_if_solid(struct ctu_fs *fs, const struct iovec *iov, int count, bool store)
{
	return count == 1 && iov->iov_len > SMALL_COPY && vectors_may_fault(fs, iov, count) &&
	       fs->hooks->lock_if_solid(fs, iov->iov_base, iov->iov_len, store);
}

/* Copies the first @total bytes of the vectors to @all, or from it. */
static int vectors_copy(struct ctu_fs *fs, const struct iovec *iov, char *all, size_t total,
			bool gathering)
{
	int err = 0;

	for (size_t done = 0; done < total && !err; iov++) {
		// NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): they hold at least @total
		size_t len = min64(iov->iov_len, total - done);
		void *to = gathering ? all + done : iov->iov_base;
		const void *from = gathering ? iov->iov_base : all + done;

		if (io_may_fault(fs, iov->iov_base, len))
			err = fs->hooks->copy(fs, iov->iov_base, all + done, len, !gathering);
		else if (len)
			memcpy(to, from, len);
		done += len;
	}
	return err;
}

static ssize_t vectors_read_aside(struct ctu_fs *fs, int fd, const struct iovec *iov, size_t total,
				  off_t offset)
{
	char *all = fs_alloc(fs, total);
	ssize_t done = all ? io_read(fs, fd, all, total, offset) : -ENOMEM;
	int err = done > 0 ? vectors_copy(fs, iov, all, done, false) : 0;

	fs_free(fs, all);
	return err ? err : done;
}

ssize_t ctu_preadv(struct ctu_fs *fs, int fd, const struct iovec *iov, int count, off_t offset,
		   int flags)
{
	ssize_t total = io_measure(iov, count, offset, flags);
	const struct descriptor *file;
	ssize_t done = 0, part;
	struct call call;
	uint64_t start;

	if (total < 0)
		return total;
	if (vectors_lock_if_solid(fs, iov, count, true)) {
		done = io_read(fs, fd, iov->iov_base, total, offset);
		fs_unlock(fs, &fs->mappings_lock);
		return done;
	}
	if (vectors_may_fault(fs, iov, count))
		return vectors_read_aside(fs, fd, iov, total, offset);
	file = descriptor_lock(&call, fs, fd);
	if (!file)
		return -EBADF;

	start = descriptor_offset(file, offset);
	part = file->readable ? 0 : -EBADF;
	for (int i = 0; i < count && done < total && part >= 0; i++) {
		size_t len = min64(iov[i].iov_len, total - done);

		part = io_read_at(fs, file, iov[i].iov_base, len, start + done);
		done += part > 0 ? part : 0;
		if ((size_t)part < len)
			break; /* At the end of the file, or at a bad page. */
	}
	if (offset == OWN_OFFSET)
		file->shared->open.offset += done;
	call_unlock(&call);
	return done ? done : part;
}

/* The bytes are gathered first, so that they are one write with all its promises. */
ssize_t ctu_pwritev(struct ctu_fs *fs, int fd, const struct iovec *iov, int count, off_t offset,
		    int flags)
{
	ssize_t total = io_measure(iov, count, offset, flags);
	char small[GATHER_ON_STACK];
	bool gathered, locked;
	ssize_t done = 0;
	char *buf;

	if (total < 0)
		return total;
	locked = vectors_lock_if_solid(fs, iov, count, false);
	gathered = total && !locked && (count > 1 || vectors_may_fault(fs, iov, count));
	buf = total ? iov->iov_base : NULL;
	if (gathered) {
		buf = (size_t)total <= sizeof(small) ? small : fs_alloc(fs, total);
		done = buf ? vectors_copy(fs, iov, buf, total, true) : -ENOMEM;
	}

	if (!done && !flags && !locked) {
		done = io_write(fs, fd, buf, total, offset);
	} else if (!done) {
		done = io_write_general(fs, fd, buf, total, offset, flags);
		if (locked)
			fs_unlock(fs, &fs->mappings_lock);
		fs_refresh_mappings(fs);
	}
	if (gathered && buf != small)
		fs_free(fs, buf);
	return done;
}

/* Out of line, so that the common case needs no stack frame for it. */
__attribute__((cold, noinline)) static ssize_t
io_near_mapping(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset, bool writing)
{
	const struct iovec one = {(void *)buf, len};

	if (!io_may_fault(fs, buf, len))
		return writing ? io_write(fs, fd, buf, len, offset)
			       : io_read(fs, fd, one.iov_base, len, offset);
	return (writing ? ctu_pwritev : ctu_preadv)(fs, fd, &one, 1, offset, 0);
}

ssize_t ctu_read(struct ctu_fs *fs, int fd, void *buf, size_t len)
{
	if (io_is_near_mapping(fs, buf, len))
		return io_near_mapping(fs, fd, buf, len, OWN_OFFSET, false);
	return io_read(fs, fd, buf, len, OWN_OFFSET);
}

ssize_t ctu_pread(struct ctu_fs *fs, int fd, void *buf, size_t len, off_t offset)
{
	if (offset >= 0 && io_is_near_mapping(fs, buf, len))
		return io_near_mapping(fs, fd, buf, len, offset, false);
	return offset < 0 ? -EINVAL : io_read(fs, fd, buf, len, offset);
}

ssize_t ctu_write(struct ctu_fs *fs, int fd, const void *buf, size_t len)
{
	if (io_is_near_mapping(fs, buf, len))
		return io_near_mapping(fs, fd, buf, len, OWN_OFFSET, true);
	return io_write(fs, fd, buf, len, OWN_OFFSET);
}

ssize_t ctu_pwrite(struct ctu_fs *fs, int fd, const void *buf, size_t len, off_t offset)
{
	if (offset >= 0 && io_is_near_mapping(fs, buf, len))
		return io_near_mapping(fs, fd, buf, len, offset, true);
	return offset < 0 ? -EINVAL : io_write(fs, fd, buf, len, offset);
}
