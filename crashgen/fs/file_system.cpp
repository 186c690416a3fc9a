// SPDX-License-Identifier: MIT
#include "file_system.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>
#include <unistd.h>

namespace crashgen::fs {

Identity Identity::of_process()
{
	Identity identity{geteuid(), getegid(), {}};

	identity.groups.resize(std::max(getgroups(0, nullptr), 0));
	identity.groups.resize(std::max(
		getgroups(static_cast<int>(identity.groups.size()), identity.groups.data()), 0));
	return identity;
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
