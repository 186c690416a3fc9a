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
	[SYS_recvfrom] = READS(BYTES),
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

/* How much of its buffers a call can be expected to fill or use. A short count tells of the rest.
 */
static size_t touch_limit(const struct request *request, const struct buffer *buffer)
{
	long number = request->number;
	bool waits_for_all = (number == SYS_recvmsg && (request->arg[2] & MSG_WAITALL)) ||
			     (number == SYS_recvmmsg && (request->arg[3] & MSG_WAITALL));

	return !buffer->stored || waits_for_all || number == SYS_getrandom ||
			       number == SYS_process_vm_readv
		       ? SIZE_MAX
		       : COPY_STEP;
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

static void touch_vectors(const struct iovec *iov, size_t count, bool stored, size_t limit)
{
	if (!vectors_readable(iov, count))
		return;
	for (size_t i = 0; i < count && limit; i++) {
		size_t len = iov[i].iov_len < limit ? iov[i].iov_len : limit;

		touch(iov[i].iov_base, len, stored);
		limit -= len;
	}
}

static void touch_messages(const struct mmsghdr *messages, size_t count, bool stored, size_t limit)
{
	struct msghdr message;

	for (size_t i = 0;
	     i < count && i < IOV_MAX && !user_get(&message, &messages[i], sizeof(message)); i++)
		touch_vectors(message.msg_iov, message.msg_iovlen, stored, limit);
}

static void touch_buffer(const struct request *request, const struct buffer *buffer)
{
	void *memory = (void *)request->arg[buffer->arg - 1];
	size_t count = request->arg[buffer->arg], limit = touch_limit(request, buffer);

	if (buffer->shape == STRUCTURE)
		touch(memory, SMALL, buffer->stored);
	else if (buffer->shape == BYTES)
		touch(memory, count < limit ? count : limit, buffer->stored);
	else if (buffer->shape == VECTORS)
		touch_vectors(memory, count, buffer->stored, limit);
	else
		touch_messages(memory, buffer->shape == MESSAGE ? 1 : (unsigned int)count,
			       buffer->stored, limit);
}

/* ---- Copying ---- */

/* A place in a list of vectors. */
struct cursor {
	const struct iovec *iov, *end;
	size_t done; /* of the first */
};

enum move {
	SKIP,
	LOAD,
	STORE,
	MAY_STORE
};

/* @len bytes in one page. */
static long page_move(char *memory, char *copy, size_t len, enum move move)
{
	bool mapped = ctu_is_mapped(fs, memory, len);

	if (move == LOAD)
		return mapped ? ctu_mapping_get(fs, copy, memory, len)
			      : user_get(copy, memory, len);
	if (mapped)
		return ctu_mapping_put(fs, memory, move == STORE ? copy : NULL, len);
	return move == STORE ? user_put(memory, copy, len) : user_writable(memory, len);
}

/* Moves over up to @len bytes, a page at a time so as to stop at the first bad one. Gives how many.
 */
static long cursor_move(struct cursor *cursor, char *copy, size_t len, enum move move)
{
	size_t moved = 0;

	while (moved < len && cursor->iov < cursor->end) {
		char *memory = (char *)cursor->iov->iov_base + cursor->done;
		size_t left = cursor->iov->iov_len - cursor->done;
		size_t step = PAGE - (uintptr_t)memory % PAGE;

		step = step < left ? step : left;
		step = step < len - moved ? step : len - moved;
		if (move != SKIP && page_move(memory, copy + moved, step, move))
			break;
		moved += step;
		cursor->done += step;
		if (step == left)
			*cursor = (struct cursor){cursor->iov + 1, cursor->end, 0};
	}
	return (long)moved;
}

/* Makes the call on one step's bytes at @copy, @done bytes into the whole. */
static long call_on_copy(const struct request *request, const struct buffer *buffer,
			 struct iovec copy, long done)
{
	long number = request->number;
	bool has_offset = number != SYS_read && number != SYS_write && number != SYS_readv &&
			  number != SYS_writev && number != SYS_recvfrom;
	long arg[6];

	memcpy(arg, request->arg, sizeof(arg));
	arg[1] = buffer->shape == BYTES ? (long)copy.iov_base : (long)&copy;
	arg[2] = buffer->shape == BYTES ? (long)copy.iov_len : 1;
	if (has_offset && arg[3] >= 0)
		arg[3] += done;
	return call_blocking(request->number, arg);
}

static long call_by_copies(const struct request *request, const struct buffer *buffer,
			   struct cursor cursor)
{
	bool goes_on = request->number != SYS_recvfrom ||
		       (request->arg[3] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
	char *copy = pages_map(COPY_STEP); /* aligned, for O_DIRECT */
	long done = 0, result;

	if (!copy)
		return -ENOMEM;
	do {
		struct cursor ahead = cursor;
		long len = cursor_move(&ahead, copy, COPY_STEP, buffer->stored ? MAY_STORE : LOAD);

		result = len ? call_on_copy(request, buffer, (struct iovec){copy, len}, done)
			     : -EFAULT;
		/* With MSG_TRUNC, the count may be more than was received. */
		if (result > 0 && result < len)
			len = result;
		if (result > 0) {
			long moved = cursor_move(&cursor, copy, len, buffer->stored ? STORE : SKIP);

			if (moved < len)
				result = moved ? moved : -EFAULT;
		}
		done += result > 0 ? result : 0;
	} while (goes_on && result == COPY_STEP && cursor.iov < cursor.end &&
		 done < CTU_IO_MAX - result);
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

	/* On ctFS, libctu and the probes see to it. */
	if (!buffer || has_our_fd(call, request->frame))
		return RESULT_PASS;
	if (buffer->copied)
		return copy_if_needed(request, buffer);
	if (request->number == SYS_futex)
		return futex_in_mapping(request);
	touch_buffer(request, buffer);
	return RESULT_PASS;
}
