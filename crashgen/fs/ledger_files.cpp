// SPDX-License-Identifier: MIT
#include "ledger_files.h"

#include "difference.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

using Change = Ledger::Change;
using Version = Ledger::Version;

/* Past any file's end, and yet safe to move by a shift. */
constexpr uint64_t far_end = UINT64_MAX / 4;
constexpr size_t most_sizes = 4;

/* Bytes that a file has held since @time. */
struct Source {
	Range range;
	ByteRun run;
	Ledger::Time time;
};

using Sources = std::vector<Source>;

void add_sources(Sources &sources, const Content &content, Range range, Ledger::Time time)
{
	content.each_run([&](Range own, const ByteRun &run) {
		own = {std::max(own.begin, range.begin), std::min(own.end, range.end)};
		if (own.begin < own.end)
			sources.push_back({own, run, time});
	});
}

/* As @shift moves them, or as they lay before it if it is @undone. */
Sources shifted(const Sources &sources, const Version &shift, bool undone)
{
	const bool up = (shift.change == Change::insert) != undone;
	const uint64_t length = shift.range.end - shift.range.begin;
	const uint64_t from = up ? shift.range.begin : shift.range.end;
	const int64_t by = static_cast<int64_t>(up ? length : -length);
	Sources result;

	for (const auto &[range, run, time] : sources) {
		if (range.begin < shift.range.begin)
			result.push_back(
				{{range.begin, std::min(range.end, shift.range.begin)}, run, time});
		if (range.end > from)
			result.push_back({{std::max(range.begin, from) + by, range.end + by},
					  run.moved(by),
					  time});
	}
	return result;
}

/* The first byte of @found in @range that none of the @sources has, of those that @count. */
template <typename Counts>
std::optional<uint64_t> first_stray(const Sources &found, Range range, const Sources &sources,
				    Counts count)
{
	for (const Source &own : found) {
		const uint64_t end = std::min(own.range.end, range.end);

		for (uint64_t at = std::max(own.range.begin, range.begin), next = at; at < end;
		     at = next) {
			for (const Source &source : sources) {
				if (at < source.range.begin || at >= source.range.end ||
				    !count(source))
					continue;
				if (source.run.is_like(own.run))
					next = std::max(next, source.range.end);
				else if (source.run.byte_at(at) == own.run.byte_at(at))
					next = std::max(next, at + 1);
			}
			if (next == at)
				return at;
		}
	}
	return std::nullopt;
}

std::optional<uint64_t> first_stray(const Sources &found, Range range, const Sources &sources)
{
	return first_stray(found, range, sources, [](const Source &) { return true; });
}

class FileJudge {
public:
	FileJudge(const Ledger &ledger, const Ledger::File &file, Ledger::Window window,
		  const Entry &found);

	std::optional<Violation> attributes(uint64_t names) const;
	std::optional<Violation> size() const;
	std::optional<Violation> bytes() const;

private:
	/* Bytes that must be those of @time or later, for the sake of @rule. */
	struct Demand {
		Ledger::Time time;
		Range range;
		const char *rule;
	};

	const Version *version_at(Ledger::Time time) const;
	Sources sources_since(Ledger::Time time) const;
	std::vector<Demand> demands(const Sources &sources) const;
	bool shows(const Version &write, const Sources &sources) const;
	std::optional<Violation> meets(const Demand &demand, Sources sources) const;
	std::string reason(const Demand &demand) const;
	Violation stray(const Demand &demand, uint64_t at) const;
	Violation foreign(const Content &content, uint64_t at, const char *when) const;

	const Ledger &ledger_;
	const Ledger::File &file_;
	const Ledger::Window window_;
	const Entry &found_;
	const std::string path_ = show_path(found_.path);
	const Version *end_;  /* past the last that has begun */
	Ledger::Time synced_; /* when all of its data last was */
	Sources runs_;        /* of @found_ */
};

FileJudge::FileJudge(const Ledger &ledger, const Ledger::File &file, Ledger::Window window,
		     const Entry &found)
	: ledger_(ledger), file_(file), window_(window), found_(found),
	  end_(version_at(window.begun) + 1), synced_(ledger.last_sync(window))
{
	for (const Ledger::Cover &cover : file.covers)
		if (cover.is_whole() && cover.time <= window.returned)
			synced_ = std::max(synced_, cover.time);
	add_sources(runs_, found.content, {0, far_end}, 0);
}

/* Or its first, if it was made later. */
const Version *FileJudge::version_at(Ledger::Time time) const
{
	const auto is_earlier = [&](const Version &version) { return version.time <= time; };

	return &*std::prev(
		std::partition_point(file_.versions.begin() + 1, file_.versions.end(), is_earlier));
}

