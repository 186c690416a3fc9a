// SPDX-License-Identifier: MIT
#include "engine/search/sampler.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace crashgen {
namespace {

/* The states that are held back: this many or this part of the budget, but half at most. */
constexpr uint64_t least_reserve = 16;
constexpr uint64_t reserve_part = 16;

struct Part {
	size_t fragment;
	uint64_t bytes;
};

/* What is kept or lost as one. */
using Group = std::vector<Part>;

std::vector<Group> whole_stores(const InFlight &in_flight)
{
	std::map<std::pair<uint8_t, uint32_t>, Group, std::greater<>> newest_first;
	std::vector<std::pair<uint64_t, Group>> sized;
	std::vector<Group> stores;

	for (size_t i = 0; i < in_flight.fragments().size(); i++) {
		const Fragment &fragment = in_flight.fragments()[i];

		if (!fragment.live)
			continue;

		/* One line stands for its sector. */
		Group &group = newest_first[{fragment.crash, fragment.store}];
		if (!fragment.is_sector() || group.empty() ||
		    in_flight.fragments()[group.back().fragment].line < fragment.sector())
			group.push_back({i, fragment.live});
	}
	for (auto &[store, group] : newest_first) {
		uint64_t words = 0;

		for (const Part &part : group) {
			const Fragment &fragment = in_flight.fragments()[part.fragment];

			words += fragment.is_sector() ? fragment.span() / word_size
						      : count_words(part.bytes);
		}
		sized.emplace_back(words, std::move(group));
	}
	std::stable_sort(sized.begin(), sized.end(),
			 [](const auto &a, const auto &b) { return a.first < b.first; });
	stores.reserve(sized.size());
	for (auto &[words, group] : sized)
		stores.push_back(std::move(group));
	return stores;
}

/* Up to about @limit lines or units. Each store goes from its ragged ends inward. */
std::vector<Group> split(const InFlight &in_flight, const std::vector<Group> &stores,
			 bool into_units, uint64_t limit)
{
	std::vector<Group> pieces;

	for (const Group &store : stores) {
		for (size_t n = 0; n < store.size() && pieces.size() < limit; n++) {
			const Part &part = store[n % 2 ? n / 2 : store.size() - 1 - n / 2];
			const Fragment &fragment = in_flight.fragments()[part.fragment];

			if (!into_units) {
				pieces.push_back({part});
				continue;
			}
			if (fragment.is_sector()) /* It has had its turn as a line. */
				continue;
			for (uint64_t left = part.bytes; left; left &= ~fragment.first_unit(left))
				pieces.push_back({{part.fragment, fragment.first_unit(left)}});
		}
	}
	return pieces;
}

/* Leaves the items before @from in place. std::shuffle differs from one library to the next. */
template <typename Item>
void shuffle(std::vector<Item> &items, size_t from, Random &random)
{
	for (size_t i = from; i + 1 < items.size(); i++)
		std::swap(items[i], items[i + random.below(items.size() - i)]);
}

/* The first @count numbers of @width bits that have half of them set, or as many as there are. */
std::vector<uint32_t> half_full(unsigned int width, size_t count)
{
	std::vector<uint32_t> numbers;

	for (uint64_t bits = 0; bits >> width == 0 && numbers.size() < count; bits++)
		if (__builtin_popcountll(bits) == static_cast<int>(width / 2))
			numbers.push_back(bits);
	return numbers;
}

class Sampler {
public:
	Sampler(InFlight &in_flight, uint64_t budget, const std::function<bool()> &visit)
		: in_flight_(in_flight), visit_(visit), left_(budget)
	{
	}

	/* What the stages may still spend. */
	uint64_t left() const { return left_ - reserve_; }

	void hold_back()
	{
		reserve_ = std::min(left_ / 2, std::max(least_reserve, left_ / reserve_part));
	}

	void release() { reserve_ = 0; }

	/*
	 * Lets the next stage spend one part in @parts of what is left. Repeats cost no budget, so
	 * they have a limit of their own.
	 */
	Sampler &stage(uint64_t parts)
	{
		floor_ = left_ - (left() + parts - 1) / parts;
		repeats_ = 4 * left_ + 64;
		return *this;
	}

