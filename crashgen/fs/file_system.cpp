// SPDX-License-Identifier: MIT
#include "file_system.h"

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <dirent.h>
#include <map>
#include <unistd.h>

namespace crashgen::fs {

Identity Identity::of(User user)
{
	if (user != User::process)
		return user == User::root ? Identity{} : Identity{ordinary_id, ordinary_id, {}};

	Identity identity{geteuid(), getegid(), {}};

	identity.groups.resize(std::max(getgroups(0, nullptr), 0));
	identity.groups.resize(std::max(
		getgroups(static_cast<int>(identity.groups.size()), identity.groups.data()), 0));
	return identity;
}

int FileSystem::open(Path path, int flags, mode_t mode)
{
	return openat(At::from_root(path), flags, mode);
}

int FileSystem::stat(Path path, struct stat *out)
{
	return fstatat(At::from_root(path), out, 0);
}

int FileSystem::lstat(Path path, struct stat *out)
{
	return fstatat(At::from_root(path), out, AT_SYMLINK_NOFOLLOW);
}

int FileSystem::truncate(Path path, off_t size)
{
	return truncateat(At::from_root(path), size);
}

int FileSystem::mkdir(Path path, mode_t mode)
{
	return mkdirat(At::from_root(path), mode);
}

int FileSystem::rmdir(Path path)
{
	return unlinkat(At::from_root(path), AT_REMOVEDIR);
}

int FileSystem::link(Path old_path, Path new_path)
{
	return linkat(At::from_root(old_path), At::from_root(new_path), 0);
}

int FileSystem::symlink(Path target, Path path)
{
	return symlinkat(target, At::from_root(path));
}

int64_t FileSystem::readlink(Path path, char *buf, size_t len)
{
	return readlinkat(At::from_root(path), buf, len);
}

int FileSystem::unlink(Path path)
{
	return unlinkat(At::from_root(path), 0);
}

int FileSystem::rename(Path old_path, Path new_path)
{
	return renameat(At::from_root(old_path), At::from_root(new_path), 0);
}

int FileSystem::chmod(Path path, mode_t mode)
{
	return fchmodat(At::from_root(path), mode, 0);
}

int FileSystem::chown(Path path, uid_t uid, gid_t gid)
{
	return fchownat(At::from_root(path), uid, gid, 0);
}

int FileSystem::utimens(Path path, const timespec times[2])
{
	return utimensat(At::from_root(path), times, 0);
}

int FileSystem::list_by(int fd, std::vector<Name> &names, size_t room)
{
	alignas(dirent64) char buffer[most_listed];

	for (;;) {
		const int64_t got = getdents(fd, buffer, std::min(room, sizeof(buffer)));

		/* As in readdir(3), a directory that has been removed is simply empty. */
		if (got <= 0)
			return got == -ENOENT ? 0 : static_cast<int>(got);
		for (int64_t at = 0; at < got;) {
			const auto *entry = reinterpret_cast<const dirent64 *>(buffer + at);
			constexpr int64_t head = offsetof(dirent64, d_name);

			/* They may be the bytes of a damaged kernel. */
			if (got - at <= head || entry->d_reclen <= head ||
			    entry->d_reclen > got - at || entry->d_reclen % alignof(dirent64) ||
			    !std::memchr(entry->d_name, 0, entry->d_reclen - head))
				return -EIO;
			names.push_back({entry->d_name, entry->d_type});
			at += entry->d_reclen;
		}
	}
}

/* All its pages, less those in which lseek finds data. */
uint64_t FileSystem::kept_pages(int fd, const struct stat &status)
{
	uint64_t pages = status.st_blocks / (page_size / 512);

	for (int64_t hole = 0; pages && hole < status.st_size;) {
		const int64_t data = lseek(fd, hole, SEEK_DATA);

		if (data < hole)
			break;
		hole = lseek(fd, data, SEEK_HOLE);
		if (hole <= data)
			break;
		pages -= std::min(pages, pages_for(hole) - data / page_size);
	}
	return pages;
}

std::string result_name(int64_t result)
{
#define NAMED(error)                                                                               \
	{                                                                                          \
		-(error), #error                                                                   \
	}
	static const std::map<int64_t, const char *> names = {
		NAMED(EACCES),       NAMED(EBADF),     NAMED(EBUSY),   NAMED(EEXIST),
		NAMED(EFAULT),       NAMED(EFBIG),     NAMED(EINVAL),  NAMED(EIO),
		NAMED(EISDIR),       NAMED(ELOOP),     NAMED(EMFILE),  NAMED(EMLINK),
		NAMED(ENAMETOOLONG), NAMED(ENOENT),    NAMED(ENOMEM),  NAMED(ENOSPC),
		NAMED(ENOTDIR),      NAMED(ENOTEMPTY), NAMED(ENXIO),   NAMED(EOPNOTSUPP),
		NAMED(EOVERFLOW),    NAMED(EPERM),     NAMED(EUCLEAN), NAMED(EXDEV),
	};
#undef NAMED
	const auto named = names.find(result);

	if (named != names.end())
		return named->second;
	if (result < 0 && result > -4096)
		return std::strerror(static_cast<int>(-result));
	return std::to_string(result);
}

namespace {

bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

std::string without_middle(const std::string &text, size_t keep)
{
	if (text.size() <= 2 * keep + 8)
		return text;

	size_t head = keep, tail = text.size() - keep;

	while (head && continues_character(text[head]))
		head--;
	while (tail < text.size() && continues_character(text[tail]))
		tail++;
	return text.substr(0, head) + "..." + text.substr(tail);
}

} // namespace

std::string show_path(const std::string &path)
{
	std::string brief, shown;

	for (size_t at = 0; at < path.size();) {
		const size_t end = std::min(path.find('/', at + 1), path.size());

		brief += without_middle(path.substr(at, end - at), 16);
		at = end;
	}
	for (const char byte : without_middle(brief, 80)) {
		char escape[8];

		std::snprintf(escape, sizeof(escape), "\\x%02x", byte & 0xff);
		shown += (byte & 0xff) < ' ' || byte == 0x7f ? escape : std::string(1, byte);
	}
	return shown.empty() || shown.find(' ') != std::string::npos ? "'" + shown + "'" : shown;
}

} // namespace crashgen::fs
