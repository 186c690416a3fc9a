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
#include "scratch.h"

#include <cerrno>
#include <set>

namespace crashgen::fs {

class Directory : public FileSystem {
public:
	/* Throws std::system_error unless @path is a directory. */
	explicit Directory(const std::string &path);
	~Directory() override;

	int open(Path path, int flags, mode_t mode) override;
	int close(int fd) override;
	int64_t read(int fd, void *buf, size_t len) override;
	int64_t pread(int fd, void *buf, size_t len, off_t offset) override;
	int64_t write(int fd, const void *buf, size_t len) override;
	int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) override;
	int64_t lseek(int fd, off_t offset, int whence) override;
	int fstat(int fd, struct stat *out) override;
	int ftruncate(int fd, off_t size) override;
	int fallocate(int fd, int mode, off_t offset, off_t len) override;
	int flink(int fd, Path new_path) override;
	int fsync(int fd) override;
	int mmap(int fd, size_t len) override;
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
	int rename(Path old_path, Path new_path) override;
	int exchange(Path one, Path other) override;
	int chmod(Path path, mode_t mode) override;
	int chown(Path path, uid_t uid, gid_t gid) override;
	int utimens(Path path, const timespec times[2]) override;

	bool heeds_modes() const override { return !privileged_; }

protected:
	/* Every system call's result passes through here. Returns it, or minus its errno. */
	virtual int64_t checked(int64_t result) const { return result < 0 ? -errno : result; }

	Descriptor find(Path path, int flags = 0) const;
	bool is_open(int fd) const { return open_.count(fd); }
	void unmap_all();

private:
	struct Parent {
		Descriptor directory;
		std::string last; /* with its trailing slashes; empty for the root */
	};

	Parent parent_of(Path path) const;
	int link_to(int fd, Path new_path);
	int rename_with(Path old_path, Path new_path, unsigned int flags);

	Descriptor root_;
	std::set<int> open_;
	std::vector<std::pair<void *, size_t>> mappings_;
	bool privileged_ = geteuid() == 0;
};

} // namespace crashgen::fs
