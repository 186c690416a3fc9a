// SPDX-License-Identifier: MIT
#include "directory.h"

#include <algorithm>
#include <cstring>
#include <dirent.h>
#include <sys/syscall.h>

namespace crashgen::fs {
namespace {

/* openat2(2), for headers older than Linux 5.6. */
constexpr long sys_openat2 = 437;
constexpr uint64_t resolve_no_xdev = 0x01, resolve_no_magiclinks = 0x02, resolve_in_root = 0x10;

struct OpenHow {
	uint64_t flags, mode, resolve;
};

int open_in(int root, const std::string &path, int flags, mode_t mode)
{
	OpenHow how{static_cast<uint64_t>(flags | O_CLOEXEC), creates(flags) ? mode & 07777 : 0,
		    resolve_in_root | resolve_no_magiclinks | resolve_no_xdev};
	long fd = 0;

	/* A rename anywhere on the machine makes the kernel doubt "..", and ask for a retry. */
	do
		fd = syscall(sys_openat2, root, path.c_str(), &how, sizeof(how));
	while (fd < 0 && (errno == EAGAIN || errno == EINTR));
	return static_cast<int>(fd);
}

} // namespace

Directory::Directory(const std::string &path)
	: root_(must(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "cannot open " + path))
{
	::close(must(open_in(root_.get(), "/", O_PATH, 0),
		     "the oracle needs openat2, from Linux 5.6 on"));
}

Directory::~Directory()
{
	unmap_all();
	for (const int fd : open_)
		::close(fd);
}

Descriptor Directory::find(Path path, int flags) const
{
	return Descriptor(checked(open_in(root_.get(), path, O_PATH | flags, 0)));
}

Directory::Parent Directory::parent_of(Path path) const
{
	const size_t end = path.find_last_not_of('/');

	if (end == std::string::npos || path.size() >= path_max)
		return {find(path), ""};

	const size_t start = path.rfind('/', end) + 1;

	/* The dot asks for search permission, at the point where the whole path would. */
	return {find(path.substr(0, start) + "."), path.substr(start)};
}

/* Makes the system call @call(fd) on the file that @path leads to. */
template <typename Call>
int64_t Directory::on_file(Path path, int flags, Call call)
{
	const Descriptor file = find(path, flags);

	return file ? checked(call(file.get())) : file.get();
}

/* Makes the system call @call(parent, last name). The root has neither, and gives @for_root. */
template <typename Call>
int Directory::on_name(Path path, int for_root, Call call)
{
	const Parent parent = parent_of(path);

	if (!parent.directory)
		return parent.directory.get();
	return parent.last.empty() ? for_root
				   : checked(call(parent.directory.get(), parent.last.c_str()));
}

int Directory::open(Path path, int flags, mode_t mode)
{
	const int fd = checked(open_in(root_.get(), path, flags, mode));

	if (fd < 0)
		return fd;
	open_.insert(fd);
	/* Reads must leave the tree as it is. Only the owner may ask, so it is no flag of open. */
	fcntl(fd, F_SETFL, flags | O_NOATIME);
	return fd;
}

int64_t Directory::lseek(int fd, off_t offset, int whence)
{
	struct stat status{};

	/* Where a directory ends is each file system's own business. tmpfs will not say. */
	if (whence == SEEK_END && !::fstat(fd, &status) && S_ISDIR(status.st_mode))
		return -EINVAL;
	return checked(::lseek(fd, offset, whence));
}

int Directory::map(int fd, off_t offset, size_t len, int access)
{
	const size_t lead = offset % page_size, whole = len ? lead + len : 0;
	void *memory =
		::mmap(nullptr, whole, access, MAP_SHARED, fd, offset - static_cast<off_t>(lead));
	struct stat status{};

	if (memory == MAP_FAILED)
		return checked(-1);
	::fstat(fd, &status);
	mappings_.push_back({static_cast<uint8_t *>(memory), whole, status.st_ino});
	return 0;
}

int Directory::mmap(int fd, size_t len)
{
	return map(fd, 0, len, PROT_READ);
}

int64_t Directory::store(int fd, const void *buf, size_t len, off_t offset)
{
	struct stat status{};

	if (const int error = map(fd, offset, len, PROT_READ | PROT_WRITE))
		return error;
	::fstat(fd, &status);

	const off_t inside = std::clamp<off_t>(status.st_size - offset, 0, static_cast<off_t>(len));

	/* A store that finds the disk full would raise SIGBUS. */
	if (inside && checked(::fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, inside)) == -ENOSPC)
		return -ENOSPC;
	std::memcpy(mappings_.back().memory + offset % page_size, buf, inside);
	return inside;
}

int Directory::msync(int fd, off_t offset, size_t len)
{
	if (const int error = map(fd, offset, len, PROT_READ))
		return error;
	return checked(::msync(mappings_.back().memory, mappings_.back().len, MS_SYNC));
}

int Directory::munmap(int fd)
{
	struct stat status{};

	if (::fstat(fd, &status))
		return checked(-1);
	for (const Mapping &mapping : std::exchange(mappings_, {})) {
		if (mapping.inode == status.st_ino)
			::munmap(mapping.memory, mapping.len);
		else
			mappings_.push_back(mapping);
	}
	return 0;
}