	void alone(const std::vector<Group> &groups)
	{
		for (size_t i = 0; i < groups.size() && more(); i++)
			only(groups[i], {});
	}

	void all_but(const std::vector<Group> &groups)
	{
		for (size_t i = 0; i < groups.size() && more(); i++) {
			in_flight_.reopen();
			for (const Part &part : groups[i])
				in_flight_.lose(part.fragment, part.bytes);
			in_flight_.keep_the_rest();
			visit();
		}
	}

	void pairs(const std::vector<Group> &groups)
	{
		for (size_t i = 1; i < groups.size() && more(); i++)
			for (size_t j = 0; j < i && more(); j++)
				only(groups[i], groups[j]);
	}

	/*
	 * Each line draws a number of its own, and state n keeps the lines that have bit n set. All
	 * the numbers have equally many bits set, so of any two, each has a bit that the other
	 * lacks. Seven states thus serve 35 lines, and thirteen serve 1,716.
	 */
	void lines_against_each_other(Random &random)
	{
		const size_t fragments = in_flight_.fragments().size();
		std::vector<uint32_t> numbers;
		unsigned int width = 1;
		size_t lines = 0;

		for (size_t i = 0; i < fragments; i = in_flight_.end_of_tied_lines(i))
			lines++;
		while (numbers.size() < lines)
			numbers = half_full(++width, lines);
		shuffle(numbers, 0, random);
		for (unsigned int bit = 0; bit < width && more(); bit++) {
			in_flight_.reopen();
			for (size_t i = 0, line = 0; i < fragments; line++)
				for (size_t end = in_flight_.end_of_tied_lines(i); i < end; i++)
					if (numbers[line] >> bit & 1)
						in_flight_.keep(i, whole_line);
			in_flight_.lose_the_rest();
			visit();
		}
	}

	/* Goes on up to round @end. */
	void at_random(Random &random, uint64_t end)
	{
		for (; round_ < end && more(); round_++) {
			in_flight_.reopen();
			in_flight_.choose_the_rest(random, round_);
			visit();
		}
	}

private:
	bool more() const { return left_ > floor_ && repeats_; }
	void visit() { (visit_() ? left_ : repeats_)--; }

	void only(const Group &first, const Group &second)
	{
		in_flight_.reopen();
		for (const Group *group : {&first, &second})
			for (const Part &part : *group)
				in_flight_.keep(part.fragment, part.bytes);
		in_flight_.lose_the_rest();
		visit();
	}

	InFlight &in_flight_;
	const std::function<bool()> &visit_;
	uint64_t left_;
	uint64_t reserve_ = 0;
	uint64_t round_ = 0;
	uint64_t floor_ = 0;
	uint64_t repeats_ = 0;
};

} // namespace

void sample(InFlight &in_flight, uint64_t budget, Random &random,
	    const std::function<bool()> &visit,
	    const std::function<bool(uint32_t store)> &is_background)
{
	Sampler sampler(in_flight, budget, visit);
	const std::vector<Group> nothing(1);
	std::vector<Group> stores;
	std::vector<Group> background;

	for (Group &store : whole_stores(in_flight)) {
		const Fragment &first = in_flight.fragments()[store[0].fragment];
		bool late = is_background && !first.crash && is_background(first.store);

		(late ? background : stores).push_back(std::move(store));
	}
	sampler.stage(1).alone(nothing);
	sampler.stage(1).all_but(nothing);
	sampler.hold_back();

	if (uint64_t turns = (sampler.left() + 1) / 2; stores.size() > turns)
		shuffle(stores, (turns + 1) / 2, random);
	sampler.stage(2).alone(stores);
	sampler.stage(1).all_but(stores);
	sampler.stage(2).pairs(stores);

	/* One large copy could fill any budget at each of these stages, so each gets a share. */
	for (bool into_units : {false, true}) {
		const std::vector<Group> pieces =
			split(in_flight, stores, into_units, sampler.left());

		sampler.stage(3).alone(pieces);
		sampler.stage(2).all_but(pieces);
		sampler.stage(8).pairs(pieces);
	}
	sampler.stage(2).alone(background);

	sampler.release();
	sampler.stage(1).at_random(random, 1);
	sampler.stage(1).lines_against_each_other(random);
	sampler.stage(1).at_random(random, UINT64_MAX);
}

} // namespace crashgen
