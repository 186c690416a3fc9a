// SPDX-License-Identifier: MIT
#include "probe.h"

#include <cerrno>
#include <utility>

namespace crashgen::fs {
namespace {

/* Up to here a file is read again in full, which shows a page that was handed out twice. */
constexpr uint64_t reread_limit = 64 << 10;
constexpr uint32_t probe_pattern = pattern_count - 1;

std::string unused_path(const Tree &tree)
{
	std::string path = "/probe";

	for (size_t i = 0; tree.find(path); i++)
		path = "/probe" + std::to_string(i);
	return path;
}

/* Gives @entry the bytes of @found past its old end, less the probe's own, which must be there. */
bool note_beyond(Entry &entry, const Content &found, const Content &expected)
{
	const Range added{entry.attributes.size, found.size()};
	const std::vector<uint8_t> own = expected.bytes(added);
	std::vector<uint8_t> bytes = found.bytes(added);

	for (size_t i = 0; i < own.size(); i++)
		if (own[i] && std::exchange(bytes[i], 0) != own[i])
			return false;
	entry.beyond = Content(added.begin);
	entry.beyond.add(bytes.data(), bytes.size());
	return true;
}

} // namespace

void Probe::expect(int fd, const std::string &path, uint64_t from, const Content &expected,
		   const char *rule, const char *when, Entry *extended)
{
	const uint64_t size = usable(fs.lseek(fd, 0, SEEK_END), "lseek", path);
	const auto broken = [&](const std::string &found) {
		return Broken(rule,
			      show_path(path) + ", " + when + ", is " +
				      std::to_string(expected.size()) +
				      " bytes, with the data written and zeros elsewhere",
			      show_path(path) + " is " + std::to_string(size) + " bytes" + found);
	};

	if (size != expected.size())
		throw broken("");

	const Content found = read_content(fs, fd, path, from, size, origins);
	const auto range = found.first_foreign(expected, expected);

	if (range && !(extended && range->begin >= extended->attributes.size &&
		       note_beyond(*extended, found, expected)))
		throw broken("; " + describe_bytes(found, *range, writers));
}

void Probe::write_new_file(const std::string &path)
{
	constexpr uint64_t gap = 72, length = 64;
	const int fd = usable(fs.open(path, O_RDWR | O_CREAT | O_EXCL, 0600), "create", path);
	uint8_t bytes[length];
	Content expected;

	fill_pattern(bytes, length, gap, probe_pattern);
	usable(fs.pwrite(fd, bytes, length, gap), "write", path);
	expected.add_zeros(gap);
	expected.add(bytes, length);
	expect(fd, path, 0, expected, "usable", "made after recovery");
	usable(fs.close(fd), "close", path);
}

/* False if the image is too full. */
bool Probe::grow(int fd, const std::string &path, Growth growth, Content &expected)
{
	const uint64_t at = growth.size - 1;
	uint8_t last = 0;

	invariant(growth.size > expected.size());
	if (growth.way == Way::allocate && !target.can_allocate())
		growth.way = Way::truncate;
	if (growth.way == Way::truncate && !target.can_truncate())
		growth.way = Way::write;
	if (growth.way == Way::write)
		fill_pattern(&last, 1, at, probe_pattern);

	const int64_t result = growth.way == Way::write      ? fs.pwrite(fd, &last, 1, at)
			       : growth.way == Way::allocate ? fs.fallocate(fd, 0, at, 1)
							     : fs.ftruncate(fd, growth.size);

	if (result == -ENOSPC && target.space().is_short_of(1))
		return false;
	usable(result, "extending", path);
	expected.add_zeros(at - expected.size());
	expected.add(&last, 1);
	return true;
}

void Probe::extend(Entry &entry, uint64_t turn)
{
	const uint64_t old_size = entry.attributes.size;
	const uint64_t from = old_size <= reread_limit ? 0 : old_size - page_size;
	const int fd = usable(fs.open(entry.path, O_RDWR, 0), "open", entry.path);
	Content expected = from ? entry.content.from(from) : entry.content;

	/* A full image mostly still has room for a hole. */
	for (const Growth &growth : extensions.of(old_size, turn, entry.kept))
		if (!grow(fd, entry.path, growth, expected) && growth.way != Way::truncate)
			grow(fd, entry.path, {Way::truncate, growth.size}, expected);
	expect(fd, entry.path, from, expected, "contents", "extended after recovery",
	       guarantee == Guarantee::fsync ? &entry : nullptr);
	usable(fs.close(fd), "close", entry.path);
}

void Probe::run(Tree &tree)
{
	const std::string path = unused_path(tree);
	const bool full = target.space().is_short_of(empty.slack);
	uint64_t turn = 0;

	/* The turn depends on the tree alone, and differs between states and between files. */
	for (const Entry &entry : tree.entries)
		turn += entry.path.size() + entry.attributes.size;
	if (fs.heeds_modes())
		for (const Entry &entry : tree.entries)
			if (!S_ISLNK(entry.attributes.mode))
				usable(fs.chmod(entry.path, S_IRWXU), "chmod", entry.path);
	if (!full)
		write_new_file(path);
	for (Entry &entry : tree.entries)
		if (entry.is_file() && entry.first_name.empty())
			extend(entry, turn++);
	target.before_deleting();
	delete_all(fs, tree);
	if (full)
		write_new_file(path);
	usable(fs.unlink(path), "unlink", path);
	target.after_deleting(waits_for_sync(guarantee) ? std::nullopt : std::optional(empty));
}

void Target::after_deleting(const std::optional<Space> &empty)
{
	if (empty)
		expect_no_leak(*empty, space());
}

void delete_all(FileSystem &fs, const Tree &tree)
{
	for (size_t i = tree.entries.size(); i-- > 1;) {
		const Entry &entry = tree.entries[i];

		if (S_ISDIR(entry.attributes.mode))
			usable(fs.rmdir(entry.path), "rmdir", entry.path);
		else
			usable(fs.unlink(entry.path), "unlink", entry.path);
	}
}

Broken leak_between(const Space &empty, const Space &now)
{
	const auto show = [](const Space &space) {
		return std::to_string(space.free_blocks) + " blocks and " +
		       std::to_string(space.free_inodes) + " inodes are free";
	};

	return {"leak", "once everything is deleted, " + show(empty), show(now)};
}

void expect_no_leak(const Space &empty, const Space &now)
{
	if (!now.shared &&
	    (now.free_blocks != empty.free_blocks || now.free_inodes != empty.free_inodes))
		throw leak_between(empty, now);
}

} // namespace crashgen::fs
