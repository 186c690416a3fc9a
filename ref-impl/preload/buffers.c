// SPDX-License-Identifier: MIT
/*
 * Buffers of the host's calls that lie in a mapped file of ctFS. The kernel raises no signal for a
 * page that we have yet to map, but gives EFAULT. So we touch such a buffer first.
 *
 * Reads and writes go through a copy instead. Their buffer may have more pieces than can be mapped
 * at once, and touching one that is never filled would give pages to the holes under it.
 */
#include <limits.h>
#include <string.h>
#include <sys/socket.h>

#include "mappings.h"

#define COPY_STEP (1L << 20)
#define SMALL 256 /* no structure that a call takes without a length is larger */

enum shape {
	NONE,
	STRUCTURE,
	BYTES,   /* as many as the next argument says */
	VECTORS, /* as many as the next argument says */
	MESSAGE,
	MESSAGES, /* as many as the next argument says */
};

struct buffer {
	uint8_t shape;
	uint8_t arg; /* counted from 1 */
	bool stored; /* by the kernel */
	bool copied;
};

#define LOADS(shape, arg) {(shape), (arg), false, false}
#define STORES(shape, arg) {(shape), (arg), true, false}
#define WRITES(shape) {(shape), 2, false, true}
#define READS(shape) {(shape), 2, true, true}

/* The calls that programs give a file's bytes to. Paths are mended by their probes. */
static const struct buffer buffers[NR_LIMIT] = {
	[SYS_read] = READS(BYTES),
	[SYS_pread64] = READS(BYTES),
	[SYS_readv] = READS(VECTORS),
	[SYS_preadv] = READS(VECTORS),
	[SYS_preadv2] = READS(VECTORS),
	[SYS_write] = WRITES(BYTES),
	[SYS_pwrite64] = WRITES(BYTES),
	[SYS_writev] = WRITES(VECTORS),
	[SYS_pwritev] = WRITES(VECTORS),
	[SYS_pwritev2] = WRITES(VECTORS),
	[SYS_sendto] = LOADS(BYTES, 2),
	[SYS_recvfrom] = STORES(BYTES, 2),
	[SYS_sendmsg] = LOADS(MESSAGE, 2),
	[SYS_recvmsg] = STORES(MESSAGE, 2),
	[SYS_sendmmsg] = LOADS(MESSAGES, 2),
	[SYS_recvmmsg] = STORES(MESSAGES, 2),
	[SYS_vmsplice] = LOADS(VECTORS, 2),
	[SYS_process_vm_readv] = STORES(VECTORS, 2),
	[SYS_process_vm_writev] = LOADS(VECTORS, 2),
	[SYS_msgsnd] = LOADS(BYTES, 2),
	[SYS_msgrcv] = STORES(BYTES, 2),
	[SYS_mq_timedsend] = LOADS(BYTES, 2),
	[SYS_mq_timedreceive] = STORES(BYTES, 2),
	[SYS_getrandom] = STORES(BYTES, 1),
	[SYS_getcwd] = STORES(BYTES, 1),
	[SYS_getdents] = STORES(BYTES, 2),
	[SYS_getdents64] = STORES(BYTES, 2),
	[SYS_readlink] = STORES(BYTES, 2),
	[SYS_readlinkat] = STORES(BYTES, 3),
	[SYS_getxattr] = STORES(BYTES, 3),
	[SYS_lgetxattr] = STORES(BYTES, 3),
	[SYS_fgetxattr] = STORES(BYTES, 3),
	[SYS_setxattr] = LOADS(BYTES, 3),
	[SYS_lsetxattr] = LOADS(BYTES, 3),
	[SYS_fsetxattr] = LOADS(BYTES, 3),
	[SYS_futex] = STORES(STRUCTURE, 1),
	[SYS_stat] = STORES(STRUCTURE, 2),
	[SYS_lstat] = STORES(STRUCTURE, 2),
	[SYS_fstat] = STORES(STRUCTURE, 2),
	[SYS_newfstatat] = STORES(STRUCTURE, 3),
	[SYS_statx] = STORES(STRUCTURE, 5),
	[SYS_pipe] = STORES(STRUCTURE, 1),
	[SYS_pipe2] = STORES(STRUCTURE, 1),
	[SYS_socketpair] = STORES(STRUCTURE, 4),
	[SYS_wait4] = STORES(STRUCTURE, 2),
	[SYS_waitid] = STORES(STRUCTURE, 3),
	[SYS_getrusage] = STORES(STRUCTURE, 2),
	[SYS_times] = STORES(STRUCTURE, 1),
	[SYS_gettimeofday] = STORES(STRUCTURE, 1),
	[SYS_clock_gettime] = STORES(STRUCTURE, 2),
};

static const struct buffer *buffer_of(long number)
{
	return (uint32_t)number < NR_LIMIT && buffers[(uint32_t)number].shape
		       ? &buffers[(uint32_t)number]
		       : NULL;
}

bool buffers_may_be_mapped(const struct frame *frame)
{
	const struct buffer *buffer = buffer_of(frame->rax);

	if (!buffer || buffer->shape > BYTES)
		return buffer;
	return may_be_mapped(frame->arg[buffer->arg - 1],
			     buffer->shape == BYTES ? frame->arg[buffer->arg] : 1);
}

/* ---- Touching ---- */

static bool is_ready(const void *memory, size_t len, bool stored)
{
	return !may_be_mapped((uintptr_t)memory, len) ||
	       ctu_mapping_is_ready(fs, memory, len, stored);
}

/* What cannot be touched is left for the kernel to find. */
static void touch(void *memory, size_t len, bool stored)
{
	if (!is_ready(memory, len, stored) && (!stored || user_writable(memory, len)))
		user_readable(memory, len);
}

