// SPDX-License-Identifier: MIT
#include "ledger_names.h"

#include "ledger_files.h"
#include "ledger_links.h"

#include "difference.h"

#include <algorithm>
#include <climits>
#include <numeric>

namespace crashgen::fs {
namespace {

using FileId = Ledger::FileId;
using StopId = Ledger::StopId;

/* In links looked at: about a second. */
constexpr size_t most_work = 5000000;
/* A file that looks like another is more likely that other, in the wrong place. */
constexpr unsigned int name_fault = 1, file_fault = 2;

/* An entry of the recovered tree. */
struct Found {
	const Entry *entry = nullptr;
	size_t parent = 0,
	       first = 0; /* @first is the entry of the same file that has its contents */
	uint64_t names = 0;
	std::vector<StopId> candidates;
	std::set<FileId> files; /* of those */
	std::map<FileId, std::optional<Violation>> verdicts;
	FileId chosen = 0;
};

/* Entries and links that bear on one another. */
struct Kin {
	std::vector<size_t> entries;
	std::vector<uint32_t> links;
};

class Matcher {
public:
	Matcher(const Ledger &ledger, Ledger::Window window, const Tree &tree);

	std::optional<Violation> judge();

private:
	const Ledger::Stop &stop(StopId id) const { return ledger_.links[id.link].stops[id.stop]; }
	FileId file_of(StopId id) const { return ledger_.links[id.link].file; }
	void find_candidates(Found &found);
	std::map<FileId, Kin> kin() const;
	Violation invented(const Found &found, const std::string &what) const;
	const std::optional<Violation> &verdict(Found &found, FileId file);
	std::optional<Violation> misfit(const Kin &kin, size_t depth, StopId id) const;
	bool is_there(StopId id, Ledger::Time time) const;
	void choose(const Kin &kin, size_t depth, unsigned int cost, const Violation *fault);
	std::optional<Violation> judge(const Kin &kin);

	const Ledger &ledger_;
	const Ledger::Window window_;
	const LinkRules rules_;
	std::vector<Found> found_;
	std::vector<bool> settled_; /* by file: it is the only candidate of some entry */

