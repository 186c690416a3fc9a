// SPDX-License-Identifier: MIT
/* A mount of ctFS as a FileSystem, from the recorded library or from the one linked in. */
#pragma once

#include "fs/target.h"

#include "ctu.h"
#include "ctu_env.h"
#include "ctu_posix.h"
#include "libctu/rig/rig.h"

#include <cstdio>

/* clang-format off */
#define CTU_FUNCTIONS(X) \
	X(mkfs_memory) X(mount_memory) X(check) X(set_identity) X(statfs) \
	X(open) X(close) X(read) X(pread) X(write) X(pwrite) X(lseek) X(fstat) X(ftruncate) \
	X(fallocate) X(fsync) X(readdir) X(stat) X(lstat) X(truncate) X(mkdir) X(rmdir) X(link) \
	X(symlink) X(readlink) X(unlink) X(rename) X(chmod) X(chown) X(utimens) X(renameat) \
	X(linkat) X(openat) X(fstatat) X(faccessat) X(truncateat) X(mkdirat) X(symlinkat) \
	X(readlinkat) X(unlinkat) X(fchmodat) X(fchownat) X(utimensat) X(preadv) X(pwritev) X(dup) \
	X(getfl) X(setfl) X(flock) X(lock_range) \
	X(getdents) X(file_path) X(directory_path) X(set_size_limit) X(sync) X(unmount)
#define RIG_FUNCTIONS(X) X(rig_mount) X(rig_died) X(rig_map) X(rig_store) X(rig_msync) X(rig_unmap) \
	X(rig_exec)
/* clang-format on */

namespace crashgen::fs {

struct CtuFunctions {
#define DECLARE(name) decltype(&ctu_##name) name; /* NOLINT(bugprone-macro-parentheses) */
	CTU_FUNCTIONS(DECLARE)
#undef DECLARE
#define DECLARE(name) decltype(&::name) name; /* NOLINT(bugprone-macro-parentheses) */
	RIG_FUNCTIONS(DECLARE)
#undef DECLARE
};

inline ctu_identity to_ctu(const Identity &identity)
{
	return {identity.uid, identity.gid, identity.groups.size(), identity.groups.data()};
}

/* It does not own the mount. */
class Ctfs : public FileSystem {
public:
	/* Unless it @counts_kept, which takes time, kept_pages() gives 0. */
	Ctfs(const CtuFunctions &ctu, ctu_fs *fs, bool counts_kept = true)
		: ctu_(ctu), fs_(fs), counts_kept_(counts_kept)
	{
	}

	ctu_fs *handle() const { return fs_; }
	Space space();
	void act_for(const Identity &identity);
	FsckReport fsck();