static bool vectors_readable(const struct iovec *iov, size_t count)
{
	return count <= IOV_MAX && !user_readable(iov, count * sizeof(*iov));
}

static void touch_vectors(const struct iovec *iov, size_t count, bool stored)
{
	if (!vectors_readable(iov, count))
		return;
	for (size_t i = 0; i < count; i++)
		touch(iov[i].iov_base, iov[i].iov_len, stored);
}

static void touch_messages(struct mmsghdr *messages, size_t count, bool stored)
{
	struct msghdr message;

	for (size_t i = 0;
	     i < count && i < IOV_MAX && !user_get(&message, &messages[i], sizeof(message)); i++)
		touch_vectors(message.msg_iov, message.msg_iovlen, stored);
}

/* ---- Copying ---- */

/* A place in a list of vectors. */
struct cursor {
	const struct iovec *iov, *end;
	size_t done; /* of the first */
};

/* Moves over up to @len bytes, and copies them to or from @copy if there is one. Gives how many. */
static size_t cursor_move(struct cursor *cursor, char *copy, size_t len, bool stored)
{
	size_t moved = 0;

	while (moved < len && cursor->iov < cursor->end) {
		char *memory = (char *)cursor->iov->iov_base + cursor->done;
		size_t left = cursor->iov->iov_len - cursor->done;
		size_t step = left < len - moved ? left : len - moved;
		long err = 0;

		/* A page at a time, so that all before a bad one is copied. */
		if (copy && step > PAGE - (uintptr_t)memory % PAGE)
			step = PAGE - (uintptr_t)memory % PAGE;
		if (copy && ctu_is_mapped(fs, memory, step))
			err = stored ? ctu_mapping_put(fs, memory, copy + moved, step)
				     : ctu_mapping_get(fs, copy + moved, memory, step);
		else if (copy)
			err = stored ? user_put(memory, copy + moved, step)
				     : user_get(copy + moved, memory, step);
		if (err)
			break;
		moved += step;
		cursor->done += step;
		if (step == left)
			*cursor = (struct cursor){cursor->iov + 1, cursor->end, 0};
	}
	return moved;
}

/* Makes the call on one step's bytes at @copy, @done bytes into the whole. */
static long call_on_copy(const struct request *request, const struct buffer *buffer,
			 struct iovec copy, long done)
{
	bool plain = request->number == SYS_read || request->number == SYS_write ||
		     request->number == SYS_readv || request->number == SYS_writev;
	long arg[6];

	memcpy(arg, request->arg, sizeof(arg));
	arg[1] = buffer->shape == BYTES ? (long)copy.iov_base : (long)&copy;
	arg[2] = buffer->shape == BYTES ? (long)copy.iov_len : 1;
	if (!plain && arg[3] >= 0)
		arg[3] += done;
	return call_blocking(request->number, arg);
}

static long call_by_copies(const struct request *request, const struct buffer *buffer,
			   struct cursor cursor)
{
	char *copy = pages_map(COPY_STEP); /* aligned, for O_DIRECT */
	long done = 0, result = copy ? COPY_STEP : -ENOMEM;

	while (result == COPY_STEP && cursor.iov < cursor.end && done < CTU_IO_MAX - result) {
		struct cursor ahead = cursor;
		size_t len = cursor_move(&ahead, buffer->stored ? NULL : copy, COPY_STEP, false);

		result = len ? call_on_copy(request, buffer, (struct iovec){copy, len}, done)
			     : -EFAULT;
		if (result > 0) {
			len = cursor_move(&cursor, buffer->stored ? copy : NULL, result, true);
			result = len ? (long)len : -EFAULT;
		}
		done += result > 0 ? result : 0;
	}
	if (copy)
		kernel(SYS_munmap, copy, COPY_STEP);
	return done ? done : result;
}

static long copy_if_needed(const struct request *request, const struct buffer *buffer)
{
	const struct iovec one = {(void *)request->arg[1], request->arg[2]};
	const struct iovec *iov = buffer->shape == BYTES ? &one : one.iov_base;
	size_t count = buffer->shape == BYTES ? 1 : (unsigned int)one.iov_len;
	bool ready = true;

	if (!vectors_readable(iov, count))
		return RESULT_PASS;
	for (size_t i = 0; i < count; i++) {
		if (iov[i].iov_len > SSIZE_MAX)
			return RESULT_PASS;
		ready = ready && is_ready(iov[i].iov_base, iov[i].iov_len, buffer->stored);
	}
	return ready ? RESULT_PASS
		     : call_by_copies(request, buffer, (struct cursor){iov, iov + count, 0});
}

long buffers_prepare(const struct call *call, struct request *request)
{
	const struct buffer *buffer = buffer_of(request->number);
	void *memory = buffer ? (void *)request->arg[buffer->arg - 1] : NULL;

	/* On ctFS, libctu and the probes see to it. */
	if (!memory || has_our_fd(call, request->frame))
		return RESULT_PASS;
	if (buffer->copied)
		return copy_if_needed(request, buffer);
	if (buffer->shape == VECTORS)
		touch_vectors(memory, request->arg[buffer->arg], buffer->stored);
	else if (buffer->shape >= MESSAGE)
		touch_messages(memory,
			       buffer->shape == MESSAGE ? 1
							: (unsigned int)request->arg[buffer->arg],
			       buffer->stored);
	else if (request->number == SYS_futex)
		return futex_in_mapping(request);
	else
		touch(memory, buffer->shape == BYTES ? (size_t)request->arg[buffer->arg] : SMALL,
		      buffer->stored);
	return RESULT_PASS;
}
