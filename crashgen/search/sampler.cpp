// SPDX-License-Identifier: MIT
#include "search/sampler.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace crashgen {
namespace {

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

		if (fragment.live)
			newest_first[{fragment.crash, fragment.store}].push_back(
				{i, fragment.live});
	}
	for (auto &[store, group] : newest_first) {
		uint64_t words = 0;

		for (const Part &part : group)
			words += count_words(part.bytes);
		sized.emplace_back(words, std::move(group));
	}
	std::stable_sort(sized.begin(), sized.end(),
			 [](const auto &a, const auto &b) { return a.first < b.first; });
	stores.reserve(sized.size());
	for (auto &[words, group] : sized)
		stores.push_back(std::move(group));
	return stores;
}

/* Up to about @limit lines or words. Each store goes from its ends inward: ends are the ragged
 * part. */
std::vector<Group> split(const std::vector<Group> &stores, bool into_words, uint64_t limit)
{
	std::vector<Group> pieces;

	for (const Group &store : stores) {
		for (size_t n = 0; n < store.size() && pieces.size() < limit; n++) {
			const Part &part = store[n % 2 ? n / 2 : store.size() - 1 - n / 2];

			if (!into_words) {
				pieces.push_back({part});
				continue;
			}
			for (uint64_t left = part.bytes; left; left &= ~first_word(left))
				pieces.push_back({{part.fragment, first_word(left)}});
		}
	}
	return pieces;
}

class Sampler {
public:
	Sampler(InFlight &in_flight, uint64_t budget, const std::function<bool()> &visit)
		: in_flight_(in_flight), visit_(visit), left_(budget)
	{
	}

	uint64_t left() const { return left_; }

	/*
	 * Lets the next stage spend one part in @parts of what is left. Repeats cost no budget, so
	 * they have a limit of their own.
	 */
	Sampler &stage(uint64_t parts)
	{
		floor_ = left_ - (left_ + parts - 1) / parts;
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

	void at_random(Random &random)
	{
		while (more()) {
			in_flight_.reopen();
			in_flight_.choose_the_rest(random);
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
	sampler.stage(1).alone(stores);
	sampler.stage(1).all_but(stores);
	sampler.stage(2).pairs(stores);

	/* One large copy could fill any budget at each of these stages, so each gets a share. */
	for (bool into_words : {false, true}) {
		const std::vector<Group> pieces = split(stores, into_words, sampler.left());

		sampler.stage(3).alone(pieces);
		sampler.stage(2).all_but(pieces);
		sampler.stage(8).pairs(pieces);
	}
	sampler.stage(2).alone(background);
	sampler.stage(1).at_random(random);
}

} // namespace crashgen
