// SPDX-License-Identifier: MIT
#include "directory_paths.h"

#include "file_system.h"
#include "support/posix.h"

#include <sys/syscall.h>

namespace crashgen::fs {
namespace {

/* openat2(2), for headers older than Linux 5.6. */
constexpr long sys_openat2 = 437;
constexpr uint64_t resolve_no_xdev = 0x01, resolve_no_magiclinks = 0x02;
constexpr uint64_t resolve_beneath = 0x08, resolve_in_root = 0x10;
constexpr int most_links = 40;

struct OpenHow {
	uint64_t flags, mode, resolve;
};

int open_bounded(int dir, const std::string &path, int flags, mode_t mode, uint64_t bound)
{
	OpenHow how{static_cast<uint64_t>(flags | O_CLOEXEC), creates(flags) ? mode & 07777 : 0,
		    bound | resolve_no_magiclinks | resolve_no_xdev};
	long fd = 0;

	/* A rename anywhere on the machine makes the kernel doubt "..", and ask for a retry. */
	do
		fd = syscall(sys_openat2, dir, path.c_str(), &how, sizeof(how));
	while (fd < 0 && (errno == EAGAIN || errno == EINTR));
	return fd < 0 ? -errno : static_cast<int>(fd);
}

/* Its calls return a descriptor, or minus an errno. */
struct Resolver {
	int root;
	int links = 0;

	int open(int dir, const std::string &path, int flags, mode_t mode);
	int open_by_first_name(int dir, const std::string &path, int flags, mode_t mode);
};

int Resolver::open(int dir, const std::string &path, int flags, mode_t mode)
{
	if (dir == root || path[0] == '/')
		return open_bounded(root, path, flags, mode, resolve_in_root);

	const int fd = open_bounded(dir, path, flags, mode, resolve_beneath);

	return fd == -EXDEV ? open_by_first_name(dir, path, flags, mode) : fd;
}

/* The kernel has got past the first name, so that exists, and is to be followed if it is a link. */
int Resolver::open_by_first_name(int dir, const std::string &path, int flags, mode_t mode)
{
	const std::string name = path.substr(0, path.find('/')), target = target_of(dir, name);
	const size_t rest = path.find_first_not_of('/', name.size());
	const bool is_last = rest == std::string::npos;
	struct stat here{}, top{};

	if (fstat(dir, &here) || fstat(root, &top))
		return -errno;
	if (here.st_ino == top.st_ino)
		return open(root, path, flags, mode);
	/* POSIX has rmdir remove "..". Linux remembers it for as long as the directory is open. */
	if (name == ".." && !here.st_nlink)
		return -ENOENT;
	if (!target.empty() && ++links > most_links)
		return -ELOOP;
	if (!target.empty() && is_last)
		return open(dir, target + (name == path ? "" : "/"), flags, mode);

	constexpr int as_step = O_PATH | O_DIRECTORY;
	const Descriptor next(target.empty() ? open_bounded(dir, name, as_step | O_NOFOLLOW, 0, 0)
					     : open(dir, target, as_step, 0));

	return next ? open(next.get(), is_last ? "." : path.substr(rest), flags, mode) : next.get();
}

} // namespace

int open_inside(int root, int dir, const std::string &path, int flags, mode_t mode)
{
	const int fd = Resolver{root}.open(dir, path, flags, mode);

	if (fd >= 0)
		return fd;
	errno = -fd;
	return -1;
}

std::string target_of(int dir, const std::string &name)
{
	char target[2 * path_max];
	const ssize_t length = readlinkat(dir, name.c_str(), target, sizeof(target));

	return length < 0 ? "" : std::string(target, length);
}

} // namespace crashgen::fs
