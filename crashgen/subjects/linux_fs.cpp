// SPDX-License-Identifier: MIT
#include "linux_fs.h"

#include "host.h"

#include <cerrno>
#include <dirent.h>
#include <fstream>
#include <sys/mman.h>
#include <sys/syscall.h>

namespace crashgen::subjects {
namespace {

using host::checked;
using host::fail;
using host::whole;

/* openat2(2), for headers older than Linux 5.6. */
constexpr long sys_openat2 = 437;
constexpr uint64_t resolve_no_xdev = 0x01, resolve_no_magiclinks = 0x02, resolve_in_root = 0x10;

struct OpenHow {
	uint64_t flags, mode, resolve;
};

void unsettle(int fd)
{
	const timespec times[2] = {{0, UTIME_OMIT}, {unsettled_mtime, 0}};

	utimensat(AT_FDCWD, host::name_of(fd).c_str(), times, 0);
}

/* -1 if @fd is not open. */
off_t size_of(int fd)
{
	struct stat status{};

	return ::fstat(fd, &status) ? -1 : status.st_size;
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

LinuxFs::LinuxFs(const Scratch &scratch)
	: directory_(scratch.path() + "/root"), privileged_(geteuid() == 0)
{
	if (::mkdir(directory_.c_str(), 0755))
		fail(errno, "cannot make " + directory_);
	root_ = Descriptor(::open(directory_.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
	if (const Descriptor root = find("/"); !root)
		fail(-root.get(), "the oracle needs openat2, from Linux 5.6 on");
}

LinuxFs::~LinuxFs()
{
	for (const int fd : open_)
		::close(fd);
	remove_tree(directory_);
}

int LinuxFs::resolve(Path path, int flags, mode_t mode) const
{
	OpenHow how{static_cast<uint64_t>(flags | O_CLOEXEC), creates(flags) ? mode & 07777 : 0,
		    resolve_in_root | resolve_no_magiclinks | resolve_no_xdev};
	long fd = 0;

	/* A rename anywhere on the machine makes the kernel doubt "..", and ask for a retry. */
	do
		fd = syscall(sys_openat2, root_.get(), path.c_str(), &how, sizeof(how));
	while (fd < 0 && (errno == EAGAIN || errno == EINTR));
	return checked(static_cast<int>(fd));
}

Descriptor LinuxFs::find(Path path, int flags) const
{
	return Descriptor(resolve(path, O_PATH | flags));
}

LinuxFs::Parent LinuxFs::parent_of(Path path) const
{
	const size_t end = path.find_last_not_of('/');

	if (end == std::string::npos || path.size() >= path_max)
		return {find(path), ""};

	const size_t start = path.rfind('/', end) + 1;

	/* The dot asks for search permission, at the point where the whole path would. */
	return {find(path.substr(0, start) + "."), path.substr(start)};
}

int LinuxFs::open(Path path, int flags, mode_t mode)
{
	const bool is_new =
		ranges_.knows_any_file() && creates(flags) && (!(flags & O_CREAT) || !find(path));
	const int fd = resolve(path, flags, mode);

	if (fd < 0)
		return fd;
	open_.insert(fd);
	if (is_new)
		ranges_.note_created(fd);
	else if (flags & O_TRUNC)
		ranges_.note_shrunk(fd);
	/* ctFS does not record reads. Only the owner may ask for this, so it is no flag of open. */
	fcntl(fd, F_SETFL, flags | O_NOATIME);
	return fd;
}

int LinuxFs::close(int fd)
{
	return open_.erase(fd) ? checked(::close(fd)) : -EBADF;
}

int64_t LinuxFs::read(int fd, void *buf, size_t len)
{
	return checked(::read(fd, buf, len));
}

int64_t LinuxFs::pread(int fd, void *buf, size_t len, off_t offset)
{
	return checked(::pread(fd, buf, len, offset));
}

int64_t LinuxFs::write(int fd, const void *buf, size_t len)
{
	return whole(checked(::write(fd, buf, len)), len);
}

int64_t LinuxFs::pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return whole(checked(::pwrite(fd, buf, len, offset)), len);
}

int64_t LinuxFs::lseek(int fd, off_t offset, int whence)
{
	struct stat status{};

	/* Where a directory ends is each file system's own business. tmpfs, like ctFS, won't say.
	 */
	if (whence == SEEK_END && !::fstat(fd, &status) && S_ISDIR(status.st_mode))
		return -EINVAL;
	return checked(::lseek(fd, offset, whence));
}

int LinuxFs::fstat(int fd, struct stat *out)
{
	return checked(::fstat(fd, out));
}

int LinuxFs::resize(int fd, off_t size, bool by_name)
{
	const off_t old_size = size_of(fd);
	const int result = checked(by_name ? ::truncate(host::name_of(fd).c_str(), size)
					   : ::ftruncate(fd, size));

	if (!result && size == old_size)
		unsettle(fd);
	if (!result && size <= old_size)
		ranges_.note_shrunk(fd);
	return result;
}

int LinuxFs::ftruncate(int fd, off_t size)
{
	return resize(fd, size, false);
}

int LinuxFs::fallocate(int fd, int mode, off_t offset, off_t len)
{
	const bool changes_no_byte = !(mode & ~FALLOC_FL_KEEP_SIZE) || offset >= size_of(fd);
	const int result = mode ? ranges_.fallocate(fd, mode, offset, len)
				: checked(::fallocate(fd, 0, offset, len));

	if (!result && changes_no_byte)
		unsettle(fd);
	return result;
}

int LinuxFs::flink(int fd, Path new_path)
{
	return open_.count(fd) ? link_to(fd, new_path) : -EBADF;
}

int LinuxFs::fsync(int fd)
{
	/* Nothing here has to last, and a real one would wait for a disk. */
	return open_.count(fd) ? 0 : -EBADF;
}

/* No later call can tell whether the mapping is still there. */
int LinuxFs::mmap(int fd, size_t len)
{
	void *memory = ::mmap(nullptr, len, PROT_READ, MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED)
		return checked(-1);
	ranges_.note_mapped(fd);
	return checked(munmap(memory, len));
}

int LinuxFs::list(int fd, std::vector<Name> &names)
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

int LinuxFs::stat(Path path, struct stat *out)
{
	const Descriptor file = find(path);

	return file ? fstat(file.get(), out) : file.get();
}

int LinuxFs::lstat(Path path, struct stat *out)
{
	const Descriptor file = find(path, O_NOFOLLOW);

	return file ? fstat(file.get(), out) : file.get();
}

int LinuxFs::truncate(Path path, off_t size)
{
	if (size < 0)
		return -EINVAL;

	const Descriptor file = find(path);

	return file ? resize(file.get(), size, true) : file.get();
}

int LinuxFs::mkdir(Path path, mode_t mode)
{
	const auto [directory, last] = parent_of(path);

	if (!directory)
		return directory.get();
	return last.empty() ? -EEXIST : checked(mkdirat(directory.get(), last.c_str(), mode));
}

int LinuxFs::rmdir(Path path)
{
	const auto [directory, last] = parent_of(path);

	if (!directory)
		return directory.get();
	return last.empty() ? -EBUSY
			    : checked(unlinkat(directory.get(), last.c_str(), AT_REMOVEDIR));
}

int LinuxFs::link(Path old_path, Path new_path)
{
	const Descriptor file = find(old_path, O_NOFOLLOW);

	return file ? link_to(file.get(), new_path) : file.get();
}

/* By way of /proc, as AT_EMPTY_PATH needs a privilege before Linux 6.10. */
int LinuxFs::link_to(int fd, Path new_path)
{
	const auto [directory, last] = parent_of(new_path);

	if (!directory)
		return directory.get();
	if (last.empty())
		return -EEXIST;
	return checked(linkat(AT_FDCWD, host::name_of(fd).c_str(), directory.get(), last.c_str(),
			      AT_SYMLINK_FOLLOW));
}

int LinuxFs::symlink(Path target, Path path)
{
	if (target.empty() || target.size() >= path_max)
		return target.empty() ? -ENOENT : -ENAMETOOLONG;

	const auto [directory, last] = parent_of(path);

	if (!directory)
		return directory.get();
	if (last.empty())
		return -EEXIST;
	return checked(symlinkat(target.c_str(), directory.get(), last.c_str()));
}

int64_t LinuxFs::readlink(Path path, char *buf, size_t len)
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

int LinuxFs::unlink(Path path)
{
	const auto [directory, last] = parent_of(path);

	if (!directory)
		return directory.get();
	return last.empty() ? -EISDIR : checked(unlinkat(directory.get(), last.c_str(), 0));
}

int LinuxFs::rename(Path old_path, Path new_path)
{
	const Parent from = parent_of(old_path), to = parent_of(new_path);

	if (!from.directory || !to.directory)
		return from.directory ? to.directory.get() : from.directory.get();
	if (from.last.empty() || to.last.empty())
		return -EBUSY;

	const int result = checked(renameat(from.directory.get(), from.last.c_str(),
					    to.directory.get(), to.last.c_str()));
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

int LinuxFs::exchange(Path one, Path other)
{
	const Parent from = parent_of(one), to = parent_of(other);

	if (!from.directory || !to.directory)
		return from.directory ? to.directory.get() : from.directory.get();
	if (from.last.empty() || to.last.empty())
		return -EBUSY;
	return checked(renameat2(from.directory.get(), from.last.c_str(), to.directory.get(),
				 to.last.c_str(), RENAME_EXCHANGE));
}

int LinuxFs::chmod(Path path, mode_t mode)
{
	const Descriptor file = find(path);

	return file ? checked(::chmod(host::name_of(file.get()).c_str(), mode)) : file.get();
}

int LinuxFs::chown(Path path, uid_t uid, gid_t gid)
{
	const Descriptor file = find(path);

	return file ? checked(fchownat(file.get(), "", uid, gid, AT_EMPTY_PATH)) : file.get();
}

int LinuxFs::utimens(Path path, const timespec times[2])
{
	if (times && times[0].tv_nsec == UTIME_OMIT && times[1].tv_nsec == UTIME_OMIT)
		return 0; /* utimensat(2): the path is not even looked up */

	const Descriptor file = find(path);

	if (!file)
		return file.get();
	return checked(utimensat(AT_FDCWD, host::name_of(file.get()).c_str(), times, 0));
}

uint64_t LinuxFs::kept_pages(int, const struct stat &status)
{
	return ranges_.kept_pages(status);
}

mode_t LinuxFs::access_needed(const struct stat &status) const
{
	if (privileged_ || S_ISLNK(status.st_mode))
		return 0;
	return (S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR) & ~status.st_mode;
}

} // namespace crashgen::subjects
