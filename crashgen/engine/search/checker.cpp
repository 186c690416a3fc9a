// SPDX-License-Identifier: MIT
#include "engine/search/checker.h"

#include <algorithm>

namespace crashgen {
namespace {

/* Equal images come close together in a search, so a small cache gets nearly every hit. */
constexpr size_t cache_bytes = 16 << 20;

size_t weight(const Outcome &outcome)
{
	return sizeof(outcome) + outcome.observation.size() +
	       outcome.accesses.size() * sizeof(Access) + outcome.recovery.payloads.size() +
	       outcome.recovery.events.size() * sizeof(Event);
}

} // namespace

Observer::Result Observer::observe(const Image &image)
{
	auto found = cache_.find(image.digest());

	if (found != cache_.end())
		return {found->second, true};

	if (bytes_ > cache_bytes) {
		cache_.clear();
		bytes_ = 0;
	}

	auto outcome = std::make_shared<const Outcome>(checker_.check(image));
	bytes_ += weight(*outcome);
	cache_.emplace(image.digest(), outcome);
	return {outcome, false};
}

std::optional<Violation> Observer::judge(const Outcome &outcome, const Moment &moment)
{
	return outcome.fault ? outcome.fault : checker_.judge(outcome.observation, moment);
}

void advance(Moment &moment, const Trace &trace, size_t from, size_t to)
{
	for (size_t i = from; i < to; i++) {
		const Event &event = trace.events[i];
		auto call = static_cast<uint32_t>(event.offset);
		std::vector<uint32_t> &running = moment.running;

		if (event.kind == Kind::marker) {
			moment.labels.emplace_back(trace.text(event));
		} else if (event.kind == Kind::call_begin) {
			moment.markers.push_back({call, event.thread, false});
			running.push_back(call);
		} else if (event.kind == Kind::call_return) {
			moment.markers.push_back({call, event.thread, true});
			running.erase(std::remove(running.begin(), running.end(), call),
				      running.end());
			moment.returned++;
		}
	}
}

} // namespace crashgen
