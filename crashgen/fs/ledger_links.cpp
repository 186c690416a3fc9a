// SPDX-License-Identifier: MIT
#include "ledger_links.h"

#include <algorithm>

namespace crashgen::fs {

LinkRules::LinkRules(const Ledger &ledger, Ledger::Window window) : ledger_(ledger)
{
	const Ledger::Time all = ledger.last_sync(window);
	std::vector<Ledger::Time> synced(ledger.files.size());

	for (size_t file = 0; file < synced.size(); file++)
		for (const Ledger::Cover &cover : ledger.files[file].covers)
			if (cover.time <= window.returned)
				synced[file] = cover.time;
	for (const Ledger::Link &link : ledger.links) {
		std::vector<Floor> &floors = floors_.emplace_back();
		uint32_t last = link.stops.size() - 1;

		while (link.stops[last].time > window.begun)
			last--;
		last_.push_back(last);
		/* A sync of a directory covers each move into it and out of it. */
		for (; link.stops[last].time > all; last--)
			for (const Ledger::Stop *end : {&link.stops[last], &link.stops[last - 1]})
				if (end->place &&
				    synced[end->place->first] >= link.stops[last].time)
					floors.push_back({last, synced[end->place->first],
							  end->place->first});
		if (last || link.stops[0].place)
			floors.push_back({last, all, 0});
	}
}

/* Of a stop, or of the one before a removal. */
const std::string &LinkRules::path(Ledger::StopId id) const
{
	return stop({id.link, id.stop - !stop(id).place}).path;
}

bool LinkRules::is_outdated(Ledger::StopId id, const std::vector<bool> &settled) const
{
	return std::any_of(floors_[id.link].begin(), floors_[id.link].end(),
			   [&](const Floor &floor) {
				   return floor.stop > id.stop && settled[floor.directory];
			   });
}

Violation LinkRules::at_both(Ledger::StopId one, Ledger::StopId other) const
{
	if (one.stop > other.stop)
		std::swap(one, other);
	return {"rename",
		"just one of " + show_path(path(one)) + " and " + show_path(path(other)) +
			" names the file, as " + call(other) + " is atomic",
		"both do", std::nullopt, "both names"};
}

/* Whether the link can be at this stop or past it. One that is missing has then been removed. */
bool LinkRules::reach(Ledger::StopId id, Positions &positions) const
{
	if (!stop({id.link, last_[id.link]}).place)
		positions.emplace(id.link, last_[id.link]);

	const auto position = positions.find(id.link);

	return position != positions.end() && position->second >= id.stop;
}

Violation LinkRules::below(uint32_t link, const Floor &floor, const Positions &positions) const
{
	const Ledger::StopId synced{link, floor.stop}, last{link, last_[link]};
	const std::string &sync = ledger_.calls[floor.time];

	if (const auto position = positions.find(link); position != positions.end())
		return {"synced-names", call(synced) + " is durable, as " + sync + " has synced it",
			show_path(path({link, position->second})) + " is as before that call",
			std::nullopt, "old name"};
	if (floor.stop < last.stop)
		return {"rename",
			"one of " + show_path(path(synced)) + " and " + show_path(path(last)) +
				" names the file, as " + call(last) + " is atomic",
			"neither does", std::nullopt, "neither name"};
	return {"synced-names",
		show_path(path(synced)) + " is there, as " + sync + " has synced its name",
		"that file is missing", std::nullopt, "missing name"};
}

/* What else must have happened, as a link has reached this stop. */
std::optional<Violation> LinkRules::follow(Ledger::StopId id, Positions &positions) const
{
	const Ledger::Stop &own = stop(id);
	const auto half = [&](const std::string &found) {
		return Violation{"rename", call(id) + " has happened wholly or not at all", found,
				 std::nullopt, "half"};
	};

	if (own.needs && !reach(*own.needs, positions))
		return half("the file that was " + show_path(path(*own.needs)) +
			    " has left that name, and the other has not taken it");
	if (own.replaces) {
		const auto position = positions.find(own.replaces->link);

		if (position != positions.end() && position->second + 1 == own.replaces->stop)
			return half(show_path(path({id.link, id.stop - 1})) + " has gone, and " +
				    show_path(own.path) + " is still the file that it replaces");
	}
	return std::nullopt;
}

/*
 * A missing link that no rule asks for was never made. Any other was removed, and that can ask for
 * more: so the rules run until no link gets a position.
 */
std::optional<Violation> LinkRules::judge(const std::vector<uint32_t> &links, Positions positions,
					  const std::vector<bool> &settled) const
{
	for (size_t known = SIZE_MAX; std::exchange(known, positions.size()) != positions.size();) {
		std::set<Ledger::FileId> made;

		for (const auto &[link, position] : positions)
			made.insert(ledger_.links[link].file);
		for (const uint32_t link : links)
			for (const Floor &floor : floors_[link])
				if ((settled[floor.directory] || made.count(floor.directory)) &&
				    !reach({link, floor.stop}, positions))
					return below(link, floor, positions);
		for (const auto &[link, position] : positions)
			for (uint32_t each = 1; each <= position; each++)
				if (auto violation = follow({link, each}, positions))
					return violation;
	}
	return std::nullopt;
}

} // namespace crashgen::fs