	int open(Path path, int flags, mode_t mode) override
	{
		return ctu_.open(fs_, path.c_str(), flags, mode);
	}
	int close(int fd) override { return ctu_.close(fs_, fd); }
	int64_t read(int fd, void *buf, size_t len) override
	{
		return ctu_.read(fs_, fd, buf, len);
	}
	int64_t pread(int fd, void *buf, size_t len, off_t offset) override
	{
		return ctu_.pread(fs_, fd, buf, len, offset);
	}
	int64_t write(int fd, const void *buf, size_t len) override
	{
		return ctu_.write(fs_, fd, buf, len);
	}
	int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) override
	{
		return ctu_.pwrite(fs_, fd, buf, len, offset);
	}
	int64_t lseek(int fd, off_t offset, int whence) override
	{
		return ctu_.lseek(fs_, fd, offset, whence);
	}
	int fstat(int fd, struct stat *out) override { return ctu_.fstat(fs_, fd, out); }
	int ftruncate(int fd, off_t size) override { return ctu_.ftruncate(fs_, fd, size); }
	int fallocate(int fd, int mode, off_t offset, off_t len) override
	{
		return ctu_.fallocate(fs_, fd, mode, offset, len);
	}
	int64_t preadv(int fd, const iovec *iov, int count, off_t offset) override
	{
		return ctu_.preadv(fs_, fd, iov, count, offset, 0);
	}
	int64_t pwritev(int fd, const iovec *iov, int count, off_t offset, int flags) override
	{
		return ctu_.pwritev(fs_, fd, iov, count, offset, flags);
	}
	int dup(int fd) override { return ctu_.dup(fs_, fd); }
	int getfl(int fd) override { return ctu_.getfl(fs_, fd); }
	int flock(int fd, int operation) override { return ctu_.flock(fs_, fd, operation); }
	int setlk(int fd, struct flock range) override
	{
		return ctu_.lock_range(fs_, fd, F_SETLK, &range);
	}
	int exec(int fd) override { return ctu_.rig_exec(fs_, fd); }
	int setfl(int fd, int flags) override { return ctu_.setfl(fs_, fd, flags); }
	int fsync(int fd) override { return ctu_.fsync(fs_, fd); }
	int mmap(int fd, size_t len) override { return ctu_.rig_map(fs_, fd, len); }
	int64_t store(int fd, const void *buf, size_t len, off_t offset) override
	{
		return ctu_.rig_store(fs_, fd, buf, len, offset);
	}
	int msync(int fd, off_t offset, size_t len) override
	{
		return ctu_.rig_msync(fs_, fd, offset, len);
	}
	int munmap(int fd) override { return ctu_.rig_unmap(fs_, fd); }
	int sync() override { return ctu_.sync(fs_); }
	int list(int fd, std::vector<Name> &names) override;
	int64_t getdents(int fd, void *buf, size_t len) override
	{
		return ctu_.getdents(fs_, fd, buf, len);
	}
	int file_path(int fd, std::string &path) override
	{
		return path_by(ctu_.file_path, fd, path);
	}
	int directory_path(int fd, std::string &path) override
	{
		return path_by(ctu_.directory_path, fd, path);
	}
	int statfs(struct statfs *out) override { return ctu_.statfs(fs_, out); }
	void set_size_limit(uint64_t bytes) override { ctu_.set_size_limit(fs_, bytes); }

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

	int stat(Path path, struct stat *out) override { return ctu_.stat(fs_, path.c_str(), out); }
	int lstat(Path path, struct stat *out) override
	{
		return ctu_.lstat(fs_, path.c_str(), out);
	}
	int truncate(Path path, off_t size) override
	{
		return ctu_.truncate(fs_, path.c_str(), size);
	}
	int mkdir(Path path, mode_t mode) override { return ctu_.mkdir(fs_, path.c_str(), mode); }
	int rmdir(Path path) override { return ctu_.rmdir(fs_, path.c_str()); }
	int link(Path old_path, Path new_path) override
	{
		return ctu_.link(fs_, old_path.c_str(), new_path.c_str());
	}
	int symlink(Path target, Path path) override
	{
		return ctu_.symlink(fs_, target.c_str(), path.c_str());
	}
	int64_t readlink(Path path, char *buf, size_t len) override
	{
		return ctu_.readlink(fs_, path.c_str(), buf, len);
	}
	int unlink(Path path) override { return ctu_.unlink(fs_, path.c_str()); }
	int rename(Path old_path, Path new_path) override
	{
		return ctu_.rename(fs_, old_path.c_str(), new_path.c_str());
	}
	int chmod(Path path, mode_t mode) override { return ctu_.chmod(fs_, path.c_str(), mode); }
	int chown(Path path, uid_t uid, gid_t gid) override
	{
		return ctu_.chown(fs_, path.c_str(), uid, gid);
	}
	int utimens(Path path, const timespec times[2]) override
	{
		return ctu_.utimens(fs_, path.c_str(), times);
	}

	uint64_t kept_pages(int fd, const struct stat &status) override
	{
		return counts_kept_ ? FileSystem::kept_pages(fd, status) : 0;
	}

private:
	int path_by(decltype(&ctu_file_path) call, int fd, std::string &path);

	const CtuFunctions &ctu_;
	ctu_fs *fs_;
	bool counts_kept_;
};

} // namespace crashgen::fs
