// SPDX-License-Identifier: MIT
#include "tree.h"

#include "broken.h"
#include "origins.h"

#include <algorithm>
#include <cerrno>
#include <dirent.h>
#include <map>

namespace crashgen::fs {
namespace {

constexpr size_t chunk = Sharing::buffer_size;

int64_t time_of(const timespec &time, const ExplicitTimes &times)
{
	if (time.tv_sec == unsettled_mtime)
		return any_time;
	if (time.tv_sec < 0 || time.tv_sec > INT32_MAX)
		return clock_time;

	const int64_t value = time.tv_sec * nanoseconds + time.tv_nsec;

	return times.count(value) ? value : clock_time;
}

int64_t stamp_of(const timespec &time, int64_t otherwise)
{
	if (time.tv_sec <= INT32_MAX || time.tv_sec >= INT64_MAX / nanoseconds - 1)
		return otherwise;
	return time.tv_sec * nanoseconds + time.tv_nsec;
}

void read_range(FileSystem &fs, int fd, const std::string &path, uint64_t end, Content &content,
		Origins *origins)
{
	uint8_t buffer[chunk];

	while (content.size() < end) {
		const uint64_t at = content.size();
		const size_t want = std::min<uint64_t>(end - at, chunk);
		const uint8_t *bytes = buffer;
		const uint64_t got = usable(origins ? origins->read(fs, fd, want, at, bytes)
						    : fs.pread(fd, buffer, want, at),
					    "pread", path);

		if (got != want)
			throw Broken("usable", show_path(path) + " can be read up to its size",
				     "a read of " + std::to_string(want) + " bytes at " +
					     std::to_string(at) + " gives " + std::to_string(got));
		content.add(bytes, got);
	}
}

struct Walk {
	FileSystem &fs;
	const ExplicitTimes &times;
	std::vector<Entry> &entries;
	Origins *origins;
	std::map<uint64_t, std::string> first_names{}; /* by inode, of files with several */

