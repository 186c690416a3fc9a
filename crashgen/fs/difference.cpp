// SPDX-License-Identifier: MIT
#include "difference.h"

#include <algorithm>
#include <cstdio>

namespace crashgen::fs {
namespace {

constexpr size_t most_paths = 3, most_choices = 4;

using Words = std::vector<std::string>;

std::string join(const Words &words, const std::string &between)
{
	std::string text;

	for (const std::string &word : words)
		text += (text.empty() ? "" : between) + word;
	return text;
}

void add_once(Words &words, const std::string &word)
{
	if (std::find(words.begin(), words.end(), word) == words.end())
		words.push_back(word);
}

std::string formatted(const char *format, uint64_t value)
{
	char text[32];

	std::snprintf(text, sizeof(text), format, static_cast<unsigned long long>(value));
	return text;
}

std::string count_of(uint64_t count, const std::string &noun)
{
	return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string show_time(int64_t time)
{
	if (time < 0)
		return time == any_time ? "at any time" : "from the clock";

	std::string fraction = formatted(".%09llu", time % nanoseconds);

	fraction.erase(fraction.find_last_not_of(".0") + 1);
	return std::to_string(time / nanoseconds) + fraction;
}

/* One phrase for each attribute that a message names only if it differs. */
Words traits_of(const Attributes &a)
{
	return {formatted("mode %03llo", a.mode & 07777),
		"owner " + std::to_string(a.uid) + ":" + std::to_string(a.gid),
		count_of(a.links, "link"),
		"atime " + show_time(a.atime),
		"mtime " + show_time(a.mtime),
		"ctime " + show_time(a.ctime)};
}

/* @found, with each time that @expected admits put as that has it. */
Attributes as_admitted(Attributes found, const Attributes &expected)
{
	if (time_admits(expected.mtime, found.mtime))
		found.mtime = expected.mtime;
	if (time_admits(expected.ctime, found.ctime))
		found.ctime = expected.ctime;
	return found;
}

Words differing_paths(const Tree &expected, const Tree &found)
{
	Words paths;

	for (const Entry &entry : expected.entries)
		if (const Entry *other = found.find(entry.path); !other || !entry.admits(*other))
			paths.push_back(entry.path);
	for (const Entry &entry : found.entries)
		if (!expected.find(entry.path))
			paths.push_back(entry.path);
	return paths;
}

class Difference {
public:
	Difference(const std::vector<Expectation> &legal, const Tree &found,
		   const Writers &writers);

	Violation violation(const std::string &rule) const;

private:
	size_t distance(const Tree &expected) const;
	std::string describe(const Tree &tree, const std::string &path) const;
	std::string describe(const Tree &tree) const;
	std::string expected() const;
	const Tear *tear_of(const std::string &path) const;
	bool was_never_in_file(const Entry &have, uint64_t offset) const;

	const std::vector<Expectation> &legal_;
	const Tree &found_;
	const Writers &writers_;
	const Tree *nearest_;
	Words paths_;
	size_t left_out_ = 0;
};

Difference::Difference(const std::vector<Expectation> &legal, const Tree &found,
		       const Writers &writers)
	: legal_(legal), found_(found), writers_(writers), nearest_(&legal.front().tree)
{
	for (const Expectation &other : legal)
		if (distance(other.tree) <= distance(*nearest_))
			nearest_ = &other.tree;
	paths_ = differing_paths(*nearest_, found);
	left_out_ = paths_.size() - std::min(paths_.size(), most_paths);
	/* Half of a rename makes sense only beside its other half. */
	for (const Expectation &other : legal)
		for (const std::string &path : differing_paths(other.tree, *nearest_))
			if (paths_.size() < most_paths)
				add_once(paths_, path);
	paths_.resize(std::min(paths_.size(), most_paths));
	std::sort(paths_.begin(), paths_.end());
}

size_t Difference::distance(const Tree &expected) const
{
	size_t total = 0;

	for (const std::string &path : differing_paths(expected, found_)) {
		const Entry *want = expected.find(path), *have = found_.find(path);

		if (!want || !have || want->attributes.size != have->attributes.size)
			total += 4;
		else
			total += want->kept > have->kept ? 3 : 2;
	}
	return total;
}

/* What is said of one path, without the path. */
std::string Difference::describe(const Tree &tree, const std::string &path) const
{
	const Entry *entry = tree.find(path);

	if (!entry)
		return "missing";

	const Entry *have = found_.find(path);
	std::vector<const Entry *> others{have};
	Words own = traits_of(entry->attributes), notable;
	bool shared = false, lacks_pages = false, odd_link = false;

	for (const Expectation &other : legal_)
		others.push_back(other.tree.find(path));
	for (size_t i = 0; i < own.size(); i++) {
		for (const Entry *other : others) {
			if (!other)
				continue;
			shared |= other->first_name != entry->first_name;
			odd_link |= S_ISLNK(other->attributes.mode) &&
				    other->attributes.size != other->target.size();
			lacks_pages |= have && other->kept > have->kept;
			if (traits_of(as_admitted(other->attributes, entry->attributes))[i] !=
				    own[i] &&
			    traits_of(as_admitted(entry->attributes, other->attributes))[i] ==
				    own[i])
				add_once(notable, own[i]);
		}
	}
	if (odd_link && S_ISLNK(entry->attributes.mode))
		notable.push_back("st_size " + std::to_string(entry->attributes.size));
	if (lacks_pages)
		notable.push_back(count_of(entry->kept, "page") + " kept past its end");
	if (shared && !entry->first_name.empty())
		notable.push_back("the same file as " + show_path(entry->first_name));
	return kind_of(entry->attributes) +
	       (entry->target.empty() ? "" : " to " + show_path(entry->target)) +
	       (notable.empty() ? "" : " (" + join(notable, ", ") + ")");
}

std::string Difference::describe(const Tree &tree) const
{
	Words parts;

	parts.reserve(paths_.size());
	for (const std::string &path : paths_)
		parts.push_back(show_path(path) + " is " + describe(tree, path));
	return join(parts, " and ");
}

std::string Difference::expected() const
{
	Words choices;
	bool only_sizes = paths_.size() == 1;

	for (const Expectation &other : legal_) {
		const Entry *entry = other.tree.find(paths_[0]);

		only_sizes &= entry && describe(other.tree, paths_[0]) ==
					       count_of(entry->attributes.size, "byte");
	}
	for (const Expectation &other : legal_)
		add_once(choices,
			 only_sizes ? std::to_string(other.tree.find(paths_[0])->attributes.size)
				    : describe(other.tree));
	if (only_sizes)
		return show_path(paths_[0]) + " is " + join(choices, " or ") + " bytes";
	if (choices.size() > most_choices) {
		choices.resize(most_choices);
		choices.emplace_back("the like in another order");
	}
	return join(choices, ", or ");
}

const Tear *Difference::tear_of(const std::string &path) const
{
	for (const Expectation &other : legal_)
		for (const Tear *tear : other.tears)
			if (tear->path == path)
				return tear;
	return nullptr;
}

bool Difference::was_never_in_file(const Entry &have, uint64_t offset) const
{
	const auto byte_of = [offset](const Entry *entry) {
		const ByteRun run = entry ? entry->content.run_at(offset) : ByteRun{};

		return run.length ? run.byte_at(offset) : -1;
	};

	return std::none_of(legal_.begin(), legal_.end(), [&](const Expectation &other) {
		return byte_of(other.tree.find(have.path)) == byte_of(&have);
	});
}

Violation Difference::violation(const std::string &rule) const
{
	Violation violation{rule, expected(), describe(found_)};

	violation.symptom = symptom_of(*nearest_, found_).first;
	if (left_out_)
		violation.found +=
			", and " + count_of(left_out_, "more path") + " with a difference";
	for (const std::string &path : paths_) {
		const Entry *want = nearest_->find(path), *have = found_.find(path);

		if (!want || !have || !have->is_file() || !want->first_name.empty())
			continue;

		const Tear *tear = tear_of(path);
		const auto range = have->content.first_foreign(
			want->content, tear ? tear->old_content : want->content);

		if (!range)
			continue;

		const bool foreign = was_never_in_file(*have, range->begin);

		violation.expected += tear      ? ", with each byte old or new"
				      : foreign ? ", with the data written"
						: ", with all of the write or none of it";
		violation.found +=
			std::string(foreign || tear ? "; " : "; it is part old and part new, as ") +
			(paths_.size() > 1 ? "in " + show_path(path) + ", " : "") +
			describe_bytes(have->content, *range, writers_);
		if (foreign)
			violation.rule = "contents";

		break;
	}
	return violation;
}

} // namespace

std::string kind_of(const Attributes &attributes)
{
	return S_ISDIR(attributes.mode)   ? "a directory"
	       : S_ISLNK(attributes.mode) ? "a symbolic link"
					  : count_of(attributes.size, "byte");
}

std::pair<std::string, std::string> differing_traits(const Attributes &expected,
						     const Attributes &found)
{
	const Words ours = traits_of(expected), theirs = traits_of(as_admitted(found, expected));
	Words want, have;

	for (size_t i = 0; i < ours.size(); i++) {
		if (ours[i] != theirs[i]) {
			want.push_back(ours[i]);
			have.push_back(theirs[i]);
		}
	}
	return {join(want, " and "), join(have, " and ")};
}

/* It is the same in any workload that shows one bug. */
std::pair<std::string, std::string> symptom_of(const Tree &expected, const Tree &found)
{
	static const char *const kinds[] = {"names",      "size", "mode",      "owner", "links",
					    "kept pages", "data", "link size", "times"};
	size_t gravest = std::size(kinds) - 1;
	std::string where;

	for (const std::string &path : differing_paths(expected, found)) {
		const Entry *want = expected.find(path), *have = found.find(path);

		if (!want || !have || want->first_name != have->first_name)
			return {kinds[0], path};

		const Attributes &a = want->attributes, &b = have->attributes;
		const bool differs[] = {
			false,
			a.size != b.size && !S_ISLNK(a.mode),
			a.mode != b.mode,
			a.uid != b.uid || a.gid != b.gid,
			a.links != b.links,
			want->kept > have->kept,
			want->target != have->target ||
				have->content.first_foreign(want->content, want->content),
			a.size != b.size};
		const size_t own = std::find(differs, differs + gravest, true) - differs;

		if (own < gravest || where.empty())
			where = path;
		gravest = own;
	}
	return {kinds[gravest], where};
}

std::string describe_bytes(const Content &content, Range range, const Writers &writers)
{
	const ByteRun run = content.run_at(range.begin);
	const uint64_t length = range.end - range.begin;
	/* Data from another offset begins with runs of a byte or two. */
	const bool misplaced = run.is_written() && run.length < std::min<uint64_t>(length, 4);
	const uint64_t last = range.begin + (misplaced ? length : std::min(length, run.length)) - 1;
	std::string what = "data that was not written there";

	if (!run.is_written())
		what = run.value[0] == poison ? "free-space poison"
		       : run.value[0]         ? formatted("the byte 0x%02llx", run.value[0])
					      : "zeros";
	else if (!misplaced && run.length > 1 && run.pattern() < writers.size())
		what = "the data of `" + writers[run.pattern()] + (run.shift ? "`, moved" : "`");
	if (last == range.begin)
		return "byte " + std::to_string(last) + " holds " + what;
	return std::to_string(range.begin) + ".." + std::to_string(last) + " hold " + what;
}

Violation tree_difference(const std::vector<Expectation> &legal, const Tree &found,
			  const std::string &rule, const Writers &writers)
{
	return Difference(legal, found, writers).violation(rule);
}

Violation result_difference(const std::string &call, const StepResult &expected,
			    const StepResult &found, const Writers &writers)
{
	const auto says = [&](const std::string &want, const std::string &have) {
		return Violation{"result", call + " gives " + want + ", as on Linux",
				 "it gives " + have};
	};
	const auto first_byte = [](const Content &data, uint64_t at) {
		return "byte " + std::to_string(at) +
		       formatted(" is 0x%02llx", data.bytes({at, at + 1}).at(0));
	};
	const auto show = [](const Attributes &a) {
		return kind_of(a) + (S_ISLNK(a.mode) ? " of " + count_of(a.size, "byte") : "") +
		       " (" + join(traits_of(a), ", ") + ")";
	};

	if (expected.value != found.value)
		return says(result_name(expected.value), result_name(found.value));
	if (const auto range = found.data.first_foreign(expected.data, expected.data)) {
		std::string want = describe_bytes(expected.data, *range, writers);
		std::string have = describe_bytes(found.data, *range, writers);

		/* A byte or two do not show which call wrote them. */
		if (want == have) {
			want = first_byte(expected.data, range->begin);
			have = first_byte(found.data, range->begin);
		}
		return says("data in which " + want, "data in which " + have);
	}
	if (expected.text != found.text)
		return says(show_path(expected.text), show_path(found.text));
	return says(show(expected.attributes), show(found.attributes));
}

} // namespace crashgen::fs
