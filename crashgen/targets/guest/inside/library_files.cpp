// SPDX-License-Identifier: MIT
#include "library_files.h"

#include "library_paths.h"
#include "mounted_files.h"

#include <csignal>
#include <sys/resource.h>
#include <sys/vfs.h>

namespace crashgen::guest {
namespace {

using fs::At;

LastLink by_flags(int flags)
{
	return flags & AT_SYMLINK_NOFOLLOW ? LastLink::stays : LastLink::follows;
}

bool is_plain(int dir)
{
	return dir == AT_FDCWD;
}

/* The calls on a descriptor are libc's in any Directory. */
class LibraryFiles final : public MountedFiles {
public:
	explicit LibraryFiles(const std::string &folder) : paths_(folder)
	{
		struct stat status{};

		if (!must(::stat(folder.c_str(), &status), "cannot open " + folder) &&
		    !S_ISDIR(status.st_mode))
			throw std::system_error(ENOTDIR, std::generic_category(), folder);
	}

	int64_t preadv(int fd, const iovec *iov, int count, off_t offset) override
	{
		return checked(offset == -1 ? readv(fd, iov, count)
					    : ::preadv(fd, iov, count, offset));
	}
	int64_t pwritev(int fd, const iovec *iov, int count, off_t offset, int flags) override
	{
		return checked(flags          ? pwritev2(fd, iov, count, offset, flags)
			       : offset == -1 ? writev(fd, iov, count)
					      : ::pwritev(fd, iov, count, offset));
	}
	int dup(int fd) override { return adopt(::dup(fd)); }
	int sync() override { return ::sync(), 0; }
	int statfs(struct statfs *out) override
	{
		return checked(::statfs(paths_.folder().c_str(), out));
	}
	int file_path(int fd, std::string &path) override
	{
		return paths_.path_from_root(fd, path);
	}
	void set_size_limit(uint64_t bytes) override;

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

private:
	/* Gives what @call(directory, path) does. */
	template <typename Call>
	int64_t on(At at, LastLink last, Call call)
	{
		const Place place = paths_.locate(at, last);

		return place.error ? place.error : checked(call(place.dir, place.path.c_str()));
	}

	/* For a call whose second path gives @error. Linux would have looked up @first before. */
	static int earlier_error(int dir, const std::string &first, int flags, int error)
	{
		struct stat status{};

		return ::fstatat(dir, first.c_str(), &status, flags) ? -errno : error;
	}

	/* The root is open to nobody, so an empty path cannot stand for it. */
	static At whole(At at, int flags)
	{
		const bool is_itself = !at.path || (!*at.path && (flags & AT_EMPTY_PATH));

		return is_itself && at.dir == At::root ? At{At::root, "/"} : at;
	}