	/* Of the search in hand. */
	LinkRules::Positions positions_;
	std::optional<Ledger::Time> instant_; /* if set, all links must be as they were then */
	unsigned int least_cost_ = 0;
	std::optional<Violation> best_;
	size_t work_ = 0;
};

Matcher::Matcher(const Ledger &ledger, Ledger::Window window, const Tree &tree)
	: ledger_(ledger), window_(window), rules_(ledger, window), found_(tree.entries.size()),
	  settled_(ledger.files.size())
{
	const auto index_of = [&](const std::string &path) -> size_t {
		const Entry *entry = tree.find(path.empty() ? "/" : path);

		invariant(entry);
		return entry - tree.entries.data();
	};

	for (size_t i = 0; i < found_.size(); i++) {
		const Entry &entry = tree.entries[i];
		Found &found = found_[i];

		found.entry = &entry;
		found.parent = index_of(entry.path.substr(0, entry.path.rfind('/')));
		found.first = entry.first_name.empty() ? i : index_of(entry.first_name);
		found_[found.first].names++;
		if (i)
			find_candidates(found);
		else
			found.files = {0};
		if (found.files.size() == 1)
			settled_[found.chosen = *found.files.begin()] = true;
	}
}

void Matcher::find_candidates(Found &found)
{
	const Entry &entry = *found.entry;

	for (const FileId directory : found_[found.parent].files) {
		const auto visitors = ledger_.visitors.find(
			{directory, entry.path.substr(entry.path.rfind('/') + 1)});

		if (visitors == ledger_.visitors.end())
			continue;
		for (const StopId id : visitors->second) {
			const mode_t mode = ledger_.files[file_of(id)].versions[0].attributes.mode;

			if (stop(id).time > window_.begun ||
			    ((mode ^ entry.attributes.mode) & S_IFMT))
				continue;
			found.candidates.push_back(id);
			found.files.insert(file_of(id));
		}
	}
	std::reverse(found.candidates.begin(), found.candidates.end());
}

std::map<FileId, Kin> Matcher::kin() const
{
	std::vector<FileId> elders(ledger_.files.size());
	const auto eldest = [&](FileId file) {
		while (elders[file] != file)
			file = elders[file] = elders[elders[file]];
		return file;
	};
	const auto unite = [&](FileId one, FileId other) {
		one = eldest(one), other = eldest(other);
		elders[std::max(one, other)] = std::min(one, other);
	};
	std::map<FileId, Kin> all;

	std::iota(elders.begin(), elders.end(), 0);
	for (const Found &found : found_) {
		for (const FileId file : found.files) {
			unite(file, *found_[found.first].files.begin());
			if (found_[found.parent].files.size() > 1)
				unite(file, *found_[found.parent].files.begin());
		}
	}
	for (const Ledger::Link &link : ledger_.links) {
		for (const Ledger::Stop &each : link.stops) {
			if (each.needs)
				unite(link.file, file_of(*each.needs));
			if (each.place && !settled_[each.place->first])
				unite(link.file, each.place->first);
		}
	}
	for (size_t i = 1; i < found_.size(); i++)
		all[eldest(*found_[i].files.begin())].entries.push_back(i);
	for (uint32_t link = 0; link < ledger_.links.size(); link++)
		all[eldest(ledger_.links[link].file)].links.push_back(link);
	return all;
}

Violation Matcher::invented(const Found &found, const std::string &what) const
{
	return {"invented", "each name leads to a file that a call has put there",
		show_path(found.entry->path) + " is " + what, std::nullopt, "names"};
}

const std::optional<Violation> &Matcher::verdict(Found &found, FileId file)
{
	const auto [known, is_new] = found.verdicts.try_emplace(file);

	if (is_new && found.entry->first_name.empty())
		known->second = judge_file(ledger_, file, window_, *found.entry, found.names);
	return known->second;
}

/* Why the entry at @depth cannot be this link, given those before it. */
std::optional<Violation> Matcher::misfit(const Kin &kin, size_t depth, StopId id) const
{
	const Found &found = found_[kin.entries[depth]];
	const std::optional<Ledger::Place> &place = stop(id).place;

	if (!place || place->first != found_[found.parent].chosen)
		return invented(found, "in a directory that never held it");
	if (const auto taken = positions_.find(id.link); taken != positions_.end())
		return rules_.at_both(id, {id.link, taken->second});
	for (size_t i = 0; i < depth; i++) {
		const Found &other = found_[kin.entries[i]];
		const bool is_same = other.first == found.first;

		if (is_same != (other.chosen == file_of(id)))
			return invented(found, (is_same ? "the same file as " : "a copy of ") +
						       show_path(other.entry->path));
	}
	return std::nullopt;
}

bool Matcher::is_there(StopId id, Ledger::Time time) const
{
	const std::vector<Ledger::Stop> &stops = ledger_.links[id.link].stops;

	return stop(id).time <= time &&
	       (id.stop + 1 == stops.size() || time < stops[id.stop + 1].time);
}

/* Tries each choice for the entries from @depth on that may cost less than the best so far. */
void Matcher::choose(const Kin &kin, size_t depth, unsigned int cost, const Violation *fault)
{
	if (depth == kin.entries.size()) {
		const auto violation = rules_.judge(kin.links, positions_, settled_);

		work_ += kin.links.size();
		cost += violation ? name_fault : 0;
		if (cost < least_cost_) {
			least_cost_ = cost;
			best_ = fault ? *fault : violation;
		}
		return;
	}

	Found &found = found_[kin.entries[depth]];

	for (const StopId id : found.candidates) {
		if (cost >= least_cost_ || work_++ > most_work)
			return;
		if ((instant_ && !is_there(id, *instant_)) ||
		    (least_cost_ == name_fault && rules_.is_outdated(id, settled_)))
			continue;

		const std::optional<Violation> name = misfit(kin, depth, id);
		const std::optional<Violation> &file = verdict(found, file_of(id));
		const bool placed = positions_.emplace(id.link, id.stop).second;
		const unsigned int total = cost + (name ? name_fault : 0) + (file ? file_fault : 0);

		found.chosen = file_of(id);
		if (total < least_cost_)
			choose(kin, depth + 1, total,
			       fault  ? fault
			       : name ? &*name
			       : file ? &*file
				      : nullptr);
		if (placed)
			positions_.erase(id.link);
	}
}

std::optional<Violation> Matcher::judge(const Kin &kin)
{
	const auto search = [&](std::optional<Ledger::Time> instant, unsigned int bound) {
		instant_ = instant;
		least_cost_ = bound;
		work_ = 0;
		choose(kin, 0, 0, nullptr);
		return !least_cost_;
	};
	std::set<Ledger::Time> instants;

	/* A journal keeps the names as they were at some instant, and those are few to try. */
	for (const size_t i : kin.entries)
		if (found_[i].candidates.size() > 1)
			for (const StopId id : found_[i].candidates)
				instants.insert(stop(id).time);
	for (auto instant = instants.rbegin(); instant != instants.rend(); ++instant)
		if (search(*instant, name_fault))
			return std::nullopt;
	if (search(std::nullopt, name_fault))
		return std::nullopt;
	if (work_ > most_work)
		throw std::runtime_error(
			"too many files that look alike have had the name " +
			show_path(found_[kin.entries[0]].entry->path) +
			" to judge a crash; write to each of them, or sync more often");
	search(std::nullopt, UINT_MAX);
	invariant(best_.has_value());
	return best_;
}

std::optional<Violation> Matcher::judge()
{
	for (const Found &found : found_)
		if (found.files.empty())
			return invented(found, kind_of(found.entry->attributes) +
						       ", and nothing of that type was ever there");
	for (const auto &[eldest, each] : kin())
		if (auto violation = judge(each))
			return violation;
	return verdict(found_[0], 0);
}

} // namespace

std::optional<Violation> judge_tree(const Ledger &ledger, Ledger::Window window, const Tree &found)
{
	return Matcher(ledger, window, found).judge();
}

} // namespace crashgen::fs
