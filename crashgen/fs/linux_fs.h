// SPDX-License-Identifier: MIT
/*
 * Linux as the oracle: a scratch directory that gives the same answers on every host.
 *
 * It is an OwnedDirectory, but for what depends on the host's file system. The modes of fallocate
 * are those of linux_ranges.h, an mtime on which hosts disagree is marked as such, and trouble of
 * the host's own, such as a full disk, throws std::system_error so that it cannot pass for a
 * result.
 *
 * Hosts also differ in what they allocate. So the pages that FALLOC_FL_KEEP_SIZE promises past the
 * end of each file are noted here, and not looked for there. So is the atime that a call gives a
 * symbolic link, which Linux would move at the next reading of the tree.
 */
#pragma once

#include "linux_owners.h"
#include "scratch.h"

#include <map>

namespace crashgen::fs {

class LinuxFs final : public OwnedDirectory {
public:
	/* An empty root of mode 0755. One LinuxFs at a time may use @scratch. */
	explicit LinuxFs(const Scratch &scratch, User user = User::process);
	~LinuxFs() override;

	int openat(At at, int flags, mode_t mode) override;
	int symlinkat(Path target, At at) override;
	int utimensat(At at, const timespec times[2], int flags) override;
	int fstat(int fd, struct stat *out) override;
	int fstatat(At at, struct stat *out, int flags) override;
	int64_t write(int fd, const void *buf, size_t len) override;
	int64_t pwrite(int fd, const void *buf, size_t len, off_t offset) override;
	int64_t pwritev(int fd, const iovec *iov, int count, off_t offset, int flags) override;
	int ftruncate(int fd, off_t size) override;
	int truncateat(At at, off_t size) override;
	int fallocate(int fd, int mode, off_t offset, off_t len) override;
	int mmap(int fd, size_t len) override;
	int64_t store(int fd, const void *buf, size_t len, off_t offset) override;
	/* Nothing here has to last, and the real ones would wait for a disk. */
	int msync(int fd, off_t, size_t len) override { return mmap(fd, len); }
	int sync() override { return 0; }
	int fsync(int fd) override { return is_usable(fd) ? 0 : -EBADF; }
	int fdatasync(int fd) override { return fsync(fd); }

	uint64_t kept_pages(int fd, const struct stat &status) override;

	/* Whether RLIMIT_FSIZE stops an inserted range. It does on ctFS, and not on ext4. */
	bool limits_inserts = true;

private:
	struct File {
		std::set<uint64_t> kept; /* page numbers; the file may since have grown over some */
		bool mapped = false;
	};

	int64_t checked(int64_t result) const override;
	void note_mapped(int fd);
	int64_t written(int fd, int64_t result, size_t len) const;
	int with_link_atime(int result, struct stat &status) const;
	void note_resized(int fd, const struct stat &before, off_t size);
	void note_range(const struct stat &before, int mode, uint64_t offset, uint64_t end);

	std::string root_path_;
	std::map<ino_t, File> files_;
	std::map<ino_t, timespec> link_atimes_;
};

/* Whether chown can name this user or group here. A user namespace may map only a few. */
bool is_mapped_uid(uid_t uid);
bool is_mapped_gid(gid_t gid);

} // namespace crashgen::fs