void Directory::unmap_all()
{
	for (const Mapping &mapping : std::exchange(mappings_, {}))
		::munmap(mapping.memory, mapping.len);
}

int Directory::sync()
{
	const Descriptor root(checked(open_in(root_.get(), "/", O_RDONLY, 0)));

	return root ? checked(syncfs(root.get())) : root.get();
}

int Directory::list(int fd, std::vector<Name> &names)
{
	alignas(dirent64) char buffer[8192];

	for (;;) {
		const long got = checked(syscall(SYS_getdents64, fd, buffer, sizeof(buffer)));

		/* As in readdir(3), a directory that has been removed is simply empty. */
		if (got <= 0)
			return got == -ENOENT ? 0 : static_cast<int>(got);
		for (long at = 0; at < got;) {
			const auto *entry = reinterpret_cast<const dirent64 *>(buffer + at);

			names.push_back({entry->d_name, entry->d_type});
			at += entry->d_reclen;
		}
	}
}

int Directory::stat(Path path, struct stat *out)
{
	return on_file(path, 0, [&](int fd) { return ::fstat(fd, out); });
}

int Directory::lstat(Path path, struct stat *out)
{
	return on_file(path, O_NOFOLLOW, [&](int fd) { return ::fstat(fd, out); });
}

int Directory::truncate(Path path, off_t size)
{
	if (size < 0)
		return -EINVAL;
	return on_file(path, 0, [&](int fd) { return ::truncate(path_of(fd).c_str(), size); });
}

int Directory::mkdir(Path path, mode_t mode)
{
	return on_name(path, -EEXIST, [&](int at, auto name) { return mkdirat(at, name, mode); });
}

int Directory::rmdir(Path path)
{
	return on_name(path, -EBUSY,
		       [](int at, auto name) { return unlinkat(at, name, AT_REMOVEDIR); });
}

int Directory::link(Path old_path, Path new_path)
{
	const Descriptor file = find(old_path, O_NOFOLLOW);

	return file ? link_to(file.get(), new_path) : file.get();
}

/* By way of /proc, as AT_EMPTY_PATH needs a privilege before Linux 6.10. */
int Directory::link_to(int fd, Path new_path)
{
	return on_name(new_path, -EEXIST, [&](int at, auto name) {
		return linkat(AT_FDCWD, path_of(fd).c_str(), at, name, AT_SYMLINK_FOLLOW);
	});
}

int Directory::symlink(Path target, Path path)
{
	if (target.empty() || target.size() >= path_max)
		return target.empty() ? -ENOENT : -ENAMETOOLONG;
	return on_name(path, -EEXIST,
		       [&](int at, auto name) { return symlinkat(target.c_str(), at, name); });
}

int64_t Directory::readlink(Path path, char *buf, size_t len)
{
	if (!len)
		return -EINVAL;

	const Descriptor file = find(path, O_NOFOLLOW);

	if (!file)
		return file.get();

	const int64_t result = checked(readlinkat(file.get(), "", buf, len));

	/* With an empty path, this is how the kernel says that the file is no link. */
	return result == -ENOENT ? -EINVAL : result;
}

int Directory::unlink(Path path)
{
	return on_name(path, -EISDIR, [](int at, auto name) { return unlinkat(at, name, 0); });
}

int Directory::rename_with(Path old_path, Path new_path, unsigned int flags)
{
	const Parent from = parent_of(old_path), to = parent_of(new_path);

	if (!from.directory || !to.directory)
		return from.directory ? to.directory.get() : from.directory.get();
	if (from.last.empty() || to.last.empty())
		return -EBUSY;

	const int result = checked(renameat2(from.directory.get(), from.last.c_str(),
					     to.directory.get(), to.last.c_str(), flags));
	const std::string source = from.last.substr(0, from.last.find('/'));
	struct stat status{};

	/*
	 * A file is renamed over a directory above it, and a path ends in a slash. Versions of
	 * Linux differ on which of the two errors comes first.
	 */
	if (result == -ENOTEMPTY && (from.last.back() == '/' || to.last.back() == '/') &&
	    !fstatat(from.directory.get(), source.c_str(), &status, AT_SYMLINK_NOFOLLOW) &&
	    !S_ISDIR(status.st_mode))
		return -ENOTDIR;
	return result;
}

int Directory::chmod(Path path, mode_t mode)
{
	return on_file(path, 0, [&](int fd) { return ::chmod(path_of(fd).c_str(), mode); });
}

int Directory::chown(Path path, uid_t uid, gid_t gid)
{
	return on_file(path, 0, [&](int fd) { return fchownat(fd, "", uid, gid, AT_EMPTY_PATH); });
}

int Directory::utimens(Path path, const timespec times[2])
{
	if (times && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0; /* utimensat(2): the path is not even looked up */
	return on_file(path, 0,
		       [&](int fd) { return utimensat(AT_FDCWD, path_of(fd).c_str(), times, 0); });
}

} // namespace crashgen::fs
