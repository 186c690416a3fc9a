// SPDX-License-Identifier: MIT
#include "directory.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/syscall.h>

namespace crashgen::fs {

Directory::Directory(const std::string &path)
	: root_(must(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC), "cannot open " + path))
{
	::close(must(open_path({At::root, "/"}, O_PATH, 0),
		     "the oracle needs openat2, from Linux 5.6 on"));
}

Directory::~Directory()
{
	unmap_all();
	for (const int fd : open_)
		::close(fd);
}

int Directory::adopt(int fd)
{
	if (fd >= 0)
		open_.insert(fd);
	return checked(fd);
}

/* The limit is the whole process's, so it holds for the one system call. */
template <typename Call>
int64_t Directory::limited(Call call) const
{
	if (size_limit_ == no_limit)
		return checked(call());

	rlimit usual{};
	struct sigaction ignore{}, handler{};

	must(getrlimit(RLIMIT_FSIZE, &usual), "getrlimit");

	const rlimit lower{std::min<rlim_t>(size_limit_, usual.rlim_cur), usual.rlim_max};

	ignore.sa_handler = SIG_IGN;
	sigaction(SIGXFSZ, &ignore, &handler);
	must(setrlimit(RLIMIT_FSIZE, &lower), "setrlimit");

	const int64_t result = call();
	const int error = errno;

	setrlimit(RLIMIT_FSIZE, &usual);
	sigaction(SIGXFSZ, &handler, nullptr);
	errno = error;
	return checked(result);
}

int64_t Directory::write(int fd, const void *buf, size_t len)
{
	return limited([&] { return ::write(fd, buf, len); });
}

int64_t Directory::pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return limited([&] { return ::pwrite(fd, buf, len, offset); });
}

int64_t Directory::pwritev(int fd, const iovec *iov, int count, off_t offset, int flags)
{
	return limited([&] { return pwritev2(fd, iov, count, offset, flags); });
}

int Directory::ftruncate(int fd, off_t size)
{
	return limited([&] { return ::ftruncate(fd, size); });
}

int Directory::truncateat(At at, off_t size)
{
	if (size < 0)
		return -EINVAL;

	const Descriptor file = find(at);

	return file ? limited([&] { return ::truncate(path_of(file.get()).c_str(), size); })
		    : file.get();
}

int Directory::fallocate(int fd, int mode, off_t offset, off_t len)
{
	return limited([&] { return ::fallocate(fd, mode, offset, len); });
}

int Directory::flock(int fd, int operation)
{
	return checked(::flock(fd, operation));
}

int Directory::setlk(int fd, struct flock range)
{
	return checked(fcntl(fd, F_SETLK, &range));
}

int Directory::setfl(int fd, int flags)
{
	return checked(fcntl(fd, F_SETFL, flags | (fcntl(fd, F_GETFL) & O_NOATIME)));
}

int64_t Directory::lseek(int fd, off_t offset, int whence)
{
	struct stat status{};

	/* Where a directory ends is each file system's own business. tmpfs will not say. */
	if (whence == SEEK_END && !::fstat(fd, &status) && S_ISDIR(status.st_mode) && is_usable(fd))
		return -EINVAL;
	return checked(::lseek(fd, offset, whence));
}

int Directory::map(int fd, off_t offset, size_t len, int access)
{
	const size_t lead = offset % page_size, whole = len ? lead + len : 0;
	void *memory =
		/* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): Linux judges a 0 */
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

	return copy_to_mapping(fd, mappings_.back().memory + offset % page_size, buf, offset,
			       inside, status.st_mode);
}

int64_t Directory::copy_to_mapping(int fd, uint8_t *to, const void *buf, off_t offset, off_t len,
				   mode_t mode)
{
	/* A store that finds the disk full would raise SIGBUS. */
	if (len && checked(::fallocate(fd, FALLOC_FL_KEEP_SIZE, offset, len)) == -ENOSPC)
		return -ENOSPC;
	/* Unlike a store, that may have cost the file its set-id bits. */
	if (mode & (S_ISUID | S_ISGID))
		fchmod(fd, mode & 07777);
	std::memcpy(to, buf, len);
	return len;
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
	const Descriptor root(checked(open_path({At::root, "/"}, O_RDONLY, 0)));

	return root ? checked(syncfs(root.get())) : root.get();
}

int64_t Directory::getdents(int fd, void *buf, size_t len)
{
	return checked(syscall(SYS_getdents64, fd, buf, len));
}

int Directory::file_path(int fd, std::string &path)
{
	const std::string gone = " (deleted)";
	struct stat own{}, named{};

	if (::fstat(fd, &own))
		return checked(-1);

	const std::string top = target_of(AT_FDCWD, path_of(root_.get()));
	const std::string full = target_of(AT_FDCWD, path_of(fd));

	if (full.size() < top.size())
		return -ENAMETOOLONG;
	if (full.size() > gone.size() && full.substr(full.size() - gone.size()) == gone &&
	    (::lstat(full.c_str(), &named) || named.st_ino != own.st_ino))
		return -ENOENT;
	path = full == top ? "/" : full.substr(top.size());
	return 0;
}

int Directory::directory_path(int fd, std::string &path)
{
	struct stat status{};

	return !::fstat(fd, &status) && !S_ISDIR(status.st_mode) ? -ENOTDIR : file_path(fd, path);
}

} // namespace crashgen::fs
