// SPDX-License-Identifier: MIT
#include "engine/model/model.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

namespace crashgen {
namespace {

constexpr size_t few_flushes = 256;
constexpr size_t few_fragments = 4;
constexpr unsigned int few_points = 2;

bool is_wide(const Event &store)
{
	return store.offset % 8 + store.length > 8 ||
	       (store.element && store.length > store.element);
}

/* eADR covers the processor's caches, and not what a file system has yet to commit. */
bool is_durable_at_once(const Event &event, Domain domain)
{
	return domain == Domain::eadr && event.kind == Kind::store &&
	       event.thread != file_system_thread;
}

} // namespace

Model::Model(const Trace &trace, const Rules &rules, Image &image, uint8_t crash)
	: trace_(trace), rules_(rules), image_(image), scope_(image), crash_(crash),
	  dormant_(trace), news_(!crash)
{
}

bool Model::next()
{
	while (at_ < trace_.events.size()) {
		const Event &event = trace_.events[at_];

		if (rules_.dropped && !has_payload(event.kind) && rules_.dropped(event)) {
			at_++;
			continue;
		}
		if (!stopped_ && stop_before(event)) {
			stopped_ = true;
			return true;
		}
		execute(event);
		stopped_ = false;
		at_++;
		if (event.kind == Kind::call_return)
			return stop(Point::Place::after_return);
	}
	return news_ && stop(Point::Place::end);
}

InFlight &Model::in_flight()
{
	wake(0, UINT64_MAX);
	unseen_ = 0;
	return in_flight_;
}

void Model::each_origin(const std::function<void(uint16_t, uint32_t, bool)> &visit) const
{
	uint32_t last = UINT32_MAX;

	for (const auto &[origin, count] : dormant_.origins())
		visit(origin.first, origin.second, false);
	for (const Fragment &fragment : in_flight_.fragments()) {
		if (std::exchange(last, fragment.store) == fragment.store)
			continue;

		const Event &store = trace_.events[fragment.store];
		const bool is_fresh = fragment.store >= first_fresh_;

		if (!is_fresh || fragment.line == line_of(store.offset))
			visit(store.thread, store.site, is_fresh);
	}
}

void Model::wake(uint64_t begin, uint64_t end)
{
	std::vector<Fragment> woken;

	dormant_.wake(begin, end, woken);
	in_flight_.put_back(std::move(woken));
}

void Model::add_next_store()
{
	const bool tears = rules_.tears && rules_.tears(trace_.events[at_]);

	in_flight_.add(trace_, at_, crash_, tears ? word_size : rules_.unit);
}

Kind Model::effect_of(const Event &event) const
{
	bool is_weak = event.kind == Kind::clflush && rules_.domain == Domain::weak_clflush;

	return is_weak ? Kind::clflushopt : event.kind;
}

bool Model::stop(Point::Place place)
{
	in_flight_.sort();
	first_fresh_ = point_.events;
	point_ = {points_++, at_, place};
	news_ = false;
	unseen_++;
	return true;
}

bool Model::stop_before(const Event &event)
{
	/* A crash in a recovery that has stored nothing is the crash before it over again. */
	bool repeats = crash_ && !stored_;

	switch (effect_of(event)) {
	case Kind::store:
		if (!is_durable_at_once(event, rules_.domain))
			return false;
		if (!is_wide(event))
			return !repeats && stop(Point::Place::before);
		add_next_store();
		return stop(Point::Place::inside);
	case Kind::clflush:
	case Kind::fence:
	case Kind::locked:
	case Kind::msync:
		return !repeats && stop(Point::Place::before);
	case Kind::call_begin:
	case Kind::marker:
		return news_ && stop(Point::Place::before);
	default:
		return false;
	}
}

void Model::execute(const Event &event)
{
	switch (effect_of(event)) {
	case Kind::stream:
		wake(event.offset, event.offset + event.length);
		[[fallthrough]];
	case Kind::store:
		if (!stopped_ || point_.place != Point::Place::inside)
			add_next_store();
		if (is_durable_at_once(event, rules_.domain)) {
			write_back(at_);
			retire();
		}
		stored_ = news_ = true;
		break;
	case Kind::clwb:
	case Kind::clflushopt:
		flushes_.push_back(at_);
		break;
	case Kind::clflush:
		write_back(at_);
		retire();
		news_ |= stored_;
		break;
	case Kind::msync:
		flushes_.push_back(at_);
		[[fallthrough]];
	case Kind::fence:
	case Kind::locked:
		drain(event.thread);
		retire();
		news_ |= stored_;
		break;
	default:
		news_ = true;
	}
}

/* Keeps the cached stores to the lines of event @flush that are no newer than it. */
void Model::write_back(uint32_t flush)
{
	const Event &event = trace_.events[flush];
	const std::vector<Fragment> &fragments = in_flight_.fragments();

	if (!event.length)
		return;
	wake(event.offset, event.offset + event.length);
	in_flight_.sort();

	/* Newest first: each line's first keep() then does the work for all of that line. */
	size_t first = in_flight_.lower_bound(line_of(event.offset));
	for (size_t i = in_flight_.lower_bound(event.offset + event.length); i-- > first;)
		if (!fragments[i].streamed && fragments[i].store <= flush)
			in_flight_.keep(i, whole_line);
}

/* A thread's last flush of a range does the work of its earlier ones. */
void Model::drop_repeated_flushes()
{
	std::set<std::tuple<uint16_t, uint64_t, uint64_t>> later;
	auto repeated = [&](uint32_t flush) {
		const Event &event = trace_.events[flush];

		return !later.emplace(event.thread, event.offset, event.length).second;
	};

	flushes_.erase(flushes_.begin(),
		       std::remove_if(flushes_.rbegin(), flushes_.rend(), repeated).base());
}

void Model::drain(uint16_t thread)
{
	const std::vector<Fragment> &fragments = in_flight_.fragments();
	std::vector<Fragment> woken;
	size_t waiting = 0;

	in_flight_.sort();
	if (flushes_.size() > few_flushes)
		drop_repeated_flushes();
	/* All at once, since each waking moves the fragments that are awake. */
	for (uint32_t flush : flushes_)
		if (const Event &event = trace_.events[flush]; event.thread == thread)
			dormant_.wake(event.offset, event.offset + event.length, woken);
	in_flight_.put_back(std::move(woken));
	for (uint32_t flush : flushes_) {
		if (trace_.events[flush].thread == thread)
			write_back(flush);
		else
			flushes_[waiting++] = flush;
	}
	flushes_.resize(waiting);
	for (size_t i = 0; i < fragments.size(); i++)
		if (fragments[i].streamed && trace_.events[fragments[i].store].thread == thread)
			in_flight_.keep(i, whole_line);
}

/* Moves the kept units from flight into the image. */
void Model::retire()
{
	in_flight_.apply(image_);
	if (crash_)
		for (const Fragment &fragment : in_flight_.fragments())
			if (fragment.kept)
				durable_.push_back({fragment.line, fragment.kept});
	in_flight_.remove_kept();
	if (unseen_ > few_points && in_flight_.fragments().size() > few_fragments)
		dormant_.add(in_flight_.take_cached_lines());
}

} // namespace crashgen
