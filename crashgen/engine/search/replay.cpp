// SPDX-License-Identifier: MIT
#include "engine/search/replay.h"

#include <algorithm>
#include <set>

#include "support/errors.h"

namespace crashgen {
namespace {

bool seek(Model &model, uint32_t point)
{
	while (model.next())
		if (model.point().number == point)
			return true;
	return false;
}

class Shrinker {
public:
	Shrinker(Replayer &replayer, Replay failing, std::string rule)
		: replayer_(replayer), best_(std::move(failing)), rule_(std::move(rule))
	{
	}

	Replay run()
	{
		for (bool progress = true; progress;) {
			progress = false;
			for (size_t crash = best_.state.size(); crash--;) {
				progress |= keep_stores(crash);
				progress |= keep_halves(crash);
			}
		}
		return std::move(best_);
	}

private:
	static uint64_t lost_bytes(const State &state)
	{
		uint64_t bytes = 0;

		for (const Crash &crash : state)
			for (const Loss &loss : crash.lost)
				bytes += loss.length;
		return bytes;
	}

	bool attempt(size_t crash, std::vector<Loss> lost)
	{
		if (!trials_ || replayer_.exhausted())
			return false;
		trials_--;

		State state = best_.state;
		state[crash].lost = std::move(lost);
		std::optional<Replay> replay = replayer_.breaks(state, rule_);
		if (!replay || lost_bytes(replay->state) >= lost_bytes(best_.state))
			return false;
		best_ = std::move(*replay);
		return true;
	}

	/* Tries to keep all the lost stores, then each half of them, and so on down to each one. */
	bool keep_stores(size_t crash)
	{
		std::set<uint32_t> unique;
		bool progress = false;

		for (const Loss &loss : best_.state[crash].lost)
			unique.insert(loss.store);

		const std::vector<uint32_t> stores(unique.begin(), unique.end());
		for (size_t size = stores.size(); size; size /= 2) {
			for (size_t i = 0; i < stores.size() && trials_; i += size) {
				uint32_t last = stores[std::min(i + size, stores.size()) - 1];
				std::vector<Loss> lost;

				for (const Loss &loss : best_.state[crash].lost)
					if (loss.store < stores[i] || loss.store > last)
						lost.push_back(loss);
				if (lost.size() < best_.state[crash].lost.size())
					progress |= attempt(crash, std::move(lost));
			}
		}
		return progress;
	}

	bool keep_halves(size_t crash)
	{
		bool progress = false;

		for (size_t i = 0; i < best_.state[crash].lost.size() && trials_;) {
			if (narrow(crash, i))
				progress = true;
			else
				i++;
		}
		return progress;
	}

	/* Tries to do without loss @index, or without half of its lines or sectors. */
	bool narrow(size_t crash, size_t index)
	{
		std::vector<Loss> lost = best_.state[crash].lost;
		const Loss loss = lost[index];
		uint64_t end = loss.offset + loss.length;
		uint64_t grain = line_size;

		for (const uint64_t sector : {sector_size, large_sector_size})
			if (loss.length > sector && replayer_.rules().unit >= sector)
				grain = sector;

		const uint64_t middle = grain * std::max((loss.offset + loss.length / 2) / grain,
							 loss.offset / grain + 1);

		if (middle < end) {
			lost[index] = {loss.store, loss.offset, middle - loss.offset};
			if (attempt(crash, lost))
				return true;
			lost[index] = {loss.store, middle, end - middle};
			if (attempt(crash, lost))
				return true;
		}
		lost.erase(lost.begin() + static_cast<ptrdiff_t>(index));
		return attempt(crash, lost);
	}

	Replayer &replayer_;
	Replay best_;
	std::string rule_;
	unsigned int trials_ = 2000;
};

} // namespace

Replayer::Replayer(const Trace &trace, const Rules &rules, Image &image, Observer &observer,
		   uint32_t point)
	: trace_(trace), rules_(rules), image_(image), observer_(observer),
	  model_(trace, rules, image)
{
	if (!seek(model_, point))
		throw BadInput("this run has no crash point " + std::to_string(point));
	advance(moment_, trace, 0, model_.point().events);
	observer.turn_to_a_failure();
}

std::optional<Replay> Replayer::replay(const State &state)
{
	Replay replay;
	const auto check = [&] {
		const std::shared_ptr<Check> last = ask();

		replay.violation = observer_.judge(*last, moment_);
		replay.outcome = last->outcome;
	};

	if (!descend(state, {nullptr, &trace_, model_.point(), {}}, model_.in_flight(), replay,
		     check))
		return std::nullopt;
	return replay;
}

bool Replayer::show(const State &state, const std::function<void()> &look)
{
	Replay replay;
	const auto look_if_exact = [&] {
		if (replay.exact)
			look();
	};

	return descend(state, {nullptr, &trace_, model_.point(), {}}, model_.in_flight(), replay,
		       look_if_exact) &&
	       replay.exact;
}

std::optional<Replay> Replayer::breaks(const State &state, const std::string &rule)
try {
	std::optional<Replay> result = replay(state);

	if (result && result->violation && result->violation->rule == rule)
		return result;
	return std::nullopt;
} catch (const Interrupted &) {
	return std::nullopt;
}

bool Replayer::descend(const State &state, Scene scene, InFlight &in_flight, Replay &replay,
		       const std::function<void()> &look)
{
	auto crash = static_cast<uint8_t>(replay.scenes.size());
	Image::Scope scope(image_);

	replay.exact &= choose(in_flight, state[crash].lost);
	in_flight.apply(image_);
	replay.state.push_back({scene.point.number, losses(in_flight.fragments(), crash)});
	for (const Fragment &fragment : in_flight.fragments())
		scene.in_flight.insert(fragment.store);
	replay.scenes.push_back(std::move(scene));
	if (crash + 1U == state.size()) {
		look();
		return true;
	}

	const std::shared_ptr<Check> check = ask();
	const Trace &recovery = observer_.wait(*check).recovery;
	Model model(recovery, rules_, image_, crash + 1);
	return seek(model, state[crash + 1].point) &&
	       descend(state, {check->outcome, &recovery, model.point(), {}}, model.in_flight(),
		       replay, look);
}

std::shared_ptr<Check> Replayer::ask()
{
	std::shared_ptr<Check> check = observer_.ask(image_, moment_);

	check->counted = true;
	return check;
}

Replay shrink(Replayer &replayer, Replay failing)
{
	if (!failing.violation)
		return failing;

	std::string rule = failing.violation->rule;
	return Shrinker(replayer, std::move(failing), std::move(rule)).run();
}

} // namespace crashgen
