// SPDX-License-Identifier: MIT
#include "library_paths.h"

#include "fs/directory_paths.h"

#include <cerrno>
#include <unistd.h>

namespace crashgen::guest {
namespace {

constexpr size_t no_place = std::string::npos;

/* Empty if it is no link. */
std::string link_at(const std::string &path)
{
	char target[2 * fs::path_max];
	const ssize_t length = readlink(path.c_str(), target, sizeof(target));

	return length < 0 ? "" : std::string(target, length);
}

} // namespace

/* @here is a directory, from the root and with no link in it. The path is empty if it stays. */
Place LibraryPaths::walk(std::string here, std::string rest, LastLink last) const
{
	constexpr int most_links = 40;
	bool leaves = false;

	for (int links = 0; rest.find_first_not_of('/') != no_place;) {
		rest.erase(0, rest.find_first_not_of('/'));

		const std::string name = rest.substr(0, rest.find('/'));
		const std::string after = rest.substr(name.size());
		const std::string path = folder_ + here + "/" += name;
		const bool is_last = after.find_first_not_of('/') == no_place;
		struct stat status{};

		if (name == ".." && here.empty()) {
			leaves = true;
			rest = "." + after;
			continue;
		}
		if (is_last &&
		    (last == LastLink::is_name || (last == LastLink::stays && after.empty())))
			break;
		if (lstat(path.c_str(), &status))
			break;
		if (S_ISLNK(status.st_mode)) {
			if (++links > most_links)
				return {AT_FDCWD, "", -ELOOP};
			rest = link_at(path) + after;
			if (rest[0] == '/') {
				leaves = true;
				here.clear();
			}
			continue;
		}
		if (is_last || !S_ISDIR(status.st_mode))
			break;
		if (name == "..")
			here.erase(here.rfind('/'));
		else if (name != ".")
			here += "/" + name;
		rest = after;
	}
	return {AT_FDCWD, leaves ? folder_ + here + "/" + rest : ""};
}

Place LibraryPaths::locate(fs::At at, LastLink last) const
{
	const bool at_root = at.dir == fs::At::root;

	if (!at.path)
		return {AT_FDCWD, at_root ? folder_ : fs::path_of(at.dir)};

	const std::string path = at.path;
	const bool from_root = at_root || path[0] == '/';
	std::string here;

	if (path.empty() || path.size() >= fs::path_max)
		return {from_root ? AT_FDCWD : at.dir, path};
	if (from_root || !path_from_root(at.dir, here))
		if (Place other = walk(here == "/" ? "" : here, path, last);
		    other.error || !other.path.empty())
			return other;
	if (!from_root)
		return {at.dir, path};
	return {AT_FDCWD, folder_ + (path[0] == '/' ? "" : "/") + path, 0,
		path.find_first_not_of('/') == no_place};
}

int LibraryPaths::path_from_root(int fd, std::string &path) const
{
	struct stat own{}, named{};

	if (fstat(fd, &own))
		return -errno;

	const std::string full = link_at(fs::path_of(fd));

	if (full.empty())
		return -errno;
	if (full.compare(0, folder_.size(), folder_) || lstat(full.c_str(), &named) ||
	    named.st_ino != own.st_ino)
		return -ENOENT;
	path = full == folder_ ? "/" : full.substr(folder_.size());
	return 0;
}

} // namespace crashgen::guest
