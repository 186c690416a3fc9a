// SPDX-License-Identifier: MIT
/* Follows the system calls that map, write or sync the pool, and refuses those that reshape it. */
#include <linux/falloc.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/uio.h>

#include "events.h"
#include "kernel.h"

struct call {
	struct rec_thread *thread;
	uintptr_t pc;
	long number;
	const uintptr_t *args;
	uintptr_t result;
};

static uintptr_t page_end(uintptr_t start, uintptr_t length)
{
	return (start + length + REC_PAGE - 1) & ~(REC_PAGE - 1);
}

static void refuse(const struct call *call, const char *what)
{
	rec_refuse(call->thread, call->pc, what);
}

/* @how is stat or fstat. Whatever the call did to the pool, it must have kept its size. */
static bool names_pool(const struct call *call, long how, uintptr_t file)
{
	struct stat status = {0};

	if (kernel_call(how, (long)file, (long)&status, 0, 0) ||
	    status.st_dev != rec_header->pool_device || status.st_ino != rec_header->pool_inode)
		return false;
	if ((uint64_t)status.st_size != rec_header->pool_size)
		refuse(call, "changed the pool's size");
	return true;
}

static bool is_pool(const struct call *call, uintptr_t fd)
{
	return names_pool(call, __NR_fstat, fd);
}

static void check_table(bool had_room)
{
	if (!had_room)
		rec_fail(REC_TOO_MANY_MAPPINGS);
}

static void follow_mmap(const struct call *call)
{
	uintptr_t start = call->result, end = page_end(start, call->args[1]);
	uintptr_t flags = call->args[3];
	bool of_pool = !(flags & MAP_ANONYMOUS) && is_pool(call, call->args[4]);
	bool shared = (flags & MAP_TYPE) != MAP_PRIVATE;

	if (call->args[2] & PROT_EXEC)
		rec_forget_stacks();
	rec_header->mapped_shared |= of_pool && shared;
	rec_header->mapped_private |= of_pool && !shared;
	check_table(of_pool && shared ? rec_map(start, end, call->args[5]) : rec_unmap(start, end));
}

static void follow_munmap(const struct call *call)
{
	check_table(rec_unmap(call->args[0], page_end(call->args[0], call->args[1])));
}

/* An old length of 0 makes an alias, and so does MREMAP_DONTUNMAP. */
static void follow_mremap(const struct call *call)
{
	const uintptr_t dont_unmap = 4;
	uintptr_t start = call->result, end = page_end(start, call->args[2]);
	struct rec_mapping old;
	bool of_pool = rec_find_mapped(call->args[0], call->args[0] + 1, &old);

	if (!(call->args[3] & dont_unmap))
		follow_munmap(call);
	check_table(of_pool ? rec_map(start, end, old.offset) : rec_unmap(start, end));
}

static void add_sync(const struct call *call, uint64_t offset, uint64_t length)
{
	struct rec_record event = {.kind = REC_MSYNC, .offset = offset, .length = length};

	rec_append(call->thread, call->pc, event, NULL);
	call->thread->awaits_fence = false;
}

/* On Linux, MS_ASYNC does nothing. */
static void follow_msync(const struct call *call)
{
	uintptr_t end = page_end(call->args[0], call->args[1]);
	struct rec_mapping part = {.end = call->args[0]};

	while (call->args[2] & MS_SYNC && rec_find_in_pool(part.end, end, &part))
		add_sync(call, part.offset, part.end - part.start);
}

static void follow_fsync(const struct call *call)
{
	if (is_pool(call, call->args[0]))
		add_sync(call, 0, rec_header->pool_size);
}

static uint64_t offset_written(const struct call *call)
{
	bool at_position = call->number == __NR_write || call->number == __NR_writev ||
			   (long)call->args[3] == -1;

	if (!at_position)
		return call->args[3];
	return kernel_call(__NR_lseek, (long)call->args[0], 0, SEEK_CUR, 0) - call->result;
}

