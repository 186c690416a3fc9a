// SPDX-License-Identifier: MIT
/* What a target and its oracle have in common, so that one piece of code drives and reads both. */
#pragma once

#include <cstdint>
#include <fcntl.h>
#include <string>
#include <sys/stat.h>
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
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

struct Identity {
	uid_t uid = 0;
	gid_t gid = 0;
	std::vector<gid_t> groups;

	static Identity of_process();
};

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

	virtual int open(Path path, int flags, mode_t mode) = 0;
	virtual int close(int fd) = 0;
	virtual int64_t read(int fd, void *buf, size_t len) = 0;
	virtual int64_t pread(int fd, void *buf, size_t len, off_t offset) = 0;
	virtual int64_t write(int fd, const void *buf, size_t len) = 0;
	virtual int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) = 0;
	virtual int64_t lseek(int fd, off_t offset, int whence) = 0;
	virtual int fstat(int fd, struct stat *out) = 0;
	virtual int ftruncate(int fd, off_t size) = 0;
	virtual int fallocate(int fd, int mode, off_t offset, off_t len) = 0;
	/* linkat() with AT_EMPTY_PATH. */
	virtual int flink(int fd, Path new_path) = 0;
	virtual int fsync(int fd) = 0;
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
	/* Adds the rest of an open directory to @names, "." and ".." too, in any order. */
	virtual int list(int fd, std::vector<Name> &names) = 0;

	virtual int stat(Path path, struct stat *out) = 0;
	virtual int lstat(Path path, struct stat *out) = 0;
	virtual int truncate(Path path, off_t size) = 0;
	virtual int mkdir(Path path, mode_t mode) = 0;
	virtual int rmdir(Path path) = 0;
	virtual int link(Path old_path, Path new_path) = 0;
	virtual int symlink(Path target, Path path) = 0;
	virtual int64_t readlink(Path path, char *buf, size_t len) = 0;
	virtual int unlink(Path path) = 0;
	virtual int rename(Path old_path, Path new_path) = 0;
	virtual int exchange(Path one, Path other) = 0;
	virtual int chmod(Path path, mode_t mode) = 0;
	virtual int chown(Path path, uid_t uid, gid_t gid) = 0;
	virtual int utimens(Path path, const timespec times[2]) = 0;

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
