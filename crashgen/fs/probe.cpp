// SPDX-License-Identifier: MIT
#include "probe.h"

#include "broken.h"

#include <cassert>
#include <cerrno>

namespace crashgen::fs {
namespace {

/* Up to here a file is read again in full, which shows a page that was handed out twice. */
constexpr uint64_t reread_limit = 64 << 10;
constexpr uint32_t probe_pattern = pattern_count - 1;

class Probe {
public:
	Probe(Target &target, const Tree &tree, const ProbePlan &plan)
		: target_(target), fs_(target.files()), tree_(tree), plan_(plan)
	{
	}

	void run();

private:
	std::string unused_path() const;
	void write_new_file(const std::string &path);
	bool grow(int fd, const std::string &path, Growth growth, Content &expected);
	void extend(const Entry &entry, uint64_t turn);
	void expect(int fd, const std::string &path, uint64_t from, const Content &expected,
		    const char *rule, const char *when);

	Target &target_;
	FileSystem &fs_;
	const Tree &tree_;
	const ProbePlan &plan_;
};

std::string Probe::unused_path() const
{
	std::string path = "/probe";

	for (size_t i = 0; tree_.find(path); i++)
		path = "/probe" + std::to_string(i);
	return path;
}

void Probe::expect(int fd, const std::string &path, uint64_t from, const Content &expected,
		   const char *rule, const char *when)
{
	const uint64_t size = must(fs_.lseek(fd, 0, SEEK_END), "lseek", path);
	const auto broken = [&](const std::string &found) {
		return Broken(rule,
			      show_path(path) + ", " + when + ", is " +
				      std::to_string(expected.size()) +
				      " bytes, with the data written and zeros elsewhere",
			      show_path(path) + " is " + std::to_string(size) + " bytes" + found);
	};

	if (size != expected.size())
		throw broken("");

	const Content found = read_content(fs_, fd, path, from, size);

	if (const auto range = found.first_foreign(expected, expected))
		throw broken("; " + describe_bytes(found, *range, plan_.writers));
}

void Probe::write_new_file(const std::string &path)
{
	constexpr uint64_t gap = 72, length = 64;
	const int fd = must(fs_.open(path, O_RDWR | O_CREAT | O_EXCL, 0600), "create", path);
	uint8_t bytes[length];
	Content expected;

	fill_pattern(bytes, length, gap, probe_pattern);
	must(fs_.pwrite(fd, bytes, length, gap), "write", path);
	expected.add_zeros(gap);
	expected.add(bytes, length);
	expect(fd, path, 0, expected, "usable", "made after recovery");
	must(fs_.close(fd), "close", path);
}

/* False if the image is too full. */
bool Probe::grow(int fd, const std::string &path, Growth growth, Content &expected)
{
	const uint64_t at = growth.size - 1;
	uint8_t last = 0;

	assert(growth.size > expected.size());
	if (growth.way == Way::write)
		fill_pattern(&last, 1, at, probe_pattern);

	const int64_t result = growth.way == Way::write      ? fs_.pwrite(fd, &last, 1, at)
			       : growth.way == Way::allocate ? fs_.fallocate(fd, 0, at, 1)
							     : fs_.ftruncate(fd, growth.size);

	if (result == -ENOSPC && target_.space().is_short_of(1))
		return false;
	must(result, "extending", path);
	expected.add_zeros(at - expected.size());
	expected.add(&last, 1);
	return true;
}

void Probe::extend(const Entry &entry, uint64_t turn)
{
	const uint64_t old_size = entry.attributes.size;
	const uint64_t from = old_size <= reread_limit ? 0 : old_size - page_size;
	const int fd = must(fs_.open(entry.path, O_RDWR, 0), "open", entry.path);
	Content expected = from ? entry.content.from(from) : entry.content;

	/* A full image mostly still has room for a hole. */
	for (const Growth &growth : plan_.extensions.of(old_size, turn, entry.kept))
		if (!grow(fd, entry.path, growth, expected) && growth.way != Way::truncate)
			grow(fd, entry.path, {Way::truncate, growth.size}, expected);
	expect(fd, entry.path, from, expected, "contents", "extended after recovery");
	must(fs_.close(fd), "close", entry.path);
}

void Probe::run()
{
	const std::string path = unused_path();
	const bool full = target_.space().is_short_of(plan_.empty.slack);
	uint64_t turn = 0;

	/* The turn depends on the tree alone, and differs between states and between files. */
	for (const Entry &entry : tree_.entries)
		turn += entry.path.size() + entry.attributes.size;
	if (fs_.heeds_modes())
		for (const Entry &entry : tree_.entries)
			if (!S_ISLNK(entry.attributes.mode))
				must(fs_.chmod(entry.path, S_IRWXU), "chmod", entry.path);
	if (!full)
		write_new_file(path);
	for (const Entry &entry : tree_.entries)
		if (entry.is_file() && entry.first_name.empty())
			extend(entry, turn++);
	delete_all(fs_, tree_);
	if (full)
		write_new_file(path);
	must(fs_.unlink(path), "unlink", path);
	expect_no_leak(plan_.empty, target_.space());
}

} // namespace

void delete_all(FileSystem &fs, const Tree &tree)
{
	for (size_t i = tree.entries.size(); i-- > 1;) {
		const Entry &entry = tree.entries[i];

		if (S_ISDIR(entry.attributes.mode))
			must(fs.rmdir(entry.path), "rmdir", entry.path);
		else
			must(fs.unlink(entry.path), "unlink", entry.path);
	}
}

void expect_no_leak(const Space &empty, const Space &now)
{
	const auto show = [](const Space &space) {
		return std::to_string(space.free_blocks) + " blocks and " +
		       std::to_string(space.free_inodes) + " inodes are free";
	};

	if (!now.shared &&
	    (now.free_blocks != empty.free_blocks || now.free_inodes != empty.free_inodes))
		throw Broken("leak", "once everything is deleted, " + show(empty), show(now));
}

void probe(Target &target, const Tree &tree, const ProbePlan &plan)
{
	Probe(target, tree, plan).run();
}

} // namespace crashgen::fs
