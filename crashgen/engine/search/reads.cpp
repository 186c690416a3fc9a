// SPDX-License-Identifier: MIT
#include "engine/search/reads.h"

#include <bitset>

namespace crashgen {
namespace {

class Settler {
public:
	Settler(InFlight &in_flight, const Image &durable, uint64_t limit)
		: in_flight_(in_flight), fragments_(in_flight.fragments()), durable_(durable),
		  limit_(limit), settled_(fragments_.size())
	{
		for (const Fragment &fragment : fragments_) {
			if (fragment.open() & fragment.live) {
				lines_[fragment.line / line_size % filter_size] = true;
				pages_[fragment.line / page_size % filter_size] = true;
			}
		}
	}

	bool has_open_units() const { return pages_.any(); }
	bool done() const { return found_.size() > limit_; }
	std::vector<Dependence> take() { return std::move(found_); }

	/* Most accesses are small and far from any store in flight. */
	bool may_meet(uint64_t begin, uint64_t end) const
	{
		if (!pages_[begin / page_size % filter_size] && (begin ^ (end - 1)) < page_size)
			return false;
		return lines_[begin / line_size % filter_size] || (begin ^ (end - 1)) >= line_size;
	}

	void touch(uint64_t begin, uint64_t end, bool is_store, uint32_t access)
	{
		size_t i = in_flight_.lower_bound(line_of(begin));

		while (i < fragments_.size() && fragments_[i].line < end && !done()) {
			size_t next = in_flight_.end_of_line(i);
			uint64_t fresh = bytes_in(fragments_[i].line, begin, end) & ~settled_[i];

			settled_[i] |= fresh;
			if (fresh && !is_store)
				read(i, next, fresh, access);
			i = next;
		}
	}

private:
	static constexpr uint64_t page_size = 4096;
	static constexpr size_t filter_size = 4096;

	/* Fragments [first, end) are those of one line, of which @bytes are read. */
	void read(size_t first, size_t end, uint64_t bytes, uint32_t access)
	{
		Line seen = durable_.read(fragments_[first].line);

		for (size_t i = first; i < end; i++)
			fragments_[i].paint(seen, fragments_[i].kept & fragments_[i].live);
		for (size_t i = end; i-- > first;) {
			const Fragment &fragment = fragments_[i];
			uint64_t candidates = fragment.open() & fragment.live & bytes;
			Line other = seen;

			fragment.paint(other, candidates);
			for (uint64_t left = differing_bytes(seen, other); left;) {
				uint64_t unit = fragment.first_unit(left);

				found_.push_back({static_cast<uint32_t>(i), access, unit});
				in_flight_.lose(i, unit);
				left &= ~unit;
			}
			/* A kept unit hides the older ones under it. */
			bytes &= ~(fragment.kept & fragment.live);
		}
	}

	InFlight &in_flight_;
	const std::vector<Fragment> &fragments_;
	const Image &durable_;
	uint64_t limit_;
	/* Where the open units lie, modulo the size. */
	std::bitset<filter_size> lines_;
	std::bitset<filter_size> pages_;
	/* At the first fragment of each line, its bytes that have been read or overwritten. */
	std::vector<uint64_t> settled_;
	std::vector<Dependence> found_;
};

} // namespace

std::vector<Dependence> settle_reads(InFlight &in_flight, const Image &durable,
				     const Outcome &outcome, uint64_t limit)
{
	if (in_flight.empty())
		return {};

	Settler settler(in_flight, durable, limit);
	if (!settler.has_open_units())
		return {};
	if (!outcome.accesses_known)
		settler.touch(0, durable.size(), false, 0);
	for (uint32_t i = 0; i < outcome.accesses.size(); i++) {
		Access access = outcome.accesses[i];
		uint64_t end = access.offset() + access.length();

		if (!settler.may_meet(access.offset(), end) || !access.length())
			continue;
		settler.touch(access.offset(), end, access.is_store(), i);
		if (settler.done())
			break;
	}
	return settler.take();
}

} // namespace crashgen
