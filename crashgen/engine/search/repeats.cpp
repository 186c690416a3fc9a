// SPDX-License-Identifier: MIT
#include "engine/search/repeats.h"

#include <charconv>
#include <map>

#include "engine/trace/patterns.h"

namespace crashgen {
namespace {

uint64_t hash_text(uint64_t state, std::string_view text)
{
	return hash_bytes(state, text.data(), text.size());
}

/* Paths are numbered in the order in which they come. */
using PathNumbers = std::map<std::string_view, uint64_t>;

uint64_t outline_of_word(std::string_view word, PathNumbers &paths)
{
	const auto number_of = [&](std::string_view path) {
		return paths.try_emplace(path, paths.size()).first->second;
	};
	uint64_t number = 0;

	if (const size_t slash = word.rfind('/'); slash != std::string_view::npos) {
		const uint64_t folder = number_of(word.substr(0, slash));

		return combine(folder, number_of(word));
	}

	const auto [rest, error] = std::from_chars(word.data(), word.data() + word.size(), number);
	if (error != std::errc())
		return hash_text(0, word);
	/* What follows is a unit, as in 4k. */
	return hash_text(combine(magnitude_of(number), number % word_size == 0),
			 word.substr(rest - word.data()));
}

/* Of the last of @texts, and @context before it. */
uint64_t outline_of_calls(const std::vector<std::string_view> &texts, size_t context)
{
	PathNumbers paths;
	uint64_t hash = 0;

	for (size_t i = texts.size() - std::min(texts.size(), context + 1); i < texts.size(); i++) {
		for (size_t at = 0, end = 0; at < texts[i].size(); at = end + 1) {
			end = std::min(texts[i].find(' ', at), texts[i].size());
			hash = combine(hash, outline_of_word(texts[i].substr(at, end - at), paths));
		}
	}
	return hash;
}

bool has_threads(const Trace &trace)
{
	return std::any_of(trace.events.begin(), trace.events.end(), [](const Event &event) {
		return event.kind == Kind::call_begin && event.thread;
	});
}

} // namespace

Repeats::Repeats(const Trace &trace, const Rules &rules, Image &image, Legend &legend,
		 const RepeatOptions &options, Signatures &signatures)
	: trace_(trace), rules_(rules), image_(image), options_(options), signatures_(signatures),
	  mode_(hash_text(0, options.mode)),
	  site_hash_([&legend,
		      hashes = std::unordered_map<uint32_t, uint64_t>()](uint32_t site) mutable {
		  auto [entry, is_new] = hashes.try_emplace(site);

		  if (is_new)
			  entry->second = legend.site_hash(site);
		  return entry->second;
	  })
{
	if (!has_threads(trace))
		read_calls();
}

void Repeats::read_calls()
{
	Model model(trace_, rules_, image_);
	std::vector<std::string_view> texts;
	std::vector<std::pair<uint32_t, uint64_t>> shapes; /* of the points of the call in hand */
	std::set<uint64_t> met;
	size_t begin = 0;

	for (size_t at = 0; model.next();) {
		const Point &point = model.point();

		for (; at < point.events; at++) {
			if (trace_.events[at].kind != Kind::call_begin)
				continue;
			texts.push_back(trace_.text(trace_.events[begin = at]));
			shapes.clear();
		}
		shapes.emplace_back(point.number, shape_at(trace_, model, site_hash_));
		if (point.place != Point::Place::after_return || texts.empty())
			continue;

		Call call{hash_text(mode_, texts.back().substr(0, texts.back().find(' '))),
			  combine(combine(mode_, outline_of_calls(texts, options_.context)),
				  stores_of(begin, at)),
			  point.number, trace_.events[begin].offset};
		for (const auto &[number, shape] : std::exchange(shapes, {})) {
			call.signature = combine(call.signature, shape);
			call_of_point_[number] = calls_.size();
		}
		call.is_repeat =
			!met.insert(call.signature).second || options_.known.count(call.signature);
		calls_.push_back(call);
	}
}

/* The order between two fences is left out, so that a loop's length matters only roughly. */
uint64_t Repeats::stores_of(size_t begin, size_t end)
{
	std::map<uint64_t, uint64_t> times;
	uint64_t hash = 0;

	for (size_t i = begin; i < end; i++) {
		const Event &event = trace_.events[i];
		const uint64_t way = is_store(event.kind) ? outline_of(event)
							  : static_cast<uint64_t>(event.kind);

		/* A recorder may tell there which way the call took through its code. */
		if (event.kind == Kind::call_return && event.length)
			hash = hash_text(hash, trace_.text(event));
		if (!is_marker(event.kind))
			times[combine(site_hash_(event.site), way)]++;
		if (is_store(event.kind) || is_flush(event.kind))
			continue;
		for (const auto &[what, count] : std::exchange(times, {}))
			hash = combine(combine(hash, what), magnitude_of(count));
	}
	return hash;
}

void Repeats::survey(Observer &observer, unsigned int depth)
{
	Model model(trace_, rules_, image_);

	for (const Call &call : calls_)
		signatures_.surveyed.insert(call.signature);
	while (depth > 1 && model.next()) {
		const uint32_t point = model.point().number;

		/* The first point comes before any call. */
		if (point && (!is_return(point) || is_repeat(point)))
			continue;
		observer.heed_interrupt();

		const std::shared_ptr<Check> check = observer.ask(image_, {});
		const Outcome &outcome = observer.wait(*check);
		/* The search will report it, and need not wait for a second. */
		if (outcome.fault)
			return;
		for (const RecoveryPoint &inner : points_of(outcome.recovery))
			signatures_.surveyed.insert(signature_in_recovery(point, inner.shape));
	}
}

const Repeats::Call *Repeats::call_at(uint32_t point) const
{
	const auto found = call_of_point_.find(point);

	return found == call_of_point_.end() ? nullptr : &calls_[found->second];
}

bool Repeats::is_repeat(uint32_t point) const
{
	const Call *call = call_at(point);

	return call && call->is_repeat;
}

bool Repeats::is_return(uint32_t point) const
{
	const Call *call = call_at(point);

	return call && call->last_point == point;
}

void Repeats::fail(uint32_t point)
{
	/* Each repeat is checked after its return, so it need not share the blame for that. */
	if (const Call *call = call_at(point); call && !call->is_repeat)
		settle(point, call->signature, true);
}

void Repeats::end(uint32_t point)
{
	const Call *call = call_at(point);

	if (!is_return(point))
		return;
	signatures_.calls++;
	signatures_.repeated_calls += call->is_repeat;
	if (!skips(call->signature))
		settle(point, call->signature, false);
}

const std::vector<RecoveryPoint> &Repeats::points_of(const Trace &recovery)
{
	const auto [entry, is_new] = recoveries_.try_emplace(layout_of_stores(recovery));

	if (is_new)
		for (Model model(recovery, rules_, image_, 1); model.next();)
			entry->second.push_back(
				{model.point(), shape_at(recovery, model, site_hash_)});
	return entry->second;
}

uint64_t Repeats::signature_in_recovery(uint32_t point, uint64_t shape) const
{
	const Call *call = call_at(point);

	return combine(shape, call ? call->name : mode_);
}

bool Repeats::skips(uint64_t signature)
{
	if (!options_.known.count(signature))
		return false;
	signatures_.skipped.insert(signature);
	return true;
}

void Repeats::settle(uint32_t point, uint64_t signature, bool failed)
{
	const Call *call = call_at(point);

	signatures_.searched.insert(signature);
	if (failed)
		signatures_.failed.emplace(signature, call ? call->number : 0);
}

} // namespace crashgen