	const LibraryPaths paths_;
};

/* This process makes no calls but the workload's, so the limit can stay. */
void LibraryFiles::set_size_limit(uint64_t bytes)
{
	const rlimit limit{bytes == fs::no_limit ? RLIM_INFINITY : bytes, RLIM_INFINITY};

	(void)std::signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &limit);
}

int LibraryFiles::openat(At at, int flags, mode_t mode)
{
	const bool stays = (flags & O_NOFOLLOW) || (fs::creates(flags) && (flags & O_EXCL));
	Place place = paths_.locate(at, stays ? LastLink::stays : LastLink::follows);

	/* Linux refuses to create a name that ends in a slash, and does not follow it. */
	if (place.error == -ELOOP && (flags & (O_CREAT | O_PATH)) == O_CREAT &&
	    std::string_view(at.path).back() == '/')
		place = paths_.locate(at, LastLink::is_name);
	if (!at.path)
		flags &= ~O_NOFOLLOW; /* That would open the link in /proc itself. */
	if (place.error)
		return place.error;
	if (place.is_root && fs::creates(flags))
		place.path += '.'; /* A name with a slash after it would give EISDIR, not EEXIST. */

	const int fd =
		adopt(is_plain(place.dir) ? ::open(place.path.c_str(), flags, mode)
					  : ::openat(place.dir, place.path.c_str(), flags, mode));

	return fd == -ENOENT && !at.path && at.dir != At::root && !is_open(at.dir) ? -EBADF : fd;
}

/* Some libraries have stat() and no lstat(), and only they know the size of a file. */
int LibraryFiles::fstatat(At at, struct stat *out, int flags)
{
	at = whole(at, flags);
	if (!at.path || (!*at.path && (flags & AT_EMPTY_PATH)))
		return fstat(at.dir, out);
	return on(at, by_flags(flags), [&](int dir, const char *path) {
		if (!is_plain(dir))
			return ::fstatat(dir, path, out, flags);
		if ((flags & AT_SYMLINK_NOFOLLOW) && !::lstat(path, out) && !S_ISREG(out->st_mode))
			return 0;
		return ::stat(path, out);
	});
}

/* Only the effective user is the workload's. */
int LibraryFiles::faccessat(At at, int mode, int flags)
{
	return on(whole(at, flags), by_flags(flags), [&](int dir, const char *path) {
		return is_plain(dir) && !flags && geteuid() == getuid()
			       ? access(path, mode)
			       : ::faccessat(dir, path, mode, flags | AT_EACCESS);
	});
}

int LibraryFiles::truncateat(At at, off_t size)
{
	return on(at, LastLink::follows, [&](int dir, const std::string &path) {
		const bool is_whole = is_plain(dir) || path.empty();

		/* Through /proc, a descriptor that is not open would give ENOENT. */
		if (!is_whole && size >= 0 && path.size() < fs::path_max && fcntl(dir, F_GETFD) < 0)
			return -1;
		return ::truncate((is_whole ? path : fs::path_of(dir) + "/" + path).c_str(), size);
	});
}

int LibraryFiles::mkdirat(At at, mode_t mode)
{
	return on(at, LastLink::is_name, [&](int dir, const char *path) {
		return is_plain(dir) ? ::mkdir(path, mode) : ::mkdirat(dir, path, mode);
	});
}

/* An open file goes by way of /proc, as AT_EMPTY_PATH needs a privilege before Linux 6.10. */
int LibraryFiles::linkat(At from, At to, int flags)
{
	from = whole(from, flags);
	if (!from.path || (!*from.path && (flags & AT_EMPTY_PATH))) {
		if (!is_open(from.dir))
			return -EBADF;
		from.path = nullptr;
		flags = AT_SYMLINK_FOLLOW;
	}

	const int follow = flags & AT_SYMLINK_FOLLOW;
	const Place old = paths_.locate(from, follow ? LastLink::follows : LastLink::stays);
	const Place next = paths_.locate(to, LastLink::is_name);

	if (old.error)
		return old.error;
	if (next.error)
		return earlier_error(old.dir, old.path, follow ? 0 : AT_SYMLINK_NOFOLLOW,
				     next.error);
	return checked(
		is_plain(old.dir) && is_plain(next.dir) && !follow
			? ::link(old.path.c_str(), next.path.c_str())
			: ::linkat(old.dir, old.path.c_str(), next.dir, next.path.c_str(), follow));
}

int LibraryFiles::symlinkat(Path target, At at)
{
	return on(at, LastLink::is_name, [&](int dir, const char *path) {
		return is_plain(dir) ? ::symlink(target.c_str(), path)
				     : ::symlinkat(target.c_str(), dir, path);
	});
}

int64_t LibraryFiles::readlinkat(At at, char *buf, size_t len)
{
	if (!len)
		return -EINVAL;
	return on(at, LastLink::stays, [&](int dir, const char *path) {
		return is_plain(dir) ? ::readlink(path, buf, len)
				     : ::readlinkat(dir, path, buf, len);
	});
}

int LibraryFiles::unlinkat(At at, int flags)
{
	if ((flags & AT_REMOVEDIR) && paths_.locate(at, LastLink::is_name).is_root)
		return -EBUSY;
	return on(at, LastLink::is_name, [&](int dir, const char *path) {
		return !is_plain(dir)         ? ::unlinkat(dir, path, flags)
		       : flags & AT_REMOVEDIR ? ::rmdir(path)
					      : ::unlink(path);
	});
}

int LibraryFiles::renameat(At from, At to, unsigned int flags)
{
	Place old = paths_.locate(from, LastLink::is_name);
	Place next = paths_.locate(to, LastLink::is_name);

	if (old.error)
		return old.error;
	if (next.error) {
		const size_t last = old.path.rfind('/', old.path.find_last_not_of('/')) + 1;

		return earlier_error(old.dir,
				     old.path.empty() ? "" : old.path.substr(0, last) + ".", 0,
				     next.error);
	}
	for (Place *place : {&old, &next})
		if (place->is_root)
			place->path += '.'; /* That cannot be renamed either. */
	if (flags)
		return checked(
			renameat2(old.dir, old.path.c_str(), next.dir, next.path.c_str(), flags));
	return checked(
		is_plain(old.dir) && is_plain(next.dir)
			? ::rename(old.path.c_str(), next.path.c_str())
			: ::renameat(old.dir, old.path.c_str(), next.dir, next.path.c_str()));
}

int LibraryFiles::fchmodat(At at, mode_t mode, int flags)
{
	at = whole(at, flags);
	if (!at.path)
		return checked(fchmod(at.dir, mode));
	if (!*at.path && (flags & AT_EMPTY_PATH))
		return is_open(at.dir) ? checked(::chmod(fs::path_of(at.dir).c_str(), mode))
				       : -EBADF;
	return on(at, by_flags(flags), [&](int dir, const char *path) {
		const int stay = flags & AT_SYMLINK_NOFOLLOW;

		return is_plain(dir) && !stay ? ::chmod(path, mode)
					      : ::fchmodat(dir, path, mode, stay);
	});
}

int LibraryFiles::fchownat(At at, uid_t uid, gid_t gid, int flags)
{
	at = whole(at, flags);
	if (!at.path)
		return checked(fchown(at.dir, uid, gid));
	return on(at, by_flags(flags), [&](int dir, const char *path) {
		return !is_plain(dir)                ? ::fchownat(dir, path, uid, gid, flags)
		       : flags & AT_SYMLINK_NOFOLLOW ? lchown(path, uid, gid)
						     : ::chown(path, uid, gid);
	});
}

int LibraryFiles::utimensat(At at, const timespec times[2], int flags)
{
	at = whole(at, flags);
	if (times && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0; /* utimensat(2): the file is not even looked up */
	if (!at.path)
		return checked(futimens(at.dir, times));
	return on(at, by_flags(flags),
		  [&](int dir, const char *path) { return ::utimensat(dir, path, times, flags); });
}

} // namespace

std::unique_ptr<fs::FileSystem> make_library_files(const std::string &folder)
{
	return std::make_unique<LibraryFiles>(folder);
}

} // namespace crashgen::guest