	void visit(const std::string &path, uint8_t listed_type);
	void visit_children(const std::string &path, int fd);
};

void Walk::visit(const std::string &path, uint8_t listed_type)
{
	struct stat status;

	usable(fs.lstat(path, &status), "lstat", path);
	if (listed_type != DT_UNKNOWN && listed_type != IFTODT(status.st_mode))
		throw Broken("usable", "readdir and lstat agree on the type of " + show_path(path),
			     "they do not");

	Entry &entry = entries.emplace_back();

	entry.path = path;
	entry.attributes = Attributes::of(status, times, fs.has_fixed_clock());
	entry.inode = status.st_ino;
	if (entry.attributes.links > 1 && !first_names.emplace(entry.inode, path).second) {
		entry.first_name = first_names[entry.inode];
		return;
	}
	if (S_ISLNK(status.st_mode)) {
		char target[path_max];

		entry.target.assign(target, usable(fs.readlink(path, target, sizeof(target)),
						   "readlink", path));
		return;
	}

	const mode_t mode = status.st_mode & 07777;
	const mode_t needed = S_ISDIR(status.st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
	const mode_t grant = fs.heeds_modes() ? needed & ~mode : 0;

	if (grant)
		usable(fs.chmod(path, mode | grant), "chmod", path);

	const int fd = usable(fs.open(path, O_RDONLY | O_NOFOLLOW, 0), "open", path);

	if (S_ISDIR(status.st_mode)) {
		visit_children(path, fd);
	} else {
		entry.content = read_content(fs, fd, path, 0, status.st_size, origins);
		entry.kept = fs.kept_pages(fd, status);
		usable(fs.close(fd), "close", path);
	}
	if (grant)
		usable(fs.chmod(path, mode), "chmod", path);
}

/* Closes @fd before it goes down, so that depth costs no descriptors. */
void Walk::visit_children(const std::string &path, int fd)
{
	std::vector<Name> names;

	names.reserve(8);
	usable(fs.list(fd, names), "readdir", path);
	usable(fs.close(fd), "close", path);
	std::sort(names.begin(), names.end());

	std::string child = path.size() > 1 ? path + "/" : path;
	const size_t prefix = child.size();

	for (size_t i = 0; i < names.size(); i++) {
		const Name &name = names[i];

		if (name.name.empty() || name.name.find('/') != std::string::npos ||
		    (i && name.name == names[i - 1].name))
			throw Broken("usable", show_path(path) + " lists valid names, each once",
				     "the name " + show_path(name.name) +
					     " is invalid or comes twice");
		if (name.name == "." || name.name == "..")
			continue;
		child.resize(prefix);
		visit(child += name.name, name.type);
	}
}

} // namespace

Attributes Attributes::of(const struct stat &status, const ExplicitTimes &times, bool with_stamps)
{
	const bool directory = S_ISDIR(status.st_mode);
	const int64_t mtime = time_of(status.st_mtim, times);

	return {status.st_mode,
		status.st_uid,
		status.st_gid,
		directory ? 0 : status.st_nlink,
		directory ? 0 : static_cast<uint64_t>(status.st_size),
		time_of(status.st_atim, times),
		with_stamps ? stamp_of(status.st_mtim, mtime) : mtime,
		with_stamps ? stamp_of(status.st_ctim, 0) : clock_time};
}

bool Attributes::admit(const Attributes &found) const
{
	return mode == found.mode && uid == found.uid && gid == found.gid && links == found.links &&
	       size == found.size && atime == found.atime && time_admits(mtime, found.mtime) &&
	       time_admits(ctime, found.ctime);
}

void Attributes::write(Writer &out) const
{
	for (const uint64_t value :
	     {uint64_t{mode}, uint64_t{uid}, uint64_t{gid}, links, size,
	      static_cast<uint64_t>(atime - any_time), static_cast<uint64_t>(mtime - any_time),
	      static_cast<uint64_t>(ctime - any_time)})
		out.number(value);
}

bool Entry::admits(const Entry &found) const
{
	return path == found.path && attributes.admit(found.attributes) &&
	       first_name == found.first_name && target == found.target &&
	       content == found.content && kept <= found.kept;
}

const Entry *Tree::find(const std::string &path) const
{
	/* The order of the walk: that of bytes, but that a slash comes before them all. */
	const auto before = [](const Entry &entry, const std::string &other) {
		const auto rank = [](char byte) { return byte == '/' ? 0 : byte & 0xff; };

		return std::lexicographical_compare(
			entry.path.begin(), entry.path.end(), other.begin(), other.end(),
			[&](char a, char b) { return rank(a) < rank(b); });
	};
	const auto found = std::lower_bound(entries.begin(), entries.end(), path, before);

	return found != entries.end() && found->path == path ? &*found : nullptr;
}

const Entry *Tree::find_inode(uint64_t inode) const
{
	for (const Entry &entry : entries)
		if (entry.inode == inode)
			return &entry;
	return nullptr;
}

std::string Tree::encode() const
{
	Writer out;

	out.number(entries.size());
	for (const Entry &entry : entries) {
		out.text(entry.path);
		entry.attributes.write(out);
		out.text(entry.first_name);
		out.text(entry.target);
		entry.content.write(out);
		out.number(entry.kept << 1 | entry.shows_beyond());
		if (entry.shows_beyond())
			entry.beyond.write(out);
	}
	return out.take();
}

Tree Tree::decode(std::string_view bytes)
{
	Reader in(bytes);
	Tree tree;

	tree.entries.resize(in.number());
	for (Entry &entry : tree.entries) {
		Attributes &a = entry.attributes;

		entry.path = in.text();
		a.mode = in.number();
		a.uid = in.number();
		a.gid = in.number();
		a.links = in.number();
		a.size = in.number();
		a.atime = static_cast<int64_t>(in.number()) + any_time;
		a.mtime = static_cast<int64_t>(in.number()) + any_time;
		a.ctime = static_cast<int64_t>(in.number()) + any_time;
		entry.first_name = in.text();
		entry.target = in.text();
		entry.content = Content::read(in);
		entry.kept = in.number();
		if (entry.kept & 1)
			entry.beyond = Content::read(in);
		entry.kept >>= 1;
	}
	return tree;
}

Tree read_tree(FileSystem &fs, const ExplicitTimes &times, Origins *origins)
{
	Tree tree;

	tree.entries.reserve(16);
	Walk{fs, times, tree.entries, origins}.visit("/", DT_DIR);
	return tree;
}

Content read_content(FileSystem &fs, int fd, const std::string &path, uint64_t offset,
		     uint64_t size, Origins *origins)
{
	Content content(offset);

	if (origins)
		origins->begin_reading(path, offset);
	while (size - content.size() > chunk) {
		const uint64_t at = content.size();
		const int64_t found = fs.lseek(fd, at, SEEK_DATA);
		const uint64_t data = found == -ENXIO ? size : usable(found, "SEEK_DATA", path);
		const uint64_t hole =
			data < size ? usable(fs.lseek(fd, data, SEEK_HOLE), "SEEK_HOLE", path)
				    : size;

		if (data < at || hole > size || (data != size && hole <= data))
			throw Broken("usable", "the data of " + show_path(path) + " lies inside it",
				     "from " + std::to_string(at) + ", lseek finds data at " +
					     std::to_string(data) + " and a hole at " +
					     std::to_string(hole));
		content.add_zeros(data - at);
		read_range(fs, fd, path, hole, content, origins);
	}
	read_range(fs, fd, path, size, content, origins);
	return content;
}

} // namespace crashgen::fs
