// SPDX-License-Identifier: MIT
#include "extension.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

constexpr uint64_t huge_page = 2 << 20;
/* A write that crosses into the next huge page is followed this far past the file's end. */
constexpr uint64_t longest_crossing = 64 << 10;
/* A byte for each way, and the one that the write stores. */
constexpr uint64_t shortest_round = 4;

uint64_t round_up(uint64_t value, uint64_t unit)
{
	return (value + unit - 1) / unit * unit;
}

Way way_at(uint64_t turn)
{
	return static_cast<Way>(turn % 3);
}

} // namespace

Extensions::Extensions(const Workload &workload)
{
	/* No size or position exceeds the furthest named offset plus all relative moves. */
	uint64_t named = 0, moved = 0, inserted = 0;
	bool displaces = false; /* a size can fall, or a position can lie past the end */

	for (const Call &call : workload.calls) {
		for (const Step &step : call.steps) {
			const uint64_t offset = std::max<int64_t>(step.offset, 0);
			const uint64_t length = step.length;
			const bool places = step.op == Op::pwrite || step.op == Op::fallocate;

			if (places || step.truncates())
				named = std::max(named, offset + length);
			if (step.writes())
				moved += call.op == "fill" ? workload.image_size : length;
			if (step.op == Op::lseek)
				moved += offset;
			if (step.has_mode(FALLOC_FL_INSERT_RANGE))
				inserted += length;
			if (step.keeps()) {
				kept_ = std::max(kept_, offset + length);
				starts_.insert(offset / page_size * page_size);
			}
			displaces |= step.truncates() || step.shifts() || step.op == Op::lseek ||
				     (step.op == Op::open && (step.flags & O_TRUNC));
			if (!call.number)
				continue;
			if (step.writes())
				longest_write_ = std::max(longest_write_, length);
			if (places)
				reach_ = std::max(reach_, offset + length);
			if (step.op == Op::pwrite)
				starts_.insert(offset);
		}
	}
	if (displaces)
		reach_ = named + moved + inserted;
	if (kept_)
		kept_ = round_up(kept_ + inserted, page_size);
}

std::vector<Growth> Extensions::of(uint64_t size, uint64_t turn, bool keeps) const
{
	const uint64_t kept = keeps ? kept_ : 0;
	const uint64_t least = std::clamp(longest_write_, shortest_round, longest_crossing);
	const uint64_t furthest = std::max({size + least, size + longest_write_, reach_});
	const uint64_t end = std::max(
		kept, std::min(round_up(furthest, page_size), round_up(size + least, huge_page)));
	/*
	 * A file may own the rest of its last page, huge or not, and the pages that fallocate has
	 * kept. Further ones are fsck's to find.
	 */
	const bool large = size > huge_page;
	const uint64_t owned = large ? end : std::max(round_up(size, page_size), kept);

	if (owned == size)
		return {{way_at(turn), end}};

	std::vector<Growth> steps;
	uint64_t at = size;
	const auto add = [&](uint64_t to) { steps.push_back({way_at(turn++), at = to}); };
	const auto add_byte = [&] { add(at + (way_at(turn) == Way::write ? 2 : 1)); };

	if (owned - size < shortest_round)
		turn = 0;

	/* Wherever stale bytes can begin, two ways take a byte each, and the third goes on. */
	add_byte();
	add_byte();
	for (auto start = starts_.upper_bound(size);
	     start != starts_.end() && *start + shortest_round <= owned; ++start) {
		if (*start < at + 2)
			continue;
		add(*start);
		add_byte();
		add_byte();
	}

	/* Where the workload's own data may lie, each way also takes a long part. */
	if (const uint64_t stop = large ? owned : std::min(owned, std::max(reach_, kept));
	    stop >= at + 6) {
		const uint64_t third = (stop - at) / 3;

		add(at + third);
		add(at + third);
	}
	add(end);
	return steps;
}

} // namespace crashgen::fs
