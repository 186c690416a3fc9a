// SPDX-License-Identifier: MIT
#include "linux_fs.h"

#include "linux_ranges.h"
#include "tree.h"

#include <fstream>

namespace crashgen::fs {
namespace {

std::string made_directory(const std::string &path)
{
	must(mkdir(path.c_str(), 0755), "cannot make " + path);
	return path;
}

void unsettle(int fd)
{
	const timespec times[2] = {{0, UTIME_OMIT}, {unsettled_mtime, 0}};

	utimensat(AT_FDCWD, path_of(fd).c_str(), times, 0);
}

/* Zeros if @fd is not open. The call that follows then fails too. */
struct stat status_of(int fd)
{
	struct stat status{};

	::fstat(fd, &status);
	return status;
}

bool is_mapped(const char *map, uint64_t id)
{
	std::ifstream ranges(map);

	if (!ranges)
		return true;
	for (uint64_t first = 0, outside = 0, count = 0; ranges >> first >> outside >> count;)
		if (id >= first && id - first < count)
			return true;
	return false;
}

} // namespace

bool is_mapped_uid(uid_t uid)
{
	return is_mapped("/proc/self/uid_map", uid);
}

bool is_mapped_gid(gid_t gid)
{
	return is_mapped("/proc/self/gid_map", gid);
}

LinuxFs::LinuxFs(const Scratch &scratch, User user)
	: OwnedDirectory(made_directory(scratch.path() + "/root"), user),
	  root_path_(scratch.path() + "/root")
{
}

LinuxFs::~LinuxFs()
{
	regain_capabilities();
	remove_tree(root_path_);
}

int64_t LinuxFs::checked(int64_t result) const
{
	if (result >= 0)
		return result;
	for (const int error : {ENOSPC, EDQUOT, EIO, ENOMEM, EMFILE, ENFILE, EOPNOTSUPP, EROFS})
		if (errno == error)
			must(result, scratch_failed);
	return -errno;
}

int LinuxFs::openat(At at, int flags, mode_t mode)
{
	/* ext4 refuses an unnamed file in a directory that was removed, and tmpfs does not. */
	if (creates(flags) && !(flags & O_CREAT) && (flags & O_ACCMODE) != O_RDONLY) {
		const struct stat directory = status_of(find(at).get());

		if (S_ISDIR(directory.st_mode) && !directory.st_nlink &&
		    !faccessat(at, W_OK | X_OK, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0))
			return -EPERM;
	}
	if (files_.empty())
		return OwnedDirectory::openat(at, flags, mode);

	const bool is_new = makes_file(at, flags);
	const int fd = OwnedDirectory::openat(at, flags, mode);

	/* A new file may have an old one's number. */
	if (fd >= 0 && is_new)
		files_.erase(status_of(fd).st_ino);
	else if (fd >= 0 && (flags & O_TRUNC) && !(flags & O_PATH))
		files_[status_of(fd).st_ino].kept.clear();
	return fd;
}

int LinuxFs::symlinkat(Path target, At at)
{
	const int result = OwnedDirectory::symlinkat(target, at);

	if (!result && !link_atimes_.empty())
		link_atimes_.erase(status_of(find(at, AT_SYMLINK_NOFOLLOW).get()).st_ino);
	return result;
}

int LinuxFs::utimensat(At at, const timespec times[2], int flags)
{
	const int result = Directory::utimensat(at, times, flags);
	struct stat status{};

	if (!result && flags && (!times || times[0].tv_nsec != UTIME_OMIT) &&
	    !OwnedDirectory::fstatat(at, &status, flags) && S_ISLNK(status.st_mode))
		link_atimes_[status.st_ino] =
			times && times[0].tv_nsec != UTIME_NOW ? times[0] : status.st_atim;
	return result;
}

int LinuxFs::with_link_atime(int result, struct stat &status) const
{
	if (!result && S_ISLNK(status.st_mode) && link_atimes_.count(status.st_ino))
		status.st_atim = link_atimes_.at(status.st_ino);
	return result;
}

int LinuxFs::fstat(int fd, struct stat *out)
{
	return with_link_atime(OwnedDirectory::fstat(fd, out), *out);
}

int LinuxFs::fstatat(At at, struct stat *out, int flags)
{
	return with_link_atime(OwnedDirectory::fstatat(at, out, flags), *out);
}

/* A write may be short only if it has reached the size limit. */
int64_t LinuxFs::written(int fd, int64_t result, size_t len) const
{
	if (size_limit() != no_limit &&
	    static_cast<uint64_t>(status_of(fd).st_size) >= size_limit())
		return result;
	return whole(result, len);
}

int64_t LinuxFs::write(int fd, const void *buf, size_t len)
{
	return written(fd, Directory::write(fd, buf, len), len);
}

int64_t LinuxFs::pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return written(fd, Directory::pwrite(fd, buf, len, offset), len);
}

