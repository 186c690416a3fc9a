// SPDX-License-Identifier: MIT
#include "record/builtin/cutter.h"

#include <algorithm>
#include <set>

namespace crashgen {
namespace {

/* About as many places as a call on one small file has to die at. */
constexpr uint64_t usual_offers = 48;
constexpr uint64_t choices_a_point = 2;

uint64_t count_points(const Trace &trace, const Rules &rules, Image &image)
{
	uint64_t points = 0;

	for (Model model(trace, rules, image); model.next();)
		points++;
	return points;
}

std::set<uint64_t> lines_stored(const Trace &trace)
{
	std::set<uint64_t> lines;

	for (const Event &event : trace.events)
		for (uint64_t line = line_of(event.offset);
		     is_store(event.kind) && line < event.offset + event.length; line += line_size)
			lines.insert(lines.end(), line);
	return lines;
}

} // namespace

void Cutter::reset(uint64_t seed, Plan plan)
{
	plan_ = plan;
	random_ = Random(seed);
	cuts_ = 0;
	has_later_ = false;
	offers_left_ = 0;
}

void Cutter::die()
{
	siglongjmp(death_, 1);
}

void Cutter::die_in(const std::function<void()> &body)
{
	offers_left_ = 1 + (cuts_++ ? random_.below(usual_offers) : plan_.schedule);
	if (!sigsetjmp(death_, 0))
		body();
	else if (cuts_ == 1)
		has_later_ = true;
	offers_left_ = 0;
}

Cutter::Lines Cutter::crash_in(const Trace &trace, Image &image)
{
	const Rules rules{plan_.domain, nullptr};
	const uint64_t points = std::max<uint64_t>(count_points(trace, rules, image), 1);
	const uint64_t places = choices_a_point * points;
	const uint64_t place = cuts_++ ? random_.below(places) : plan_.schedule % places;
	Model model(trace, rules, image);
	Lines lines;

	if (cuts_ == 1)
		has_later_ = plan_.schedule + 1 < places;
	while (model.next() && model.point().number < place / choices_a_point)
		;
	if (place % choices_a_point)
		model.in_flight().choose_the_rest(random_, random_.next());
	model.in_flight().apply(image);
	for (const uint64_t line : lines_stored(trace))
		lines.emplace_back(line, image.read(line));
	return lines;
}

} // namespace crashgen