std::optional<Violation> FileJudge::attributes(uint64_t names) const
{
	const Ledger::Time synced = ledger_.last_sync(window_);
	const Attributes &have = found_.attributes;
	Attributes mixed = version_at(synced)->attributes;

	for (const Version *version = version_at(synced); version != end_; version++) {
		const Attributes &had = version->attributes;

		mixed.mode = had.mode == have.mode ? have.mode : mixed.mode;
		mixed.uid = had.uid == have.uid ? have.uid : mixed.uid;
		mixed.gid = had.gid == have.gid ? have.gid : mixed.gid;
		mixed.atime = had.atime == have.atime ? have.atime : mixed.atime;
		mixed.mtime = time_admits(had.mtime, have.mtime) ? have.mtime : mixed.mtime;
		mixed.links = had.links == have.links ? have.links : mixed.links;
	}
	if (!S_ISDIR(have.mode) && (have.links == names || !mixed.links))
		mixed.links = names;
	mixed.size = have.size;
	mixed.ctime = have.ctime;
	if (mixed.admit(have))
		return std::nullopt;

	const auto [want, got] = differing_traits(mixed, have);

	return Violation{"invented",
			 path_ + " has " + want + ", or what it has had since " +
				 ledger_.calls[synced],
			 path_ + " has " + got, std::nullopt, "attributes"};
}

std::optional<Violation> FileJudge::size() const
{
	const uint64_t size = found_.attributes.size;
	const Version *first = version_at(synced_);
	std::vector<uint64_t> sizes;
	const Version *torn = nullptr;

	for (const Version *version = first; version != end_; version++) {
		const uint64_t had = version->attributes.size;

		if (had == size)
			return std::nullopt;
		if (!std::count(sizes.begin(), sizes.end(), had))
			sizes.push_back(had);
		/* A write or a fallocate may grow its file a piece at a time. A truncate may not.
		 */
		if (version == first || size < version[-1].attributes.size || size > had ||
		    version->change == Change::none || version->change == Change::insert)
			continue;
		if (!ledger_.whole_writes || version->change != Change::write)
			return std::nullopt;
		torn = version;
	}

	std::string choices;

	for (size_t i = 0; i < std::min(sizes.size(), most_sizes); i++)
		choices += (i ? " or " : "") + std::to_string(sizes[i]);
	choices += sizes.size() > most_sizes ? " bytes, or a later size" : " bytes";

	/* Smaller than it has been since, or as it was before: then it has lost what was synced. */
	const bool was_so = std::any_of(file_.versions.data(), first, [&](const Version &version) {
		return version.attributes.size == size;
	});
	const bool is_lost = was_so || size < *std::min_element(sizes.begin(), sizes.end());
	const char *rule = torn ? "whole-write" : is_lost ? "synced-data" : "invented";
	const Demand demand{torn ? torn->time : synced_, {}, rule};

	return Violation{rule, path_ + " is " + choices + (torn || is_lost ? reason(demand) : ""),
			 path_ + " is " + std::to_string(size) + " bytes", std::nullopt, "size"};
}

Sources FileJudge::sources_since(Ledger::Time time) const
{
	const Version *first = version_at(time);
	std::vector<const Version *> shifts;
	Sources now, all; /* as the last shift has left them, and as any did */

	add_sources(now, first->content, {0, far_end}, time);
	now.push_back({{first->attributes.size, far_end}, {}, time});
	all = now;
	for (const Version *version = first + 1; version != end_; version++) {
		const Change change = version->change;
		Sources own;

		if (change == Change::collapse || change == Change::insert) {
			now = shifted(now, *shifts.emplace_back(version), false);
			all.insert(all.end(), now.begin(), now.end());
			/* Extents move one by one, and a hole lies between them meanwhile. */
			own.push_back({{version->range.begin, far_end}, {}, version->time});
		} else if (change == Change::write || change == Change::store) {
			add_sources(own, version->content, version->range, version->time);
		} else if (change == Change::zero) {
			own.push_back({version->range, {}, version->time});
		} else if (version->attributes.size < version[-1].attributes.size) {
			own.push_back({{version->attributes.size, far_end}, {}, version->time});
		}
		now.insert(now.end(), own.begin(), own.end());
		all.insert(all.end(), own.begin(), own.end());
		for (auto shift = shifts.rbegin(); shift != shifts.rend(); ++shift) {
			own = shifted(own, **shift, true);
			all.insert(all.end(), own.begin(), own.end());
		}
	}
	return all;
}

/* Whether the file has a byte, or a size, that only this write can have given it. */
bool FileJudge::shows(const Version &write, const Sources &sources) const
{
	const auto is_other = [&](const Source &source) { return source.time != write.time; };
	const Version *first = version_at(synced_);
	std::vector<const Version *> setters;

	for (const Version *version = first; version != end_; version++)
		if (version->attributes.size == found_.attributes.size &&
		    (version == first || version[-1].attributes.size != version->attributes.size))
			setters.push_back(version);
	return setters == std::vector{&write} || first_stray(runs_, write.range, sources, is_other);
}

