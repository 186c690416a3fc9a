// SPDX-License-Identifier: MIT
/* The calls of a Directory that take paths. */
#include "directory.h"

namespace crashgen::fs {

/* The one place where a path meets the kernel, which must never take At::root for AT_FDCWD. */
int Directory::open_path(At at, int flags, mode_t mode) const
{
	return open_inside(root_.get(), at.dir == At::root ? root_.get() : at.dir, at.path, flags,
			   mode);
}

Descriptor Directory::find(At at, int flags) const
{
	if (!at.path || (!*at.path && (flags & AT_EMPTY_PATH)))
		return Descriptor(checked(
			fcntl(at.dir == At::root ? root_.get() : at.dir, F_DUPFD_CLOEXEC, 0)));
	return Descriptor(
		checked(open_path(at, O_PATH | (flags & AT_SYMLINK_NOFOLLOW ? O_NOFOLLOW : 0), 0)));
}

Directory::Parent Directory::parent_of(At at) const
{
	const std::string path = at.path;
	const size_t end = path.find_last_not_of('/');

	if (end == std::string::npos || path.size() >= path_max)
		return {find(at), ""};

	const size_t start = path.rfind('/', end) + 1;
	/* The dot asks for search permission, at the point where the whole path would. */
	const std::string above = path.substr(0, start) + ".";

	return {find({at.dir, above.c_str()}), path.substr(start)};
}

Descriptor Directory::home_of(At at) const
{
	Parent parent = parent_of(at);
	const std::string target = target_of(parent.directory.get(), parent.last);

	return target.empty() ? std::move(parent.directory)
			      : home_of({parent.directory.get(), target.c_str()});
}

/* Makes the system call @call(fd) on the file that @at leads to. */
template <typename Call>
int64_t Directory::on_file(At at, int flags, Call call)
{
	const Descriptor file = find(at, flags);

	return file ? checked(call(file.get())) : file.get();
}

/* Makes the system call @call(parent, last name). The root has neither, and gives @for_root. */
template <typename Call>
int Directory::on_name(At at, int for_root, Call call)
{
	const Parent parent = parent_of(at);

	if (!parent.directory)
		return parent.directory.get();
	return parent.last.empty() ? for_root
				   : checked(call(parent.directory.get(), parent.last.c_str()));
}

int Directory::openat(At at, int flags, mode_t mode)
{
	/* openat2 refuses the flags that open ignores. */
	if (flags & O_PATH)
		flags &= O_PATH | O_DIRECTORY | O_NOFOLLOW;

	/* O_NOFOLLOW would open the link in /proc itself. */
	const int fd = adopt(
		at.path ? open_path(at, flags, mode)
			: ::open(path_of(at.dir).c_str(), (flags & ~O_NOFOLLOW) | O_CLOEXEC, mode));

	if (fd == -ENOENT && !at.path && !is_open(at.dir))
		return -EBADF;
	/* Reads must leave the tree as it is. Only the owner may ask, so it is no flag of open. */
	if (fd >= 0)
		fcntl(fd, F_SETFL, flags | O_NOATIME);
	return fd;
}

int Directory::fstatat(At at, struct stat *out, int flags)
{
	return on_file(at, flags, [&](int fd) { return ::fstat(fd, out); });
}

int Directory::faccessat(At at, int mode, int flags)
{
	return on_file(at, flags, [&](int fd) {
		return ::faccessat(AT_FDCWD, path_of(fd).c_str(), mode, AT_EACCESS);
	});
}

int Directory::mkdirat(At at, mode_t mode)
{
	return on_name(at, -EEXIST, [&](int dir, auto name) { return ::mkdirat(dir, name, mode); });
}

/* By way of /proc, as AT_EMPTY_PATH needs a privilege before Linux 6.10. */
int Directory::linkat(At from, At to, int flags)
{
	const Descriptor file =
		find(from, flags & AT_SYMLINK_FOLLOW ? flags : flags | AT_SYMLINK_NOFOLLOW);

	if (!file)
		return file.get();
	return on_name(to, -EEXIST, [&](int dir, auto name) {
		return ::linkat(AT_FDCWD, path_of(file.get()).c_str(), dir, name,
				AT_SYMLINK_FOLLOW);
	});
}

int Directory::symlinkat(Path target, At at)
{
	if (target.empty() || target.size() >= path_max)
		return target.empty() ? -ENOENT : -ENAMETOOLONG;
	return on_name(at, -EEXIST,
		       [&](int dir, auto name) { return ::symlinkat(target.c_str(), dir, name); });
}

int64_t Directory::readlinkat(At at, char *buf, size_t len)
{
	if (!len)
		return -EINVAL;

	const Descriptor file = find(at, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);

	if (!file)
		return file.get();

	const int64_t result = checked(::readlinkat(file.get(), "", buf, len));

	/* With an empty path, this is how the kernel says that the file is no link. */
	return result == -ENOENT && *at.path ? -EINVAL : result;
}

int Directory::unlinkat(At at, int flags)
{
	return on_name(at, flags & AT_REMOVEDIR ? -EBUSY : -EISDIR,
		       [&](int dir, auto name) { return ::unlinkat(dir, name, flags); });
}

int Directory::renameat(At from, At to, unsigned int flags)
{
	const Parent old = parent_of(from), next = parent_of(to);
	const std::string source = old.name();

	if (!old.directory || !next.directory)
		return old.directory ? next.directory.get() : old.directory.get();
	if (source.empty() || source == "." || source == "..")
		return -EBUSY;
	if (next.last.empty())
		return flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;

	const int result = checked(renameat2(old.directory.get(), old.last.c_str(),
					     next.directory.get(), next.last.c_str(), flags));
	const auto is_file = [](const Parent &parent) {
		struct stat status{};

		return !::fstatat(parent.directory.get(), parent.name().c_str(), &status,
				  AT_SYMLINK_NOFOLLOW) &&
		       !S_ISDIR(status.st_mode);
	};
	const bool old_slash = old.last.back() == '/', new_slash = next.last.back() == '/';

	/*
	 * One of the two is a file inside the other, and a path ends in a slash. Versions of Linux
	 * differ on which of the two errors comes first.
	 */
	if (result == -ENOTEMPTY && (old_slash || new_slash) && is_file(old))
		return -ENOTDIR;
	if (result == -EINVAL && ((old_slash && is_file(old)) ||
				  (new_slash && (flags & RENAME_EXCHANGE) && is_file(next))))
		return -ENOTDIR;
	return result;
}

int Directory::fchmodat(At at, mode_t mode, int flags)
{
	if (!at.path)
		return at.dir < 0 ? -EBADF : checked(fchmod(at.dir, mode));

	const Descriptor file = find(at, flags);
	struct stat status{};

	if (!file)
		return file.get();
	/* Before Linux 6.6, some file systems let a link's mode be changed through /proc. */
	if (!::fstat(file.get(), &status) && S_ISLNK(status.st_mode))
		return -EOPNOTSUPP;
	return checked(::chmod(path_of(file.get()).c_str(), mode));
}

int Directory::fchownat(At at, uid_t uid, gid_t gid, int flags)
{
	if (!at.path)
		return checked(fchown(at.dir, uid, gid));
	return on_file(at, flags,
		       [&](int fd) { return ::fchownat(fd, "", uid, gid, AT_EMPTY_PATH); });
}

int Directory::utimensat(At at, const timespec times[2], int flags)
{
	if (times && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0; /* utimensat(2): the path is not even looked up */
	if (!at.path)
		return checked(futimens(at.dir, times));
	return on_file(at, flags, [&](int fd) {
		return ::utimensat(AT_FDCWD, path_of(fd).c_str(), times, 0);
	});
}

} // namespace crashgen::fs
