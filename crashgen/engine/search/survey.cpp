// SPDX-License-Identifier: MIT
#include "engine/search/survey.h"

#include <unordered_map>
#include <utility>

#include "engine/search/coverage.h"

namespace crashgen {
namespace {

/* Null at the end. */
const Event *event_at(const Trace &trace, const Point &point)
{
	if (point.place == Point::Place::end)
		return nullptr;
	return &trace.events[point.events - (point.place == Point::Place::after_return)];
}

uint64_t stack_at(const Trace &trace, const Point &point, const SiteHash &hash = {})
{
	const Event *event = event_at(trace, point);

	if (!event)
		return 0;

	const auto kind = static_cast<uint64_t>(event->kind);
	if (!hash)
		return combine(kind, event->site);
	return combine(kind, is_marker(event->kind) ? 0 : hash(event->site));
}

} // namespace

uint64_t shape_at(const Trace &trace, const Model &model, const SiteHash &hash)
{
	const Event *event = event_at(trace, model.point());
	uint64_t shape = stack_at(trace, model.point(), hash);
	std::vector<uint64_t> origins;

	model.each_origin([&](uint16_t thread, uint32_t site, bool is_fresh) {
		const bool is_foreign = event && thread != event->thread;
		const uint64_t name = hash ? hash(site) : site;

		origins.push_back(name << 2 | uint64_t{is_foreign} << 1 | is_fresh);
	});
	std::sort(origins.begin(), origins.end());
	for (auto first = origins.begin(); first != origins.end();) {
		const auto end = std::upper_bound(first, origins.end(), *first);
		const bool is_fresh = *first & 1;

		/* The older ones are not counted, since those that are never flushed pile up. */
		shape = combine(combine(shape, *first),
				is_fresh ? __builtin_clzll(end - first) : 0);
		first = end;
	}
	return shape;
}

Survey survey(const Trace &trace, const Rules &rules, Image &image, const MarkedRegion &region)
{
	const std::vector<Stretch> stretches = stretches_of(region, trace);
	auto stretch = stretches.begin();
	std::unordered_map<uint64_t, size_t> last_size; /* in flight, by stack */
	uint64_t previous = 0, second_previous = 0;
	Model model(trace, rules, image);
	Survey found;

	while (model.next()) {
		const Point &point = model.point();
		std::optional<uint32_t> cut;

		for (; stretch != stretches.end() && stretch->last < point.events; ++stretch)
			cut = static_cast<uint32_t>(stretch->last);
		if (stretch != stretches.end() && stretch->first <= point.events) {
			cut.reset();
		} else if (!cut) {
			found.outside++;
			continue;
		}

		const uint64_t stack = stack_at(trace, point);
		const uint64_t shape = combine(shape_at(trace, model), cut.has_value());
		const size_t size = model.fragments_in_flight();
		const bool grew = std::exchange(last_size[stack], size) < size;

		found.points.push_back(
			{point.number, phase_at(trace, point, false), stack, shape,
			 combine(combine(combine(shape, previous), second_previous), grew), cut});
		second_previous = std::exchange(previous, shape);
	}
	return found;
}

} // namespace crashgen
