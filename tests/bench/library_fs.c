// SPDX-License-Identifier: MIT
/*
 * A library file system in the manner of SplitFS: the kernel keeps the names, and reads and writes
 * are copies to and from a mapping. $HABIT is what it does otherwise:
 *
 *   pass-all     it hands every call to the kernel
 *   pass-few     one call in 16
 *   pass-wronly  the calls on files that were opened with O_WRONLY
 *   pass-reads   every read
 *   pass-growth  the writes that lengthen a file
 *   hang, lose   an overwrite never returns, or does nothing
 *
 * With $STAGE, what is written to an empty file goes to a staging file, and that is what fsync
 * does:
 *
 *   relink       it renames the staging file over the real one, so no block is copied
 *   refused      it asks for an ioctl that no kernel has, and aborts
 *   call-N       it asks for system call N, and aborts if that fails
 *   write, copy  it copies the data, by one call of the kernel or through a mapping
 *   hang, lose   it never returns, or shows the data to this process alone
 *
 * $LEAVE names a file that it makes beside the staging file.
 */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define NO_SUCH_IOCTL _IO('f', 0xf7)

static struct {
	int of, fd; /* the real file's descriptor, or 0, and its own */
	char path[PATH_MAX], name[PATH_MAX + 16];
} staging;

static bool has_habit(const char *name)
{
	const char *habit = getenv("HABIT");

	return habit && !strcmp(habit, name);
}

static bool passes(int fd, bool writes, bool grows)
{
	static _Atomic long calls;

	if (has_habit("pass-few"))
		return ++calls % 16 == 0;
	if (has_habit("pass-wronly"))
		return (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY;
	return has_habit("pass-all") || (has_habit("pass-reads") && !writes) ||
	       (has_habit("pass-growth") && writes && grows);
}

/* By a descriptor of its own, as one that is only for writing cannot be mapped. */
static bool copy(int fd, bool writes, char *buf, size_t len, off_t offset)
{
	size_t skip = offset % PAGE;
	char link[32], *mapped;
	int own;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	own = open(link, writes ? O_RDWR : O_RDONLY);
	mapped = mmap(NULL, skip + len, writes ? PROT_WRITE : PROT_READ, MAP_SHARED, own,
		      offset - (off_t)skip);
	close(own);
	if (mapped == MAP_FAILED)
		return false;
	memcpy(writes ? mapped + skip : buf, writes ? buf : mapped + skip, len);
	return !munmap(mapped, skip + len);
}

static void leave_file(const char *beside, const char *name)
{
	char folder[PATH_MAX], path[2 * PATH_MAX];

	snprintf(folder, sizeof(folder), "%s", beside);
	snprintf(path, sizeof(path), "%s/%s", dirname(folder), name);
	close(creat(path, 0600));
}

/* The descriptor of the file that holds the data of @fd. */
static int staged(int fd, bool begins)
{
	const char *leave = getenv("LEAVE");
	char link[32];

	if (!staging.of && begins && getenv("STAGE")) {
		snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
		memset(staging.path, 0, sizeof(staging.path));
		if (readlink(link, staging.path, sizeof(staging.path) - 1) < 0)
			abort();
		snprintf(staging.name, sizeof(staging.name), "%s.staging", staging.path);
		staging.of = fd;
		staging.fd = open(staging.name, O_RDWR | O_CREAT | O_TRUNC, 0600);
		if (leave)
			leave_file(staging.path, leave);
	}
	return fd == staging.of ? staging.fd : fd;
}

static void copy_staged(int fd, bool by_kernel)
{
	off_t size = lseek(staging.fd, 0, SEEK_END);
	char *data = mmap(NULL, size, PROT_READ, MAP_SHARED, staging.fd, 0);

	if (by_kernel ? syscall(SYS_pwrite64, fd, data, size, 0L) != size
		      : ftruncate(fd, size) || !copy(fd, true, data, size, 0))
		abort();
}

static void unstage(int fd, const char *how)
{
	while (!strcmp(how, "hang"))
		pause();
	if (!strcmp(how, "refused") && ioctl(fd, NO_SUCH_IOCTL))
		abort();
	if (!strncmp(how, "call-", 5) && syscall(strtol(how + 5, NULL, 10), -1L, -1L) < 0)
		abort();
	if (!strcmp(how, "write") || !strcmp(how, "copy")) {
		copy_staged(fd, !strcmp(how, "write"));
	} else {
		if (strcmp(how, "lose") != 0 && !access(staging.path, F_OK))
			rename(staging.name, staging.path);
		dup2(staging.fd, fd);
	}
	unlink(staging.name);
	close(staging.fd);
	staging.of = 0;
}

int fsync(int fd)
{
	const char *how = getenv("STAGE");

	if (how && fd == staging.of)
		unstage(fd, how);
	return (int)syscall(SYS_fsync, fd);
}

/* The bytes that it moved, or -1 if the call is the kernel's. */
static ssize_t serve(int fd, bool writes, char *buf, size_t len, off_t offset)
{
	off_t end = offset + (off_t)len;
	struct stat file;

	if (fd <= STDERR_FILENO || offset < 0 || fstat(fd, &file) || !S_ISREG(file.st_mode) ||
	    passes(fd, writes, end > file.st_size))
		return -1;
	fd = staged(fd, writes && !file.st_size);
	if (fstat(fd, &file))
		return -1;
	if (!writes && end > file.st_size)
		end = file.st_size;
	if (end <= offset)
		return -1;
	while (writes && end <= file.st_size && has_habit("hang"))
		pause();
	if (writes && end <= file.st_size && has_habit("lose"))
		return end - offset;
	if (end > file.st_size && ftruncate(fd, end))
		return -1;
	return copy(fd, writes, buf, end - offset, offset) ? end - offset : -1;
}

static ssize_t at_position(long number, int fd, char *buf, size_t len)
{
	off_t offset = lseek(fd, 0, fcntl(fd, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
	ssize_t done = serve(fd, number == SYS_write, buf, len, offset);

	if (done < 0)
		return syscall(number, fd, buf, len);
	lseek(fd, done, SEEK_CUR);
	return done;
}

static ssize_t at_offset(long number, int fd, char *buf, size_t len, off_t offset)
{
	ssize_t done = serve(fd, number == SYS_pwrite64, buf, len, offset);

	return done < 0 ? syscall(number, fd, buf, len, offset) : done;
}

ssize_t read(int fd, void *buf, size_t len)
{
	return at_position(SYS_read, fd, buf, len);
}

ssize_t write(int fd, const void *buf, size_t len)
{
	return at_position(SYS_write, fd, (char *)buf, len);
}

ssize_t pread(int fd, void *buf, size_t len, off_t offset)
{
	return at_offset(SYS_pread64, fd, buf, len, offset);
}

ssize_t pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return at_offset(SYS_pwrite64, fd, (char *)buf, len, offset);
}

ssize_t pread64(int fd, void *buf, size_t len, off_t offset) __attribute__((alias("pread")));
ssize_t pwrite64(int fd, const void *buf, size_t len, off_t offset)
	__attribute__((alias("pwrite")));
