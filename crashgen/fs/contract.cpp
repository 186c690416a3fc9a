// SPDX-License-Identifier: MIT
#include "contract.h"

#include "difference.h"
#include "ledger_names.h"

#include <algorithm>
#include <numeric>

namespace crashgen::fs {
namespace {

size_t sum(const Progress &progress)
{
	return std::accumulate(progress.begin(), progress.end(), size_t{0});
}

/* Whether each byte of @found is @expected's, @torn's, or an old one where it is unsynced. */
bool admits_bytes(const Content &expected, const Content &torn,
		  const std::vector<const Tear *> &unsynced, Content found)
{
	while (const std::optional<Range> foreign = found.first_foreign(expected, torn)) {
		Range range{foreign->begin, foreign->begin};

		for (const Tear *tear : unsynced)
			if (tear->unsynced && tear->unsynced->begin <= range.begin)
				range.end = std::max(range.end, tear->unsynced->end);
		range.end = std::min(range.end, found.size());
		if (range.end == range.begin)
			return false;

		const std::vector<uint8_t> bytes = found.bytes(range);
		std::vector<bool> explained(bytes.size());
		const auto explain = [&](const Content &source, Range within) {
			const uint64_t begin = std::max(range.begin, within.begin);
			size_t i = begin - range.begin;

			for (const uint8_t byte :
			     source.bytes({begin, std::min(range.end, within.end)})) {
				explained[i] = explained[i] || bytes[i] == byte;
				i++;
			}
		};

		explain(expected, range);
		explain(torn, range);
		for (const Tear *tear : unsynced)
			explain(tear->old_content, tear->unsynced.value_or(Range{}));
		if (std::count(explained.begin(), explained.end(), false))
			return false;
		found = found.from(range.end);
	}
	return true;
}

/*
 * Under a @write, each byte is old or new, and so is the size. Past the old size there is no old
 * byte, so the added ones must all be there. A write also sets the times and may clear setuid: each
 * is old or new too.
 */
bool admits_torn(const Entry &expected, const Tear *write,
		 const std::vector<const Tear *> &unsynced, const Entry &found)
{
	const Attributes &old = write ? write->old_attributes : expected.attributes;
	Attributes mixed = expected.attributes;

	if (found.attributes.size == old.size)
		mixed.size = old.size;
	if (found.attributes.mode == old.mode)
		mixed.mode = old.mode;
	if (time_admits(old.mtime, found.attributes.mtime))
		mixed.mtime = old.mtime;
	if (time_admits(old.ctime, found.attributes.ctime))
		mixed.ctime = old.ctime;
	return mixed.admit(found.attributes) && expected.path == found.path &&
	       expected.first_name == found.first_name && expected.kept <= found.kept &&
	       admits_bytes(expected.content, write ? write->old_content : expected.content,
			    unsynced, found.content);
}

/* The steps that a crash must leave, and those that it may. */
struct Window {
	Progress returned{}, begun{};

	bool is_running(const Prefix &prefix, unsigned int thread) const
	{
		return prefix.progress[thread] > returned[thread];
	}

	bool holds(const Prefix &prefix) const
	{
		bool any_running = false;

		for (unsigned int thread = 0; thread < thread_count; thread++) {
			const uint32_t steps = prefix.progress[thread];

			if (steps < returned[thread] || steps > begun[thread] ||
			    (prefix.doubtful[thread] && !is_running(prefix, thread)))
				return false;
			any_running |= thread && is_running(prefix, thread);
		}
		return any_running || !prefix.disproved;
	}
};

} // namespace

Guarantee guarantee_named(const std::string &name)
{
	constexpr const char *names[] = {"fsync", "atomic", "sync", "strict"};
	const auto *found = std::find(std::begin(names), std::end(names), name);

	if (found == std::end(names))
		throw BadInput("mode must be sync or strict, or in a guest fsync or atomic, not '" +
			       name + "'");
	return static_cast<Guarantee>(found - names);
}

bool admits(const Tree &expected, const std::vector<const Tear *> &tears, const Tree &found)
{
	const auto same = [&](const Entry &want, const Entry &have) {
		const std::string &file = want.first_name.empty() ? want.path : want.first_name;
		std::vector<const Tear *> writes, unsynced;

		if (want.admits(have))
			return true;
		for (const Tear *tear : tears)
			if (tear->path == file)
				(tear->unsynced ? unsynced : writes).push_back(tear);
		if (!unsynced.empty())
			writes.push_back(nullptr);
		return std::any_of(writes.begin(), writes.end(), [&](const Tear *write) {
			return admits_torn(want, write, unsynced, have);
		});
	};

	return std::equal(expected.entries.begin(), expected.entries.end(), found.entries.begin(),
			  found.entries.end(), same);
}

void Contract::add_call(uint32_t number, uint32_t steps)
{
	invariant(number > 0); /* Set-up has no markers. */
	steps_after_.resize(std::max<size_t>(steps_after_.size(), number + 1));
	steps_after_[number] = steps;
}

void Contract::add(Prefix prefix)
{
	const size_t total = sum(prefix.progress);

	prefixes_.resize(std::max(prefixes_.size(), total + 1));
	prefixes_[total].push_back(std::move(prefix));
}

void Contract::take_as_strict(const Contract &other)
{
	const auto is_of_a_write = [](const Tear &tear) { return !tear.unsynced; };

	lacks = other.lacks;
	steps_after_ = other.steps_after_;
	prefixes_ = other.prefixes_;
	for (std::vector<Prefix> &prefixes : prefixes_) {
		for (Prefix &prefix : prefixes) {
			std::vector<Tear> &tears = prefix.tears;

			tears.erase(std::remove_if(tears.begin(), tears.end(), is_of_a_write),
				    tears.end());
		}
	}
}

std::optional<Violation> Contract::judge(std::string_view tree, const Moment &moment) const
{
	Window window;
	std::vector<const Prefix *> prefixes;

	for (const CallMarker &marker : moment.markers) {
		Progress &bound = marker.returned ? window.returned : window.begun;

		/* A call with no step has no entry, and changes nothing. */
		if (marker.call < steps_after_.size())
			bound.at(marker.thread) =
				std::max(bound.at(marker.thread), steps_after_[marker.call]);
	}
	if (ledger_)
		return judge_tree(*ledger_, {window.returned[0], window.begun[0]},
				  Tree::decode(tree));
	for (size_t n = sum(window.returned); n <= sum(window.begun) && n < prefixes_.size(); n++) {
		for (const Prefix &prefix : prefixes_[n]) {
			if (!window.holds(prefix))
				continue;
			if (prefix.tree == tree)
				return std::nullopt;
			prefixes.push_back(&prefix);
		}
	}
	if (prefixes.empty())
		throw std::logic_error("the oracle has no state for this moment");

	const Tree found = Tree::decode(tree);
	std::vector<Expectation> legal;

	for (auto prefix = prefixes.rbegin(); prefix != prefixes.rend(); ++prefix) {
		Expectation expectation{Tree::decode((*prefix)->tree), {}};

		for (const Tear &tear : (*prefix)->tears)
			if (tear.unsynced || window.is_running(**prefix, tear.thread))
				expectation.tears.push_back(&tear);
		if (admits(expectation.tree, expectation.tears, found))
			return std::nullopt;
		legal.push_back(std::move(expectation));
	}
	std::reverse(legal.begin(), legal.end());
	return tree_difference(legal, found, moment.running.empty() ? "durability" : "atomicity",
			       writers_);
}

} // namespace crashgen::fs