static bool wrote_durably(const struct call *call)
{
	if (call->number == __NR_pwritev2 && call->args[5] & (RWF_DSYNC | RWF_SYNC))
		return true;
	return kernel_call(__NR_fcntl, (long)call->args[0], F_GETFL, 0, 0) & O_DSYNC;
}

/* POSIX promises nothing of a write before a sync, which is just what a cached store gives. */
static void follow_write(const struct call *call)
{
	bool plain = call->number == __NR_write || call->number == __NR_pwrite64;
	struct iovec whole = {(void *)call->args[1], call->result};
	const struct iovec *from = plain ? &whole : (const struct iovec *)call->args[1];
	struct rec_record event = {.kind = REC_STORE};
	uint64_t start;

	if (!call->result || !is_pool(call, call->args[0]))
		return;
	start = event.offset = offset_written(call);
	for (uint64_t left = call->result; left; left -= event.length, from++) {
		event.length = from->iov_len < left ? from->iov_len : left;
		if (!event.length)
			continue;
		rec_append(call->thread, call->pc, event, from->iov_base);
		event.offset += event.length;
		event.continues = true;
	}
	if (wrote_durably(call))
		add_sync(call, start, call->result);
}

static void follow_fallocate(const struct call *call)
{
	const uint32_t harmless = FALLOC_FL_KEEP_SIZE | FALLOC_FL_UNSHARE_RANGE;

	if (is_pool(call, call->args[0]) && (uint32_t)call->args[1] & ~harmless)
		refuse(call, "changed the pool's bytes with fallocate");
}

static void follow_madvise(const struct call *call)
{
	struct rec_mapping part;

	if ((int)call->args[2] == MADV_REMOVE &&
	    rec_find_in_pool(call->args[0], page_end(call->args[0], call->args[1]), &part))
		refuse(call, "punched a hole in the pool with madvise");
}

static void follow_copy(const struct call *call)
{
	bool to_first = call->number == __NR_sendfile || call->number == __NR_ioctl;

	if (is_pool(call, call->args[to_first ? 0 : 2]))
		refuse(call, "had the kernel copy another file into the pool");
}

static void follow_ioctl(const struct call *call)
{
	if ((uint32_t)call->args[1] == FICLONE || (uint32_t)call->args[1] == FICLONERANGE)
		follow_copy(call);
}

static void follow_open(const struct call *call)
{
	is_pool(call, call->result); /* O_TRUNC */
}

static void follow_truncate(const struct call *call)
{
	names_pool(call, call->number == __NR_truncate ? __NR_stat : __NR_fstat, call->args[0]);
}

static void (*const followers[])(const struct call *) = {
	[__NR_mmap] = follow_mmap,           [__NR_munmap] = follow_munmap,
	[__NR_mremap] = follow_mremap,       [__NR_madvise] = follow_madvise,
	[__NR_msync] = follow_msync,         [__NR_fsync] = follow_fsync,
	[__NR_fdatasync] = follow_fsync,     [__NR_write] = follow_write,
	[__NR_writev] = follow_write,        [__NR_pwrite64] = follow_write,
	[__NR_pwritev] = follow_write,       [__NR_pwritev2] = follow_write,
	[__NR_fallocate] = follow_fallocate, [__NR_sendfile] = follow_copy,
	[__NR_splice] = follow_copy,         [__NR_copy_file_range] = follow_copy,
	[__NR_ioctl] = follow_ioctl,         [__NR_open] = follow_open,
	[__NR_openat] = follow_open,         [__NR_creat] = follow_open,
	[__NR_truncate] = follow_truncate,   [__NR_ftruncate] = follow_truncate,
};

void rec_syscall(struct rec_thread *thread, uintptr_t pc, long number, const uintptr_t args[6],
		 uintptr_t result)
{
	struct call call = {thread, pc, number, args, result};

	if ((size_t)number >= sizeof(followers) / sizeof(*followers) || !followers[number])
		return;
	rec_lock(thread);
	followers[number](&call);
	rec_unlock(thread);
}