/* A shift takes bytes to other offsets, and so ends each demand on a range. */
std::vector<FileJudge::Demand> FileJudge::demands(const Sources &sources) const
{
	Ledger::Time since = synced_;
	std::vector<Demand> demands;

	for (const Version *version = version_at(synced_) + 1; version != end_; version++) {
		if (version->change == Change::collapse || version->change == Change::insert) {
			demands.clear();
			since = version->time;
		} else if (ledger_.whole_writes && version->change == Change::write &&
			   shows(*version, sources)) {
			demands.push_back({version->time, version->range, "whole-write"});
		}
	}
	for (const Ledger::Cover &cover : file_.covers)
		if (since < cover.time && cover.time <= window_.returned)
			demands.insert(demands.begin(), {cover.time, cover.range, "synced-data"});
	return demands;
}

std::string FileJudge::reason(const Demand &demand) const
{
	if (demand.rule == std::string("whole-write"))
		return ", as " + ledger_.calls[demand.time] + " is whole or absent";
	return ", as " + ledger_.calls[demand.time] + " has synced it";
}

Violation FileJudge::foreign(const Content &content, uint64_t at, const char *when) const
{
	return {"contents", path_ + when + " shows only bytes that were written to it, or zeros",
		"in " + path_ + ", " +
			describe_bytes(content, {at, content.size()}, ledger_.writers),
		std::nullopt, "data"};
}

Violation FileJudge::stray(const Demand &demand, uint64_t at) const
{
	const Content &want = version_at(demand.time)->content;
	Sources ever = sources_since(0);

	ever.push_back({{0, far_end}, {}, 0});
	if (at >= want.size() || first_stray(runs_, {at, at + 1}, ever))
		return foreign(found_.content, at, "");

	const Range range{at, std::min({demand.range.end, at + want.run_at(at).length,
					at + found_.content.run_at(at).length})};

	return {demand.rule,
		"in " + path_ + ", " + describe_bytes(want, range, ledger_.writers) +
			reason(demand),
		"in " + path_ + ", " + describe_bytes(found_.content, range, ledger_.writers),
		std::nullopt, "data"};
}

std::optional<Violation> FileJudge::meets(const Demand &demand, Sources sources) const
{
	const auto is_recent = [&](const Source &source) { return source.time >= demand.time; };
	const Version *then = version_at(demand.time);
	const Range range{demand.range.begin, std::min(demand.range.end, then->attributes.size)};
	uint64_t least = range.end;

	if (range.begin >= range.end)
		return std::nullopt;
	for (const Version *version = then; version != end_; version++)
		least = std::min(least, version->attributes.size);
	if (found_.attributes.size < least)
		return Violation{demand.rule,
				 path_ + " is at least " + std::to_string(least) + " bytes" +
					 reason(demand),
				 path_ + " is " + std::to_string(found_.attributes.size) + " bytes",
				 std::nullopt, "size"};
	add_sources(sources, then->content, range, demand.time);
	if (const auto at = first_stray(runs_, range, sources, is_recent))
		return stray(demand, *at);
	return std::nullopt;
}

std::optional<Violation> FileJudge::bytes() const
{
	Sources sources = sources_since(synced_), beyond;

	if (const auto at = first_stray(runs_, {0, far_end}, sources))
		return stray({synced_, {0, far_end}, "synced-data"}, *at);
	for (const Demand &demand : demands(sources))
		if (auto violation = meets(demand, sources))
			return violation;
	if (!found_.shows_beyond())
		return std::nullopt;
	add_sources(beyond, found_.beyond, {0, far_end}, 0);
	if (ledger_.whole_writes)
		sources.clear();
	sources.push_back({{0, far_end}, {}, 0});
	if (const auto at = first_stray(beyond, {0, far_end}, sources))
		return foreign(found_.beyond, *at, ", extended after recovery,");
	return std::nullopt;
}

} // namespace

std::optional<Violation> judge_file(const Ledger &ledger, Ledger::FileId file,
				    Ledger::Window window, const Entry &found, uint64_t names)
{
	const std::string &target = ledger.files[file].target;
	const FileJudge judge(ledger, ledger.files[file], window, found);
	std::optional<Violation> violation = judge.size();

	if (found.target != target)
		return Violation{"contents",
				 show_path(found.path) + " is a link to " + show_path(target),
				 "it leads to " + show_path(found.target), std::nullopt, "target"};
	if (!violation && found.is_file())
		violation = judge.bytes();
	return violation ? violation : judge.attributes(names);
}

} // namespace crashgen::fs
