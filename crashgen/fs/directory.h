// SPDX-License-Identifier: MIT
/*
 * A directory of the host as a FileSystem, through system calls. It stands for "/".
 *
 * No path leads out of it, as directory_paths.h finds each file. A call then gets either the file,
 * by descriptor, or its parent and a last name that the call does not follow.
 */
#pragma once

#include "directory_paths.h"
#include "file_system.h"
#include "support/posix.h"

#include <cstdio>
#include <set>

namespace crashgen::fs {

class Directory : public FileSystem {
public:
	/* Throws std::system_error unless @path is a directory. */
	explicit Directory(const std::string &path);
	~Directory() override;

	int close(int fd) override { return open_.erase(fd) ? checked(::close(fd)) : -EBADF; }
	int64_t read(int fd, void *buf, size_t len) override
	{
		return checked(::read(fd, buf, len));
	}
	int64_t pread(int fd, void *buf, size_t len, off_t offset) override
	{
		return checked(::pread(fd, buf, len, offset));
	}
	int64_t preadv(int fd, const iovec *iov, int count, off_t offset) override
	{
		return checked(preadv2(fd, iov, count, offset, 0));
	}
	int64_t write(int fd, const void *buf, size_t len) override;
	int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) override;
	int64_t pwritev(int fd, const iovec *iov, int count, off_t offset, int flags) override;
	int64_t lseek(int fd, off_t offset, int whence) override;
	int fstat(int fd, struct stat *out) override { return checked(::fstat(fd, out)); }
	int ftruncate(int fd, off_t size) override;
	int fallocate(int fd, int mode, off_t offset, off_t len) override;
	int dup(int fd) override { return adopt(fcntl(fd, F_DUPFD_CLOEXEC, 0)); }
	int getfl(int fd) override { return checked(fcntl(fd, F_GETFL)); }
	int flock(int fd, int operation) override;
	int setlk(int fd, struct flock range) override;
	int setfl(int fd, int flags) override;
	int fsync(int fd) override { return checked(::fsync(fd)); }
	int fdatasync(int fd) override { return checked(::fdatasync(fd)); }
	int mmap(int fd, size_t len) override;
	int64_t store(int fd, const void *buf, size_t len, off_t offset) override;
	int msync(int fd, off_t offset, size_t len) override;
	int munmap(int fd) override;
	int sync() override;
	int64_t getdents(int fd, void *buf, size_t len) override;
	int file_path(int fd, std::string &path) override;
	int directory_path(int fd, std::string &path) override;
	int statfs(struct statfs *out) override { return checked(fstatfs(root_.get(), out)); }
	void set_size_limit(uint64_t bytes) override { size_limit_ = bytes; }

	int openat(At at, int flags, mode_t mode) override;
	int fstatat(At at, struct stat *out, int flags) override;
	int faccessat(At at, int mode, int flags) override;
	int truncateat(At at, off_t size) override;
	int mkdirat(At at, mode_t mode) override;
	int linkat(At from, At to, int flags) override;
	int symlinkat(Path target, At at) override;
	int64_t readlinkat(At at, char *buf, size_t len) override;
	int unlinkat(At at, int flags) override;
	int renameat(At from, At to, unsigned int flags) override;
	int fchmodat(At at, mode_t mode, int flags) override;
	int fchownat(At at, uid_t uid, gid_t gid, int flags) override;
	int utimensat(At at, const timespec times[2], int flags) override;

	bool heeds_modes() const override { return !privileged_; }

protected:
	/* For one that has no root of the kernel's, and makes every call with a path itself. */
	Directory() = default;

	/* Every system call's result passes through here. Returns it, or minus its errno. */
	virtual int64_t checked(int64_t result) const { return result < 0 ? -errno : result; }

	/* For store(): @to is where the bytes of the file at @offset are mapped. */
	virtual int64_t copy_to_mapping(int fd, uint8_t *to, const void *buf, off_t offset,
					off_t len, mode_t mode);

	struct Parent {
		Descriptor directory;
		std::string last; /* with its trailing slashes; empty for the root */

		std::string name() const { return last.substr(0, last.find('/')); }
	};

	/* Takes AT_ flags. If there is no such file, the descriptor holds minus the errno. */
	Descriptor find(At at, int flags = 0) const;
	Parent parent_of(At at) const;
	/* The directory that holds a file which exists, past any links at the end of its path. */
	Descriptor home_of(At at) const;
	/* Takes the result of a call that opens. */
	int adopt(int fd);
	int root() const { return root_.get(); }
	bool is_open(int fd) const { return open_.count(fd); }
	/* Whether it is open, and not just with O_PATH. */
	bool is_usable(int fd) const { return is_open(fd) && !(fcntl(fd, F_GETFL) & O_PATH); }
	uint64_t size_limit() const { return size_limit_; }
	void unmap_all();

private:
	struct Mapping {
		uint8_t *memory;
		size_t len;
		ino_t inode;
	};

	/* Adds a mapping of the pages of the range. Returns 0 or minus an errno. */
	int map(int fd, off_t offset, size_t len, int access);
	int open_path(At at, int flags, mode_t mode) const;
	template <typename Call>
	int64_t limited(Call call) const;
	template <typename Call>
	int64_t on_file(At at, int flags, Call call);
	template <typename Call>
	int on_name(At at, int for_root, Call call);

	Descriptor root_;
	std::set<int> open_;
	std::vector<Mapping> mappings_;
	uint64_t size_limit_ = no_limit;
	bool privileged_ = geteuid() == 0;
};

} // namespace crashgen::fs