int64_t LinuxFs::pwritev(int fd, const iovec *iov, int count, off_t offset, int flags)
{
	size_t len = 0;

	for (int i = 0; i < count; i++)
		len += iov[i].iov_len;
	return written(fd, Directory::pwritev(fd, iov, count, offset, flags), len);
}

void LinuxFs::note_resized(int fd, const struct stat &before, off_t size)
{
	if (size == before.st_size)
		unsettle(fd);
	if (size <= before.st_size && files_.count(before.st_ino))
		files_[before.st_ino].kept.clear();
}

int LinuxFs::ftruncate(int fd, off_t size)
{
	const struct stat before = status_of(fd);
	const int result = Directory::ftruncate(fd, size);

	if (!result)
		note_resized(fd, before, size);
	return result;
}

int LinuxFs::truncateat(At at, off_t size)
{
	const Descriptor file = find(at);
	const struct stat before = status_of(file.get());
	const int result = Directory::truncateat(at, size);

	if (!result)
		note_resized(file.get(), before, size);
	return result;
}

int LinuxFs::fallocate(int fd, int mode, off_t offset, off_t len)
{
	const struct stat before = status_of(fd);
	const bool changes_no_byte = !(mode & ~FALLOC_FL_KEEP_SIZE) || offset >= before.st_size;
	const uint64_t limit =
		mode == FALLOC_FL_INSERT_RANGE && !limits_inserts ? no_limit : size_limit();
	const int result = mode ? fallocate_like_ext4(fd, mode, offset, len, before.st_size, limit)
				: Directory::fallocate(fd, 0, offset, len);

	if (!result && mode)
		note_range(before, mode, offset, offset + len);
	if (!result && changes_no_byte)
		unsettle(fd);
	return result;
}

void LinuxFs::note_range(const struct stat &before, int mode, uint64_t offset, uint64_t end)
{
	File &file = files_[before.st_ino];
	std::set<uint64_t> &kept = file.kept;
	const uint64_t inside = pages_for(before.st_size), pages = (end - offset) / page_size;
	const bool inserts = mode == FALLOC_FL_INSERT_RANGE;

	kept.erase(kept.begin(), kept.lower_bound(inside));
	if (inserts || mode == FALLOC_FL_COLLAPSE_RANGE) {
		/* The pages of a mapped file stay where they are, so it is promised none. */
		for (const uint64_t page : std::exchange(kept, {}))
			if (!file.mapped)
				kept.insert(inserts ? page + pages : page - pages);
	} else if (mode & FALLOC_FL_PUNCH_HOLE) {
		if (pages_for(offset) < end / page_size)
			kept.erase(kept.lower_bound(pages_for(offset)),
				   kept.lower_bound(end / page_size));
	} else if (mode & FALLOC_FL_KEEP_SIZE) {
		for (uint64_t page = std::max(inside, offset / page_size); page < pages_for(end);
		     page++)
			kept.insert(page);
	}
}

uint64_t LinuxFs::kept_pages(int, const struct stat &status)
{
	const auto file = files_.find(status.st_ino);

	if (file == files_.end())
		return 0;

	const std::set<uint64_t> &kept = file->second.kept;

	return std::distance(kept.lower_bound(pages_for(status.st_size)), kept.end());
}

void LinuxFs::note_mapped(int fd)
{
	files_[status_of(fd).st_ino].mapped = true;
	unmap_all(); /* No later call can tell whether the mapping is still there. */
}

int LinuxFs::mmap(int fd, size_t len)
{
	const int result = Directory::mmap(fd, len);

	if (!result)
		note_mapped(fd);
	return result;
}

int64_t LinuxFs::store(int fd, const void *buf, size_t len, off_t offset)
{
	const int64_t result = Directory::store(fd, buf, len, offset);

	if (result >= 0)
		note_mapped(fd);
	return result;
}

} // namespace crashgen::fs
