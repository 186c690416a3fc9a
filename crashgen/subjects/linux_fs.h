// SPDX-License-Identifier: MIT
/*
 * Linux as the oracle: the same calls in a plain directory, which stands for "/".
 *
 * The kernel resolves every path with RESOLVE_IN_ROOT, so that absolute link targets and ".." stay
 * inside, as after chroot(). A call then gets either the file, by descriptor, or its parent and a
 * last name that the call does not follow.
 */
#ifndef CRASHGEN_SUBJECTS_LINUX_FS_H
#define CRASHGEN_SUBJECTS_LINUX_FS_H

#include "linux_ranges.h"
#include "scratch.h"

#include <set>

namespace crashgen::subjects {

/*
 * Versions and file systems of Linux differ on whether a fallocate that changes no old byte, or a
 * truncate to the same size, is a modification. After one, a file has this mtime, which is taken to
 * match any.
 */
constexpr time_t unsettled_mtime = -1000;

/* Throws std::system_error for trouble of the host's own, such as a full disk. */
class LinuxFs final : public FileSystem {
public:
	/* An empty root of mode 0755. One LinuxFs at a time may use @scratch. */
	explicit LinuxFs(const Scratch &scratch);
	~LinuxFs() override;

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

	uint64_t kept_pages(int fd, const struct stat &status) override;
	mode_t access_needed(const struct stat &status) const override;

private:
	struct Parent {
		Descriptor directory;
		std::string last; /* with its trailing slashes; empty for the root */
	};

	int resolve(Path path, int flags, mode_t mode = 0) const;
	Descriptor find(Path path, int flags = 0) const;
	Parent parent_of(Path path) const;
	int link_to(int fd, Path new_path);
	int resize(int fd, off_t size, bool by_name);

	std::string directory_;
	Descriptor root_;
	std::set<int> open_;
	LinuxRanges ranges_;
	bool privileged_;
};

/* Whether chown can name this user or group here. A user namespace may map only a few. */
bool is_mapped_uid(uid_t uid);
bool is_mapped_gid(gid_t gid);

} // namespace crashgen::subjects

#endif
