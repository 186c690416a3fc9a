// SPDX-License-Identifier: MIT
#include <limits.h>
#include <sys/resource.h>

#include "calls.h"
#include "descriptors.h"

#define USUAL_FD_LIMIT 1024 /* a higher number would make the kernel's table dearer to fork */
#define OWN_FD_ROOM 8

/* Of close_range. */
#define UNSHARE_FIRST 2U
#define CLOSE_ON_EXEC_ONLY 4U

static int placeholder;
static int own_fds[CTU_HOST_FDS + 1], own_count; /* in order */

static rlim_t fd_limit(void)
{
	struct rlimit limit = {0};

	kernel(SYS_getrlimit, RLIMIT_NOFILE, &limit);
	return limit.rlim_cur;
}

int fds_lowest_own(void)
{
	rlim_t limit = fd_limit();

	if (limit > USUAL_FD_LIMIT)
		limit = USUAL_FD_LIMIT;
	return limit > OWN_FD_ROOM + 3 ? (int)limit - OWN_FD_ROOM : 3;
}

static void own_fds_list(void)
{
	for (int i = 0; i < own_count; i++)
		own_process->slots[own_fds[i]] = ON_HOST + 1;
	own_count = ctu_host_fds(fs, own_fds);
	own_fds[own_count++] = placeholder;
	for (int i = 0; i < own_count; i++) {
		own_process->slots[own_fds[i]] = OUR_OWN + 1;
		for (int j = i; j > 0 && own_fds[j] < own_fds[j - 1]; j--) {
			int lower = own_fds[j];

			own_fds[j] = own_fds[j - 1];
			own_fds[j - 1] = lower;
		}
	}
}

static long placeholder_move(long from)
{
	long to = kernel(SYS_fcntl, from, F_DUPFD_CLOEXEC, fds_lowest_own());

	if (to < 0)
		return to;
	placeholder = (int)to;
	return kernel(SYS_close, from);
}

void fds_start(void)
{
	long result = placeholder;

	if (!placeholder) {
		result = kernel(SYS_open, PLACEHOLDER_PATH, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (result >= 0)
			result = placeholder_move(result);
	}
	if (result < 0)
		die("cannot open " PLACEHOLDER_PATH " (errno %ld); is /proc mounted?", -result);
	own_fds_list();
}

static long own_fd_move(int fd)
{
	long err;

	if (self.borrower)
		return -EBUSY; /* The numbers are kept in the parent's memory. */
	lock_take(&own_process->lock);
	err = fd == placeholder ? placeholder_move(fd) : ctu_move_host_fd(fs, fd);
	own_fds_list();
	lock_release(&own_process->lock);
	return err < 0 ? err : 0;
}

int handle_keep(int handle)
{
	if (handle >= 0 && self.borrower)
		self.borrower->to_return[handle / 64] |= 1ULL << handle % 64;
	return handle;
}

void handle_drop(int handle)
{
	if (handle >= 0 && !self.borrower)
		ctu_close(fs, handle);
}

/* Closing a copy would cost the lender its locks on the file, so a borrower makes none. */
static int handle_copy(int handle)
{
	return self.borrower ? handle : ctu_dup(fs, handle);
}

long fd_reserve(long lowest, bool close_on_exec)
{
	long fd = kernel(SYS_fcntl, placeholder, close_on_exec ? F_DUPFD_CLOEXEC : F_DUPFD, lowest);

	if (fd < FD_LIMIT)
		return fd;
	kernel(SYS_close, fd);
	return -EMFILE;
}

static int fd_exchange(int fd, int handle)
{
	struct process *process = current();
	int old;

	if (fd < 0 || fd >= FD_LIMIT)
		return ON_HOST;
	lock_take(&process->lock);
	old = process->slots[fd] - 1;
	__atomic_store_n(&process->slots[fd], handle + 1, __ATOMIC_RELEASE);
	process->open_count += (handle >= 0) - (old >= 0);
	if (fd >= process->fd_end)
		process->fd_end = fd + 1;
	lock_release(&process->lock);
	return old;
}

void fd_assign(int fd, int handle)
{
	handle_drop(fd_exchange(fd, handle));
}

long fd_replace(int fd, int handle)
{
	int flags = kernel(SYS_fcntl, fd, F_GETFD) == FD_CLOEXEC ? O_CLOEXEC : 0;
	long result = fd < FD_LIMIT ? kernel(SYS_dup3, placeholder, fd, flags) : -EMFILE;

	if (result < 0) {
		handle_drop(handle);
		return result;
	}
	fd_assign(fd, handle);
	return 0;
}

bool fd_is_placeholder(int fd)
{
	struct stat found = {0}, ours = {0};

	return !kernel(SYS_fstat, fd, &found) && !kernel(SYS_fstat, placeholder, &ours) &&
	       found.st_dev == ours.st_dev && found.st_ino == ours.st_ino;
}

long fd_fill(long fd, int handle)
{
	if (handle < 0) {
		kernel(SYS_close, fd);
		return handle;
	}
	fd_assign((int)fd, handle);
	return fd;
}

long fd_duplicate(int handle, long lowest, bool close_on_exec)
{
	long fd = fd_reserve(lowest, close_on_exec);

	return fd < 0 ? fd : fd_fill(fd, handle_copy(handle));
}

long do_dup(struct request *request)
{
	return fd_duplicate(request->handle, 0, false);
}

/* dup2 and dup3. */
long do_dup2(struct request *request)
{
	int from = (int)request->arg[0], to = (int)request->arg[1];
	int handle = request->handle;
	long result;

	if (from == to)
		return RESULT_PASS;
	if (handle >= 0 && to >= FD_LIMIT)
		return -EBADF;
	result = handle_of(to) == OUR_OWN ? own_fd_move(to) : 0;
	if (result)
		return result;
	if (handle >= 0) {
		handle = handle_copy(handle);
		if (handle < 0)
			return handle;
	}

	result = kernel_call(request->number, request->arg);
	if (result >= 0)
		fd_assign(to, handle);
	else
		handle_drop(handle);
	return result;
}

/* The table comes first: once the kernel has freed the number, another thread may be given it. */
long do_close(struct request *request)
{
	int handle = fd_exchange((int)request->arg[0], ON_HOST);

	if (handle < 0)
		return -EBADF;
	kernel(SYS_close, request->arg[0]);
	return self.borrower ? 0 : ctu_close(fs, handle);
}

long do_close_range(struct request *request)
{
	unsigned int first = request->arg[0], last = request->arg[1], flags = request->arg[2];
	long err = 0;

	if ((flags & UNSHARE_FIRST) && has_other_threads())
		return -EINVAL;
	if (first > last || flags >= CLOSE_ON_EXEC_ONLY || (flags & 1))
		return RESULT_PASS;
	for (int fd = 0; fd < current()->fd_end; fd++)
		if ((unsigned int)fd >= first && (unsigned int)fd <= last && handle_of(fd) >= 0)
			fd_assign(fd, ON_HOST);

	for (int i = 0; i < own_count && !err; i++) {
		unsigned int own = own_fds[i];

		if (own < first || own > last)
			continue;
		if (own > first)
			err = kernel(NR_close_range, first, own - 1, flags);
		first = own + 1;
	}
	return err || first > last ? err : kernel(NR_close_range, first, last, flags);
}

void fds_lend(struct process *borrower)
{
	for (int i = 0; i < own_count; i++)
		borrower->slots[own_fds[i]] = OUR_OWN + 1;
}
