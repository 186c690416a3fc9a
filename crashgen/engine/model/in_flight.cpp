// SPDX-License-Identifier: MIT
#include "engine/model/in_flight.h"

#include <algorithm>
#include <iterator>

#include "support/errors.h"

namespace crashgen {
namespace {

bool by_line(const Fragment &a, const Fragment &b)
{
	return a.line < b.line;
}

/* Follows the order from some units of one fragment, through its neighbours in one direction. */
class Closure {
public:
	Closure(const Fragment &start, uint64_t units)
		: line_(start.line), reached_(units), crash_(start.crash), cached_(!start.streamed)
	{
	}

	bool concerns(const Fragment &next) const
	{
		return next.line == line_ && next.crash == crash_;
	}

	/* The units of @next that are ordered with one reached so far. */
	uint64_t reach(const Fragment &next)
	{
		uint64_t units = next.bytes;

		if (!cached_ || next.streamed)
			units &= next.units(next.bytes & reached_);
		reached_ |= units;
		cached_ |= units && !next.streamed;
		return units;
	}

private:
	uint64_t line_;
	uint64_t reached_;
	uint8_t crash_;
	bool cached_;
};

} // namespace

uint8_t seams_of(const Event &store)
{
	unsigned int seams = 0;

	for (unsigned int at = 1; store.element && at < 8; at++)
		if (at % store.element == store.offset % store.element)
			seams |= 1U << at;
	return seams;
}

void Fragment::paint(Line &onto, uint64_t which) const
{
	if (which == whole_line) {
		std::memcpy(onto.data(), data, line_size);
		return;
	}
	for_each_run(which, [&](unsigned int at, unsigned int count) {
		std::memcpy(&onto[at], data + (at - first), count);
	});
}

size_t InFlight::lower_bound(uint64_t line) const
{
	auto below = [line](const Fragment &fragment) { return fragment.line < line; };

	return std::partition_point(fragments_.begin(), fragments_.end(), below) -
	       fragments_.begin();
}

size_t InFlight::end_of_line(size_t index) const
{
	size_t end = index + 1;

	while (end < fragments_.size() && fragments_[end].line == fragments_[index].line)
		end++;
	return end;
}

size_t InFlight::end_of_tied_lines(size_t index) const
{
	uint64_t end = fragments_[index].line + line_size;

	for (; index < fragments_.size() && fragments_[index].line < end; index++)
		if (fragments_[index].is_sector())
			end = std::max(end, fragments_[index].sector_end());
	return index;
}

size_t InFlight::find(const Fragment &copy) const
{
	size_t index = lower_bound(copy.line);

	while (fragments_.at(index).store != copy.store || fragments_[index].crash != copy.crash)
		index++;
	return index;
}

void InFlight::keep(size_t index, uint64_t bytes)
{
	uint64_t units = fragments_[index].units(bytes) & fragments_[index].open();
	Closure closure(fragments_[index], units);

	if (fragments_[index].is_sector() && units)
		return keep_sector(index);
	fragments_[index].kept |= units;
	for (size_t i = index; units && i > 0 && closure.concerns(fragments_[i - 1]); i--) {
		if (!streams_ && fragments_[i - 1].kept == fragments_[i - 1].bytes)
			break;
		if (fragments_[i - 1].is_sector())
			return keep(i - 1, whole_line);
		fragments_[i - 1].kept |= closure.reach(fragments_[i - 1]);
	}
}

void InFlight::lose(size_t index, uint64_t bytes)
{
	uint64_t units = fragments_[index].units(bytes) & fragments_[index].open();
	Closure closure(fragments_[index], units);

	if (fragments_[index].is_sector() && units)
		return lose_sector(index);
	fragments_[index].lost |= units;
	for (size_t i = index + 1;
	     units && i < fragments_.size() && closure.concerns(fragments_[i]); i++) {
		if (!streams_ && fragments_[i].lost == fragments_[i].bytes)
			break;
		if (fragments_[i].is_sector())
			return lose(i, whole_line);
		fragments_[i].lost |= closure.reach(fragments_[i]);
	}
}

void InFlight::keep_sector(size_t index)
{
	const Fragment &unit = fragments_[index];

	for (size_t i = lower_bound(unit.sector());
	     i < fragments_.size() && fragments_[i].line < unit.sector_end(); i++) {
		Fragment &other = fragments_[i];

		if (other.crash != unit.crash || other.store > unit.store)
			continue;
		if (other.is_sector() && other.span() > unit.span() && other.open())
			keep_sector(i);
		other.kept = other.bytes;
	}
}

void InFlight::lose_sector(size_t index)
{
	const Fragment &unit = fragments_[index];

	for (size_t i = lower_bound(unit.sector());
	     i < fragments_.size() && fragments_[i].line < unit.sector_end(); i++) {
		Fragment &other = fragments_[i];

		if (other.crash != unit.crash || other.store < unit.store)
			continue;
		if (other.is_sector() && other.span() > unit.span() && other.open())
			lose_sector(i);
		other.lost = other.bytes;
	}
}

void InFlight::keep_the_rest()
{
	for (Fragment &fragment : fragments_)
		fragment.kept |= fragment.open();
}

void InFlight::lose_the_rest()
{
	for (Fragment &fragment : fragments_)
		fragment.lost |= fragment.open();
}

/*
 * Bugs hide at every grain and density. The rounds go by units and by fragments in turn. The first
 * two lose a half, and the later ones lose or keep as little as a sixteenth.
 *
 * A lost store takes the newer ones of its line with it, so coin tosses alone would seldom reach
 * far into a line of many stores. Half of such lines are first kept up to a store drawn evenly.
 */
void InFlight::choose_the_rest(Random &random, uint64_t round)
{
	bool by_unit = round % 2 == 0;
	bool mostly_kept = random.below(2);
	uint64_t thinning = round < 2 ? 0 : random.below(4);

	for (size_t i = 0; i < fragments_.size();) {
		size_t end = end_of_line(i);

		if (end - i > 1 && random.below(2))
			keep(i + random.below(end - i - 1), whole_line);
		for (; i < end; i++) {
			if (fragments_[i].is_sector() && !fragments_[i].open())
				continue;

			uint64_t bits = random.next();
			for (uint64_t n = 0; n < thinning; n++)
				bits &= random.next();
			bits = by_unit ? bits : -(bits & 1);
			lose(i, (mostly_kept ? bits : ~bits) & fragments_[i].unit_starts());
			keep(i, whole_line);
		}
	}
}

void InFlight::reopen()
{
	for (Fragment &fragment : fragments_)
		fragment.kept = fragment.lost = 0;
}

uint64_t InFlight::open_units() const
{
	uint64_t count = 0, of_sectors = 0; /* each line of one adds its share of a large sector */

	for (const Fragment &fragment : fragments_) {
		const uint64_t open = fragment.open() & fragment.live;

		if (fragment.is_sector())
			of_sectors += open ? line_size * large_sector_size / fragment.span() : 0;
		else
			count += fragment.count_units(open);
	}
	return count + (of_sectors + large_sector_size - 1) / large_sector_size;
}

void InFlight::apply(Image &image) const
{
	invariant(sorted_ == fragments_.size());
	for (size_t i = 0; i < fragments_.size();) {
		if (!(fragments_[i].kept & fragments_[i].live)) {
			i++;
			continue;
		}

		uint64_t line = fragments_[i].line;
		Line bytes = image.read(line);
		for (size_t end = end_of_line(i); i < end; i++) {
			invariant(!(fragments_[i].kept & fragments_[i].lost));
			fragments_[i].paint(bytes, fragments_[i].kept & fragments_[i].live);
		}
		image.write(line, bytes);
	}
}

void InFlight::add(const Trace &trace, uint32_t store, uint8_t crash, uint64_t unit)
{
	const Event &event = trace.events[store];
	const uint64_t end = event.offset + event.length;
	const uint8_t seams = seams_of(event);
	const auto covers = [&](uint64_t at, uint64_t size) {
		const uint64_t sector = at & ~(size - 1);

		return event.kind == Kind::stream && unit >= size && sector >= event.offset &&
		       sector + size <= end;
	};

	streams_ |= event.kind == Kind::stream;
	for (uint64_t at = event.offset; at < end; at = line_of(at) + line_size) {
		const uint64_t bytes = bytes_in(line_of(at), at, end);
		const uint8_t own = covers(at, large_sector_size) ? Fragment::of_large_sector
				    : covers(at, sector_size)     ? Fragment::of_sector
								  : seams;

		fragments_.push_back({line_of(at), bytes, bytes, 0, 0,
				      trace.data(event) + (at - event.offset), store,
				      static_cast<uint8_t>(at % line_size), crash,
				      event.kind == Kind::stream, own});
	}
}

void InFlight::sort()
{
	auto added = fragments_.begin() + static_cast<ptrdiff_t>(sorted_);

	if (!std::is_sorted(added, fragments_.end(), by_line))
		std::stable_sort(added, fragments_.end(), by_line);
	std::inplace_merge(fragments_.begin(), added, fragments_.end(), by_line);
	sorted_ = fragments_.size();
}

void InFlight::remove_kept()
{
	size_t left = 0;

	for (Fragment &fragment : fragments_) {
		fragment.bytes &= ~fragment.kept;
		fragment.live &= ~fragment.kept;
		fragment.kept = 0;
		if (fragment.bytes)
			fragments_[left++] = fragment;
	}
	fragments_.resize(left);
	sorted_ = left;
}

std::vector<Fragment> InFlight::take_cached_lines()
{
	std::vector<Fragment> taken;
	std::vector<Fragment> left;

	for (size_t i = 0; i < fragments_.size();) {
		const Fragment *first = &fragments_[i];
		const Fragment *end = fragments_.data() + (i = end_of_line(i));
		const bool streams =
			std::any_of(first, end, [](const Fragment &each) { return each.streamed; });
		std::vector<Fragment> &to = streams ? left : taken;

		to.insert(to.end(), first, end);
	}
	fragments_ = std::move(left);
	sorted_ = fragments_.size();
	return taken;
}

void InFlight::put_back(std::vector<Fragment> older)
{
	if (older.empty())
		return;
	std::stable_sort(older.begin(), older.end(), by_line);
	fragments_.insert(fragments_.begin(), older.begin(), older.end());
	sorted_ = older.size();
	sort();
}

InFlight InFlight::before(uint32_t end) const
{
	InFlight earlier;

	std::copy_if(fragments_.begin(), fragments_.end(), std::back_inserter(earlier.fragments_),
		     [end](const Fragment &fragment) { return fragment.store < end; });
	earlier.sorted_ = earlier.fragments_.size();
	earlier.streams_ = streams_;
	return earlier;
}

InFlight InFlight::under(const InFlight &newer, const std::vector<Overwrite> &durable) const
{
	InFlight older;

	/* It can be as large as a whole write, so it is made once and never moved. */
	older.fragments_.reserve(fragments_.size() + newer.fragments_.size());
	for (Fragment fragment : fragments_) {
		fragment.bytes = fragment.open();
		fragment.live &= fragment.bytes;
		fragment.kept = fragment.lost = 0;
		if (fragment.bytes)
			older.fragments_.push_back(fragment);
	}
	std::vector<Fragment> &open = older.fragments_;
	auto overwrite = [&](uint64_t line, uint64_t bytes, unsigned int crash) {
		for (size_t i = older.lower_bound(line); i < open.size() && open[i].line == line;
		     i++)
			if (open[i].crash < crash)
				open[i].live &= ~bytes;
	};
	/* What this crash kept of an earlier recovery is durable too, over the crashes before. */
	for (const Fragment &fragment : fragments_)
		if (fragment.crash && fragment.kept)
			overwrite(fragment.line, fragment.kept, fragment.crash);
	for (const Overwrite &write : durable)
		overwrite(write.line, write.bytes, UINT8_MAX + 1);

	/* A dead unit can still pass the order on between live ones, so only whole lines go. */
	size_t left = 0;
	for (size_t i = 0; i < open.size();) {
		size_t end = older.end_of_tied_lines(i);
		uint64_t live = 0;

		for (size_t j = i; j < end; j++)
			live |= open[j].live;
		for (; i < end; i++)
			if (live)
				open[left++] = open[i];
	}
	open.resize(left);

	older.sorted_ = left;
	open.insert(open.end(), newer.fragments_.begin(), newer.fragments_.end());
	older.sort();
	older.streams_ = streams_ || newer.streams_;
	return older;
}

} // namespace crashgen
