// SPDX-License-Identifier: MIT
#include "engine/search/explain.h"

#include <map>
#include <set>
#include <sstream>

namespace crashgen {
namespace {

constexpr size_t max_kept_trials = 64;
constexpr size_t max_durable_notes = 4;
constexpr size_t timeline_window = 16;
constexpr size_t timeline_losses = 4;
constexpr size_t max_marker_text = 200;
constexpr size_t max_markers_listed = 16;

std::optional<CallNote> find_call(const Trace &trace, size_t events, std::optional<uint32_t> call)
{
	while (events--) {
		const Event &event = trace.events[events];

		if (event.kind == Kind::call_begin && (!call || event.offset == *call))
			return CallNote{static_cast<uint32_t>(event.offset),
					std::string(trace.text(event))};
	}
	return std::nullopt;
}

/* The call that was executing at @point, or that had just returned. */
std::optional<CallNote> call_at(const Trace &trace, const Point &point, const Moment &moment)
{
	bool in_call = point.place != Point::Place::after_return &&
		       point.events < trace.events.size() &&
		       !is_marker(trace.events[point.events].kind);

	for (auto marker = moment.markers.rbegin(); marker != moment.markers.rend(); ++marker)
		if (!in_call || marker->thread == trace.events[point.events].thread)
			return find_call(trace, point.events, marker->call);
	return std::nullopt;
}

std::vector<std::string> last_markers(const Trace &trace, size_t events)
{
	std::vector<std::string> markers;

	while (events-- && markers.size() < max_markers_listed)
		if (trace.events[events].kind == Kind::marker)
			markers.insert(markers.begin(), trace.one_line(trace.events[events]));
	return markers;
}

StoreNote note_store(const Trace &trace, const Loss &part, Legend &legend)
{
	const Event &event = trace.events[part.store];
	std::ostringstream what;

	if (part.length < event.length)
		what << part.length << " of ";
	what << event.length << (event.length == 1 ? " byte" : " bytes") << " at 0x" << std::hex
	     << part.offset;
	if (event.length <= 8 && part.length == event.length) {
		uint64_t value = 0;

		std::memcpy(&value, trace.data(event), event.length);
		if (value >> 32)
			what << " = 0x" << value;
		else
			what << " = " << std::dec << value;
	}
	return {what.str(),
		legend.site(event.site),
		legend.phase(event.phase),
		part.offset,
		part.length,
		event.thread};
}

/* One entry a store, with its first lost byte and the number lost. */
std::map<uint32_t, Loss> by_store(const std::vector<Loss> &lost)
{
	std::map<uint32_t, Loss> stores;

	for (const Loss &loss : lost) {
		auto [entry, is_new] = stores.try_emplace(loss.store, loss);

		if (!is_new)
			entry->second.length += loss.length;
	}
	return stores;
}

Loss whole_store(const Trace &trace, uint32_t store)
{
	return {store, trace.events[store].offset, trace.events[store].length};
}

/* The kept stores without which the state would not fail; else the last that are durable. */
std::set<uint32_t> durable_stores(Replayer &replayer, const Replay &replay, size_t crash,
				  const std::string &rule)
{
	const Scene &scene = replay.scenes[crash];
	const std::map<uint32_t, Loss> lost = by_store(replay.state[crash].lost);
	std::set<uint32_t, std::greater<>> kept;
	std::set<uint32_t> chosen;
	size_t trials = 0;

	for (uint32_t store : scene.in_flight)
		if (!lost.count(store))
			kept.insert(store);
	for (uint32_t store : kept) {
		if (trials++ == max_kept_trials || chosen.size() == max_durable_notes ||
		    replayer.exhausted())
			break;

		State without = replay.state;
		without[crash].lost.push_back(whole_store(*scene.trace, store));
		if (!replayer.breaks(without, rule))
			chosen.insert(store);
	}
	if (!chosen.empty())
		return chosen;
	for (auto i = static_cast<uint32_t>(scene.point.events); i-- && chosen.size() < 2;)
		if (is_store(scene.trace->events[i].kind) && !lost.count(i))
			chosen.insert(i);
	return chosen;
}

Fate fate_of_store(const Scene &scene, const std::map<uint32_t, Loss> &lost, uint32_t store)
{
	if (auto loss = lost.find(store); loss != lost.end())
		return loss->second.length < scene.trace->events[store].length ? Fate::torn
									       : Fate::lost;
	return scene.in_flight.count(store) ? Fate::kept : Fate::durable;
}

/* The last events of the call that was crashed, and each of @stores with the event after it. */
std::set<uint32_t> choose_events(const Trace &trace, size_t events,
				 const std::set<uint32_t> &stores)
{
	std::set<uint32_t> chosen;

	for (auto i = static_cast<uint32_t>(events); i-- && chosen.size() < timeline_window;) {
		chosen.insert(i);
		if (trace.events[i].kind == Kind::call_begin)
			break;
	}
	for (uint32_t store : stores)
		for (uint32_t i = store; i < store + 2 && i < events; i++)
			chosen.insert(i);
	return chosen;
}

void add_timeline(CrashNote &note, const Scene &scene, const std::map<uint32_t, Loss> &lost,
		  std::set<uint32_t> stores, const Rules &rules, Legend &legend)
{
	const Trace &trace = *scene.trace;
	auto loss = lost.begin();

	for (size_t i = 0; i < timeline_losses && loss != lost.end(); i++, ++loss)
		stores.insert(loss->first);
	note.events = scene.point.events + (scene.point.place == Point::Place::inside);
	for (uint32_t index : choose_events(trace, note.events, stores)) {
		const Event &event = trace.events[index];
		EventNote entry{index, event.kind, Fate::none, {}};

		if (is_store(event.kind)) {
			entry.fate = fate_of_store(scene, lost, index);
			entry.detail = note_store(trace, whole_store(trace, index), legend);
		} else if (is_marker(event.kind)) {
			entry.detail.what = trace.text(event).substr(0, max_marker_text);
			entry.detail.thread = event.thread;
		} else {
			if (rules.dropped && !rules.dropped_are_idle && rules.dropped(event))
				entry.fate = Fate::dropped;
			entry.detail = {"",
					legend.site(event.site),
					legend.phase(event.phase),
					event.offset,
					event.length,
					event.thread};
		}
		note.timeline.push_back(std::move(entry));
	}
}

const char *event_name(Kind kind)
{
	switch (kind) {
	case Kind::store:
		return "store";
	case Kind::clflush:
		return "clflush";
	case Kind::locked:
		return "locked instruction";
	case Kind::msync:
		return "msync";
	default:
		return "fence";
	}
}

CrashNote note_place(const Scene &scene, Legend &legend)
{
	const std::vector<Event> &events = scene.trace->events;
	CrashNote note;

	note.phase = "return";
	if (scene.point.place == Point::Place::after_return) {
		note.where = "after the call returned";
		note.thread = events[scene.point.events - 1].thread;
		return note;
	}
	if (scene.point.place == Point::Place::end) {
		note.where = scene.owner ? "at the end of recovery" : "at the end";
		if (scene.owner)
			note.phase = legend.phase(events.back().phase);
		return note;
	}

	const Event &next = events[scene.point.events];
	note.thread = next.thread;
	if (is_marker(next.kind)) {
		const std::string text(scene.trace->text(next));

		note.where = next.kind == Kind::marker ? "before the marker \"" + text + "\""
						       : "before " + text;
		return note;
	}
	note.site = legend.site(next.site);
	note.phase = legend.phase(next.phase);
	note.where = std::string(scene.point.place == Point::Place::inside ? "inside" : "before") +
		     " the " + event_name(next.kind) + " at " + note.site.label();
	return note;
}

void add_fault_site(Failure &failure, std::optional<uint32_t> fault_site, Legend &legend)
{
	if (!fault_site)
		return;

	Site site = legend.site(*fault_site);
	/* Where a loop is stopped is chance, so a hang is not grouped by it. */
	if (failure.violation.rule == "hang") {
		failure.violation.found += ", in " + site.function;
		return;
	}
	failure.violation.found += ", at " + site.label() + " in " + site.function;
	failure.cause = failure.violation.rule + "|" + site.label();
}

} // namespace

Failure explain(Replayer &replayer, const Replay &replay, Legend &legend)
{
	const Scene &first = replay.scenes.front();
	Failure failure;

	if (!replay.violation)
		throw std::logic_error("a state that passes has nothing to explain");
	failure.violation = *replay.violation;
	failure.state = replay.state;
	failure.cause = failure.violation.rule;
	failure.output = replay.outcome->output;
	failure.markers = last_markers(*first.trace, first.point.events);
	failure.marker_count = replayer.moment().labels;
	failure.call = call_at(*first.trace, first.point, replayer.moment());
	for (uint32_t call : replayer.moment().running)
		if (auto note = find_call(*first.trace, first.point.events, call))
			failure.running.push_back(*note);

	for (size_t crash = 0; crash < replay.scenes.size(); crash++) {
		const Trace &trace = *replay.scenes[crash].trace;
		CrashNote note = note_place(replay.scenes[crash], legend);
		const std::map<uint32_t, Loss> lost = by_store(replay.state[crash].lost);
		const std::set<uint32_t> durable =
			durable_stores(replayer, replay, crash, failure.violation.rule);
		std::set<std::string> sites;

		for (const auto &[store, loss] : lost) {
			note.lost.push_back(note_store(trace, loss, legend));
			sites.insert(note.lost.back().site.label());
		}
		for (uint32_t store : durable)
			note.durable.push_back(
				note_store(trace, whole_store(trace, store), legend));
		add_timeline(note, replay.scenes[crash], lost, durable, replayer.rules(), legend);

		/* A bug in recovery is the same bug whichever crash came first. */
		if (crash + 1 == replay.scenes.size()) {
			failure.cause +=
				"|" + (note.site.file.empty() ? note.phase : note.site.label());
			for (const std::string &site : sites)
				failure.cause += "|" + site;
		}
		failure.crashes.push_back(std::move(note));
	}
	add_fault_site(failure, replay.outcome->fault_site, legend);
	return failure;
}

Failure explain_run(const Trace &trace, Violation violation, std::optional<uint32_t> fault_site,
		    Legend &legend)
{
	Failure failure;

	failure.call = find_call(trace, trace.events.size(), violation.call);
	failure.cause = violation.rule + "|run";
	/* Only the operation, as shrinking keeps the cause and arguments differ between workloads.
	 */
	if (failure.call)
		failure.cause += "|" + failure.call->text.substr(0, failure.call->text.find(' '));
	failure.violation = std::move(violation);
	add_fault_site(failure, fault_site, legend);
	return failure;
}

} // namespace crashgen
