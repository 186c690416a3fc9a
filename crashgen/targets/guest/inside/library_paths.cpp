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

/* As in the oracle, a directory that has been removed has no "..". */
bool climbs_from_nowhere(int dir, std::string path, LastLink last)
{
	struct stat status{};

	while (!path.rfind("./", 0) || !path.rfind('/', 0))
		path.erase(0, 1);

	const bool is_last = path.find_first_not_of('/', 2) == no_place;

	return path.substr(0, path.find('/')) == ".." && !(is_last && last == LastLink::is_name) &&
	       !fstat(dir, &status) && S_ISDIR(status.st_mode) && !status.st_nlink;
}

} // namespace

Place LibraryPaths::in_folder(const std::string &path) const
{
	const size_t start = path.find_first_not_of('/');

	if (start == no_place)
		return {AT_FDCWD, folder_ + "/", 0, true};
	if (folder_.size() + 1 + path.size() - start < fs::path_max)
		return {AT_FDCWD, folder_ + "/" + path.substr(start)};
	if (!root_)
		root_ = Descriptor(open(folder_.c_str(), O_PATH | O_DIRECTORY));
	return {root_.get(), path.substr(start)};
}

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

		/* No call acts on the name "..", so that one may stay. */
		if (name == ".." && here.empty() && !(is_last && last == LastLink::is_name)) {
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
	if (!leaves)
		return {};
	return in_folder(here + "/" + rest);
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
	if (!from_root && climbs_from_nowhere(at.dir, path, last))
		return {AT_FDCWD, "", faccessat(at.dir, ".", X_OK, AT_EACCESS) ? -errno : -ENOENT};
	if (from_root || !path_from_root(at.dir, here))
		if (Place other = walk(here == "/" ? "" : here, path, last);
		    other.error || !other.path.empty())
			return other;
	return from_root ? in_folder(path) : Place{at.dir, path};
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
