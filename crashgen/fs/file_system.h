// SPDX-License-Identifier: MIT
/* What a target and its oracle have in common, so that one piece of code drives and reads both. */
#pragma once

#include <cstdint>
#include <fcntl.h>
#include <string>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <vector>

namespace crashgen::fs {

constexpr uint64_t page_size = 4096;
constexpr size_t path_max = 4096;

constexpr uint64_t pages_for(uint64_t bytes)
{
	return (bytes + page_size - 1) / page_size;
}

/* Whether open() with these flags can make a file. */
constexpr bool creates(int flags)
{
	return !(flags & O_PATH) && ((flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE);
}

/* Whom a workload acts for. Only the last depends on who runs it. */
enum class User : uint8_t {
	root,
	ordinary, /* who owns the root directory, and is in one group */
	process,
};

/* The ordinary user, and that group. */
constexpr uid_t ordinary_id = 1000;

struct Identity {
	uid_t uid = 0;
	gid_t gid = 0;
	std::vector<gid_t> groups;

	static Identity of(User user);
};

/* A path, and the open directory at which it starts unless it has a leading slash. */
struct At {
	static constexpr int root = -100;

	int dir;
	const char *path; /* null for the open file @dir itself, as in fchmod() */

	static At from_root(const std::string &path) { return {root, path.c_str()}; }
};

constexpr uint64_t no_limit = UINT64_MAX;

struct Name {
	std::string name;
	uint8_t type; /* DT_REG, DT_DIR or DT_LNK */

	bool operator<(const Name &other) const { return name < other.name; }
};

/* Each call is the Linux call of that name, and returns its result or minus its errno. */
class FileSystem {
public:
	using Path = const std::string &;

	FileSystem() = default;
	FileSystem(const FileSystem &) = delete;
	FileSystem &operator=(const FileSystem &) = delete;
	virtual ~FileSystem() = default;

	virtual int close(int fd) = 0;
	/* An exec in which only @fd is close-on-exec. To a kernel's file system it is a close. */
	virtual int exec(int fd) { return close(fd); }
	virtual int64_t read(int fd, void *buf, size_t len) = 0;
	virtual int64_t pread(int fd, void *buf, size_t len, off_t offset) = 0;
	virtual int64_t write(int fd, const void *buf, size_t len) = 0;
	virtual int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) = 0;
	virtual int64_t lseek(int fd, off_t offset, int whence) = 0;
	virtual int fstat(int fd, struct stat *out) = 0;
	virtual int ftruncate(int fd, off_t size) = 0;
	virtual int fallocate(int fd, int mode, off_t offset, off_t len) = 0;
	/* preadv2() and pwritev2(): an @offset of -1 is the open file's own. */
	virtual int64_t preadv(int fd, const iovec *iov, int count, off_t offset) = 0;
	virtual int64_t pwritev(int fd, const iovec *iov, int count, off_t offset, int flags) = 0;
	virtual int dup(int fd) = 0;
	virtual int getfl(int fd) = 0;
	virtual int setfl(int fd, int flags) = 0;
	virtual int flock(int fd, int operation) = 0;
	virtual int setlk(int fd, struct flock range) = 0;
	virtual int fsync(int fd) = 0;
	virtual int fdatasync(int fd) { return fsync(fd); }
	/* Shared and read-only, from the first byte. Nothing reads through it. */
	virtual int mmap(int fd, size_t len) = 0;
	/* Stores through a shared mapping those of the bytes that lie in the file. Says how many.
	 */
	virtual int64_t store(int fd, const void *buf, size_t len, off_t offset) = 0;
	/* Of the pages of the range, through a shared mapping. */
	virtual int msync(int fd, off_t offset, size_t len) = 0;
	/* Ends the mappings that those three have made of the file. */
	virtual int munmap(int fd) = 0;
	/* syncfs(). */
	virtual int sync() = 0;
	virtual int64_t getdents(int fd, void *buf, size_t len) = 0;
	/* What /proc/self/fd says, from the root; -ENOENT if that name has gone. */
	virtual int file_path(int fd, std::string &path) = 0;
	/* The same, as getcwd() would give it after fchdir(). */
	virtual int directory_path(int fd, std::string &path) = 0;
	virtual int statfs(struct statfs *out) = 0;
	/* RLIMIT_FSIZE, with no signal. */
	virtual void set_size_limit(uint64_t bytes) = 0;

	/* With no path, it opens the file anew, as /proc/self/fd does. */
	virtual int openat(At at, int flags, mode_t mode) = 0;
	virtual int fstatat(At at, struct stat *out, int flags) = 0;
	virtual int faccessat(At at, int mode, int flags) = 0;
	virtual int truncateat(At at, off_t size) = 0;
	virtual int mkdirat(At at, mode_t mode) = 0;
	virtual int linkat(At from, At to, int flags) = 0;
	virtual int symlinkat(Path target, At at) = 0;
	virtual int64_t readlinkat(At at, char *buf, size_t len) = 0;
	virtual int unlinkat(At at, int flags) = 0;
	virtual int renameat(At from, At to, unsigned int flags) = 0;
	virtual int fchmodat(At at, mode_t mode, int flags) = 0;
	virtual int fchownat(At at, uid_t uid, gid_t gid, int flags) = 0;
	virtual int utimensat(At at, const timespec times[2], int flags) = 0;

	/* These are made of the calls above. A target that has its own puts them here. */
	virtual int open(Path path, int flags, mode_t mode);
	virtual int stat(Path path, struct stat *out);
	virtual int lstat(Path path, struct stat *out);
	virtual int truncate(Path path, off_t size);
	virtual int mkdir(Path path, mode_t mode);
	virtual int rmdir(Path path);
	virtual int link(Path old_path, Path new_path);
	virtual int symlink(Path target, Path path);
	virtual int64_t readlink(Path path, char *buf, size_t len);
	virtual int unlink(Path path);
	virtual int rename(Path old_path, Path new_path);
	virtual int chmod(Path path, mode_t mode);
	virtual int chown(Path path, uid_t uid, gid_t gid);
	virtual int utimens(Path path, const timespec times[2]);
	/* Adds the rest of an open directory to @names, "." and ".." too, in any order. */
	virtual int list(int fd, std::vector<Name> &names)
	{
		return list_by(fd, names, most_listed);
	}

	/* The same, by getdents() into @room bytes at a time. */
	int list_by(int fd, std::vector<Name> &names, size_t room);
	static constexpr size_t most_listed = 8192;

	/* How many pages an open file has wholly past its end. The oracle: how many it must have.
	 */
	virtual uint64_t kept_pages(int fd, const struct stat &status);

	/* Whether its clock gives the same times in every run, so that they can be compared. */
	virtual bool has_fixed_clock() const { return false; }

	/* Whether a file's mode can keep the checks out, so that they must first change it. */
	virtual bool heeds_modes() const { return false; }
};

/* "ENOENT" for -ENOENT, and "5000" for 5000. */
std::string result_name(int64_t result);

/* A path on one line: quoted if it needs to be, and with its longest names cut. */
std::string show_path(const std::string &path);

} // namespace crashgen::fs
