// SPDX-License-Identifier: MIT
/*
 * A directory of the host as a FileSystem, through system calls. It stands for "/".
 *
 * The kernel resolves every path with RESOLVE_IN_ROOT, so that absolute link targets and ".." stay
 * inside, as after chroot(). A call then gets either the file, by descriptor, or its parent and a
 * last name that the call does not follow.
 */
#pragma once

#include "file_system.h"
#include "support/posix.h"

#include <cstdio>
#include <set>

namespace crashgen::fs {

/* A path to an open file. It leads to that file even if it is a symbolic link. */
inline std::string path_of(int fd)
{
	return "/proc/self/fd/" + std::to_string(fd);
}

class Directory : public FileSystem {
public:
	/* Throws std::system_error unless @path is a directory. */
	explicit Directory(const std::string &path);
	~Directory() override;

	int open(Path path, int flags, mode_t mode) override;
	int close(int fd) override { return open_.erase(fd) ? checked(::close(fd)) : -EBADF; }
	int64_t read(int fd, void *buf, size_t len) override
	{
		return checked(::read(fd, buf, len));
	}
	int64_t pread(int fd, void *buf, size_t len, off_t offset) override
	{
		return checked(::pread(fd, buf, len, offset));
	}
	int64_t write(int fd, const void *buf, size_t len) override
	{
		return checked(::write(fd, buf, len));
	}
	int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) override
	{
		return checked(::pwrite(fd, buf, len, offset));
	}
	int64_t lseek(int fd, off_t offset, int whence) override;
	int fstat(int fd, struct stat *out) override { return checked(::fstat(fd, out)); }
	int ftruncate(int fd, off_t size) override { return checked(::ftruncate(fd, size)); }
	int fallocate(int fd, int mode, off_t offset, off_t len) override
	{
		return checked(::fallocate(fd, mode, offset, len));
	}
	int flink(int fd, Path new_path) override
	{
		return is_open(fd) ? link_to(fd, new_path) : -EBADF;
	}
	int fsync(int fd) override { return checked(::fsync(fd)); }
	int mmap(int fd, size_t len) override;
	int64_t store(int fd, const void *buf, size_t len, off_t offset) override;
	int msync(int fd, off_t offset, size_t len) override;
	int munmap(int fd) override;
	int sync() override;
	int list(int fd, std::vector<Name> &names) override;

	int stat(Path path, struct stat *out) override;
	int lstat(Path path, struct stat *out) override;
	int truncate(Path path, off_t size) override;
	int mkdir(Path path, mode_t mode) override;
	int rmdir(Path path) override;
	int link(Path old_path, Path new_path) override;
	int symlink(Path target, Path path) override;
	int64_t readlink(Path path, char *buf, size_t len) override;
	int unlink(Path path) override;
	int rename(Path old_path, Path new_path) override
	{
		return rename_with(old_path, new_path, 0);
	}
	int exchange(Path one, Path other) override
	{
		return rename_with(one, other, RENAME_EXCHANGE);
	}
	int chmod(Path path, mode_t mode) override;
	int chown(Path path, uid_t uid, gid_t gid) override;
	int utimens(Path path, const timespec times[2]) override;

	bool heeds_modes() const override { return !privileged_; }

protected:
	/* Every system call's result passes through here. Returns it, or minus its errno. */
	virtual int64_t checked(int64_t result) const { return result < 0 ? -errno : result; }

	/* If there is no such file, the descriptor holds minus the errno. */
	Descriptor find(Path path, int flags = 0) const;
	bool is_open(int fd) const { return open_.count(fd); }
	void unmap_all();

private:
	struct Parent {
		Descriptor directory;
		std::string last; /* with its trailing slashes; empty for the root */
	};

	struct Mapping {
		uint8_t *memory;
		size_t len;
		ino_t inode;
	};

	/* Adds a mapping of the pages of the range. Returns 0 or minus an errno. */
	int map(int fd, off_t offset, size_t len, int access);
	Parent parent_of(Path path) const;
	template <typename Call>
	int64_t on_file(Path path, int flags, Call call);
	template <typename Call>
	int on_name(Path path, int for_root, Call call);
	int link_to(int fd, Path new_path);
	int rename_with(Path old_path, Path new_path, unsigned int flags);

	Descriptor root_;
	std::set<int> open_;
	std::vector<Mapping> mappings_;
	bool privileged_ = geteuid() == 0;
};

} // namespace crashgen::fs
