// SPDX-License-Identifier: MIT
/*
 * Follows the system calls that map, write or sync the pool, refuses those that reshape it, and
 * notes those that change any other file.
 */
#include <linux/falloc.h>
#include <linux/fs.h>
#include <linux/mman.h>
#include <linux/uio.h>

#include "events.h"
#include "kernel.h"
#include "other_files.h"

#define HERE ((uintptr_t)AT_FDCWD)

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

static bool is_output(uintptr_t fd)
{
	return (int)fd == 1 || (int)fd == 2;
}

/* For a call that has changed the file at @fd. */
static bool changed_pool(const struct call *call, uintptr_t fd)
{
	if (is_pool(call, fd))
		return true;
	rec_note_descriptor(call, is_output(fd) ? REC_PRINTED_TO : REC_WROTE, fd);
	return false;
}

static long open_flags(uintptr_t fd)
{
	return kernel_call(__NR_fcntl, (long)fd, F_GETFL, 0, 0);
}

static bool is_writable(uintptr_t fd)
{
	return (open_flags(fd) & O_ACCMODE) != O_RDONLY;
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
	bool of_file = !(flags & MAP_ANONYMOUS);
	bool of_pool = of_file && is_pool(call, call->args[4]);
	bool shared = (flags & MAP_TYPE) != MAP_PRIVATE;

	/* The descriptor decides, since mprotect can add PROT_WRITE later. */
	if (of_file && !of_pool && shared && is_writable(call->args[4]))
		rec_note_descriptor(call, REC_MAPPED, call->args[4]);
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

/* On Linux these wait, and do as fsync would for each file that they cover. */
static void follow_sync(const struct call *call)
{
	add_sync(call, 0, rec_header->pool_size);
}

static void follow_syncfs(const struct call *call)
{
	struct stat status = {0};

	if (!kernel_call(__NR_fstat, (long)call->args[0], (long)&status, 0, 0) &&
	    status.st_dev == rec_header->pool_device)
		follow_sync(call);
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
	return open_flags(call->args[0]) & O_DSYNC;
}

/* POSIX promises nothing of a write before a sync, which is just what a cached store gives. */
static void follow_write(const struct call *call)
{
	bool plain = call->number == __NR_write || call->number == __NR_pwrite64;
	struct iovec whole = {(void *)call->args[1], call->result};
	const struct iovec *from = plain ? &whole : (const struct iovec *)call->args[1];
	struct rec_record event = {.kind = REC_STORE};
	uint64_t start;

	if (!call->result || !changed_pool(call, call->args[0]))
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

	if (changed_pool(call, call->args[0]) && (uint32_t)call->args[1] & ~harmless)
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

	if (changed_pool(call, call->args[to_first ? 0 : 2]))
		refuse(call, "had the kernel copy another file into the pool");
}

static void follow_ioctl(const struct call *call)
{
	if ((uint32_t)call->args[1] == FICLONE || (uint32_t)call->args[1] == FICLONERANGE)
		follow_copy(call);
}

/* With O_TRUNC it can change the pool's size, and with O_CREAT even a reader makes a file. */
static void follow_open(const struct call *call)
{
	uint64_t flags = call->number == __NR_open      ? call->args[1]
			 : call->number == __NR_openat  ? call->args[2]
			 : call->number == __NR_openat2 ? *(const uint64_t *)call->args[2]
							: O_CREAT;
	enum rec_use use = flags & O_CREAT && flags & O_EXCL ? REC_CREATED : REC_OPENED;

	if (!is_pool(call, call->result) && flags & (O_ACCMODE | O_CREAT | O_TRUNC))
		rec_note_descriptor(call, is_output(call->result) ? REC_PRINTED_TO : use,
				    call->result);
}

/* A shell's redirection. */
static void follow_dup(const struct call *call)
{
	if (is_output(call->result) && is_writable(call->result))
		changed_pool(call, call->result);
}

static void follow_truncate(const struct call *call)
{
	if (!names_pool(call, __NR_stat, call->args[0]))
		rec_note_path(call, REC_WROTE, HERE, call->args[0]);
}

static void follow_ftruncate(const struct call *call)
{
	changed_pool(call, call->args[0]);
}

static void note_new_name(const struct call *call, uintptr_t folder, uintptr_t path)
{
	if (!rec_is_pipe_or_socket(folder, path))
		rec_note_path(call, REC_MADE, folder, path);
}

static void follow_new_name(const struct call *call)
{
	const uintptr_t *args = call->args;

	if (call->number == __NR_mkdir || call->number == __NR_mknod)
		note_new_name(call, HERE, args[0]);
	else if (call->number == __NR_mkdirat || call->number == __NR_mknodat)
		note_new_name(call, args[0], args[1]);
	else if (call->number == __NR_link || call->number == __NR_symlink)
		note_new_name(call, HERE, args[1]);
	else if (call->number == __NR_symlinkat)
		note_new_name(call, args[1], args[2]);
	else
		note_new_name(call, args[2], args[3]);
}

static void follow_rename(const struct call *call)
{
	bool at = call->number != __NR_rename;

	rec_note_path(call, REC_RENAMED, at ? call->args[0] : HERE, call->args[at ? 1 : 0]);
	rec_note_path(call, REC_MADE, at ? call->args[2] : HERE, call->args[at ? 3 : 1]);
}

/* Afterwards there is no telling what kind of file it was. */
void rec_before_syscall(struct rec_thread *thread, long number, const uintptr_t args[6])
{
	bool at = number == __NR_unlinkat;

	thread->unlinks_pipe = (at || number == __NR_unlink) &&
			       rec_is_pipe_or_socket(at ? args[0] : HERE, args[at ? 1 : 0]);
}

static void follow_removal(const struct call *call)
{
	bool at = call->number == __NR_unlinkat;

	if (!call->thread->unlinks_pipe)
		rec_note_path(call, REC_REMOVED, at ? call->args[0] : HERE, call->args[at ? 1 : 0]);
}

/* No image holds these, not even those of the pool. */
static void follow_attribute(const struct call *call)
{
	if (call->number == __NR_fsetxattr || call->number == __NR_fremovexattr)
		rec_note_descriptor(call, REC_SET_ATTRIBUTE, call->args[0]);
	else
		rec_note_path(call, REC_SET_ATTRIBUTE, HERE, call->args[0]);
}

static void (*const followers[])(const struct call *) = {
	[__NR_mmap] = follow_mmap,
	[__NR_munmap] = follow_munmap,
	[__NR_mremap] = follow_mremap,
	[__NR_madvise] = follow_madvise,
	[__NR_msync] = follow_msync,
	[__NR_fsync] = follow_fsync,
	[__NR_fdatasync] = follow_fsync,
	[__NR_write] = follow_write,
	[__NR_writev] = follow_write,
	[__NR_pwrite64] = follow_write,
	[__NR_pwritev] = follow_write,
	[__NR_pwritev2] = follow_write,
	[__NR_fallocate] = follow_fallocate,
	[__NR_sendfile] = follow_copy,
	[__NR_splice] = follow_copy,
	[__NR_copy_file_range] = follow_copy,
	[__NR_ioctl] = follow_ioctl,
	[__NR_open] = follow_open,
	[__NR_openat] = follow_open,
	[__NR_creat] = follow_open,
	[__NR_truncate] = follow_truncate,
	[__NR_ftruncate] = follow_ftruncate,
	[__NR_openat2] = follow_open,
	[__NR_sync] = follow_sync,
	[__NR_syncfs] = follow_syncfs,
	[__NR_dup] = follow_dup,
	[__NR_dup2] = follow_dup,
	[__NR_dup3] = follow_dup,
	[__NR_mkdir] = follow_new_name,
	[__NR_mkdirat] = follow_new_name,
	[__NR_mknod] = follow_new_name,
	[__NR_mknodat] = follow_new_name,
	[__NR_link] = follow_new_name,
	[__NR_linkat] = follow_new_name,
	[__NR_symlink] = follow_new_name,
	[__NR_symlinkat] = follow_new_name,
	[__NR_rename] = follow_rename,
	[__NR_renameat] = follow_rename,
	[__NR_renameat2] = follow_rename,
	[__NR_unlink] = follow_removal,
	[__NR_unlinkat] = follow_removal,
	[__NR_rmdir] = follow_removal,
	[__NR_setxattr] = follow_attribute,
	[__NR_lsetxattr] = follow_attribute,
	[__NR_fsetxattr] = follow_attribute,
	[__NR_removexattr] = follow_attribute,
	[__NR_lremovexattr] = follow_attribute,
	[__NR_fremovexattr] = follow_attribute,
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
