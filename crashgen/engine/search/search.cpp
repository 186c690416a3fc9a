// SPDX-License-Identifier: MIT
#include "engine/search/search.h"

#include <unordered_set>

#include "engine/search/reads.h"
#include "engine/search/sampler.h"
#include "engine/trace/trace_file.h"

namespace crashgen {
namespace {

/* One class of images: as its parent up to one of the parent's dependences, which it keeps. */
struct Branch {
	static constexpr size_t none = SIZE_MAX;

	size_t parent = none;
	size_t taken = 0;
	std::vector<Dependence> dependences; /* its own, all lost */
	bool recovery_stores = false;
};

/* Leaves @in_flight with the choices that define branch @index, and all else open. */
void enter(InFlight &in_flight, const std::vector<Branch> &branches, size_t index)
{
	in_flight.reopen();
	for (const Branch *at = &branches[index]; at->parent != Branch::none;) {
		const Branch &parent = branches[at->parent];
		const Dependence &taken = parent.dependences[at->taken];

		for (size_t i = 0; i < at->taken; i++)
			in_flight.lose(parent.dependences[i].fragment, parent.dependences[i].unit);
		in_flight.keep(taken.fragment, taken.unit);
		at = &parent;
	}
}

int phase_at(const Trace &trace, const Point &point, bool in_recovery)
{
	if (point.events == trace.events.size())
		return in_recovery ? trace.events.back().phase : phase_of_return;

	const Event &next = trace.events[point.events];
	if (point.place == Point::Place::after_return || is_marker(next.kind))
		return phase_of_return;
	return next.phase;
}

class Search {
public:
	Search(Image &image, Observer &observer, const SearchOptions &options, Coverage &coverage)
		: image_(image), observer_(observer), options_(options), coverage_(coverage)
	{
	}

	SearchResult run(const Trace &trace)
	{
		Model model(trace, options_.rules, image_);
		size_t events = 0;

		while (!stopped() && model.next()) {
			advance(moment_, trace, events, model.point().events);
			events = model.point().events;
			point_failed_ = false;
			explore(model.in_flight(), model.point(),
				phase_at(trace, model.point(), false));
		}
		return std::move(result_);
	}

private:
	/* One of the crashes that led to the image. */
	struct Level {
		uint32_t point;
		InFlight &in_flight;
		Counts &counts;
		uint64_t seed;
		std::unordered_set<Digest, DigestHash> seen;
		uint64_t spent = 0;
	};

	bool stopped()
	{
		if (result_.findings.size() >= options_.max_findings ||
		    (!result_.findings.empty() && observer_.checker().exhausted()))
			result_.complete = false;
		return !result_.complete;
	}

	/* A recovery of a state that has failed could only show the same bug again. */
	bool goes_deeper() const { return levels_.size() < options_.depth && !point_failed_; }

	/* Leaves every unit open, as it found them. */
	void explore(InFlight &in_flight, const Point &point, int phase)
	{
		auto depth = static_cast<unsigned int>(levels_.size() + 1);
		uint64_t seed =
			combine(depth > 1 ? levels_.back()->seed : options_.seed, point.number);
		Level level{point.number, in_flight, coverage_.counts[{depth, phase}], seed, {}};
		std::vector<Branch> branches(1);

		levels_.push_back(&level);
		if (branch_out(level, branches)) {
			(level.in_flight.empty() ? level.counts.quiet_points
						 : level.counts.exhaustive_points)++;
			for (size_t i = 0; i < branches.size() && goes_deeper(); i++)
				if (branches[i].recovery_stores)
					deepen(level, branches, i);
		} else {
			level.counts.bounded_points++;
			bound(level);
		}
		levels_.pop_back();
		in_flight.reopen();
	}

	/*
	 * Checks one image of each class, or returns false once there are known to be too many.
	 * Breadth first, that shows early, and the states spent are those with few units kept.
	 */
	bool branch_out(Level &level, std::vector<Branch> &branches)
	{
		uint64_t pruned = 0;

		for (size_t i = 0; i < branches.size(); i++) {
			std::shared_ptr<const Outcome> outcome;
			uint64_t room = options_.budget - branches.size();

			enter(level.in_flight, branches, i);
			{
				Image::Scope scope(image_);

				level.in_flight.apply(image_);
				outcome = visit(level);
			}

			std::vector<Dependence> found =
				settle_reads(level.in_flight, image_, *outcome, room);
			if (found.size() > room ||
			    (point_failed_ && observer_.checker().exhausted()))
				return false;
			pruned += level.in_flight.open_units();
			audit(level, *outcome);
			for (size_t taken = 0; taken < found.size(); taken++)
				branches.push_back({i, taken, {}});
			branches[i].dependences = std::move(found);
			branches[i].recovery_stores = !outcome->recovery.payloads.empty();
		}
		level.counts.states_pruned += pruned;
		return true;
	}

	/* Spends the rest of the budget. Of the recoveries that store alike, one is crashed. */
	void bound(Level &level)
	{
		std::unordered_set<uint64_t> recoveries;
		Random random(level.seed);
		/* One more, for the state that keeps nothing: it is checked, but not yet crashed.
		 */
		bool first = true;

		auto check = [&] {
			if (point_failed_ && observer_.checker().exhausted())
				return true;

			Image::Scope scope(image_);
			level.in_flight.apply(image_);
			bool fresh = !level.seen.count(image_.digest());
			auto outcome = fresh ? visit(level) : observer_.observe(image_).outcome;

			if (goes_deeper() && !outcome->recovery.payloads.empty() &&
			    recoveries.insert(fingerprint(outcome->recovery)).second)
				crash_recovery(level, *outcome, {}, std::nullopt);
			return std::exchange(first, false) || fresh;
		};
		sample(level.in_flight, options_.budget - level.spent + 1, random, check,
		       options_.is_background);
	}

	void deepen(Level &level, const std::vector<Branch> &branches, size_t index)
	{
		const Branch &branch = branches[index];
		std::optional<uint32_t> fork;
		Image::Scope scope(image_);

		if (branch.parent != Branch::none)
			fork = branches[branch.parent].dependences[branch.taken].access;
		enter(level.in_flight, branches, index);
		level.in_flight.apply(image_);
		crash_recovery(level, *observer_.observe(image_).outcome, branch.dependences, fork);
	}

	/*
	 * Crashes the recovery of the image. At each of its points, only the units that it has read
	 * by then are decided: the next recovery may read the others, even those that this one has
	 * overwritten. Its points up to access @fork are its parent's too, and are left to the
	 * parent.
	 */
	void crash_recovery(Level &level, const Outcome &outcome,
			    const std::vector<Dependence> &dependences,
			    std::optional<uint32_t> fork)
	{
		Model model(outcome.recovery, options_.rules, image_,
			    static_cast<uint8_t>(levels_.size()));
		auto next = dependences.begin();

		if (options_.on_recovery)
			options_.on_recovery(outcome.recovery);
		while (!point_failed_ && model.next()) {
			uint32_t accesses = outcome.accesses_before[model.point().events];

			if (fork && accesses <= *fork)
				continue;
			for (; next != dependences.end() && next->access < accesses; ++next)
				level.in_flight.lose(next->fragment, next->unit);

			InFlight both = level.in_flight.under(model.in_flight(), model.durable());
			explore(both, model.point(),
				phase_at(outcome.recovery, model.point(), true));
		}
	}

	/* Counts and judges the image as it stands. */
	std::shared_ptr<const Outcome> visit(Level &level)
	{
		auto [outcome, cached] = observer_.observe(image_);

		(cached ? level.counts.states_cached : level.counts.states_checked)++;
		level.seen.insert(image_.digest());
		level.spent++;
		if (options_.on_state)
			options_.on_state(level.point, moment_, [this] { return current_state(); });
		if (auto violation = observer_.judge(*outcome, moment_))
			report(*violation);
		return outcome;
	}

	void report(const Violation &violation)
	{
		uint32_t point = levels_.front()->point;
		auto [last, is_first] = last_broken_.try_emplace(violation.rule, point);

		coverage_.failing_states++;
		point_failed_ = true;
		if ((is_first || last->second + 1 < point) &&
		    result_.findings.size() < options_.max_findings)
			result_.findings.push_back({current_state(), violation});
		last->second = point;
	}

	/* A later crash can be the one that decides a unit of an earlier one. */
	State current_state() const
	{
		State state;

		for (size_t crash = 0; crash < levels_.size(); crash++) {
			const InFlight &own = levels_[crash]->in_flight;
			const bool is_last = crash + 1 == levels_.size();
			std::vector<Fragment> fragments;

			if (!is_last)
				fragments = own.fragments();
			for (size_t later = crash + 1; later < levels_.size(); later++)
				for (const Fragment &copy : levels_[later]->in_flight.fragments())
					if (copy.crash == crash && copy.kept)
						fragments[own.find(copy)].kept |= copy.kept;
			state.push_back({levels_[crash]->point,
					 losses(is_last ? own.fragments() : fragments,
						static_cast<uint8_t>(crash))});
		}
		return state;
	}

	/* A load that the recorder missed would make pruning unsound; this is how it shows. */
	void audit(Level &level, const Outcome &expected)
	{
		if (!options_.audit || expected.fault || !level.in_flight.open_units())
			return;

		Random random(combine(level.seed, level.spent));
		const InFlight settled = level.in_flight;
		for (unsigned int round = 0; round < options_.audit; round++) {
			Image::Scope scope(image_);

			level.in_flight = settled;
			level.in_flight.choose_the_rest(random, random.next());
			level.in_flight.apply(image_);
			coverage_.states_audited++;

			Outcome outcome = observer_.checker().check(image_);
			if (outcome.fault || outcome.observation != expected.observation ||
			    fingerprint(outcome.recovery) != fingerprint(expected.recovery))
				throw std::runtime_error(
					"the audit failed in state " +
					format_state(current_state()) +
					": units that no recorded load read changed the outcome");
		}
	}

	Image &image_;
	Observer &observer_;
	const SearchOptions &options_;
	Coverage &coverage_;

	std::vector<Level *> levels_;
	Moment moment_;
	bool point_failed_ = false;                   /* of the first crash */
	std::map<std::string, uint32_t> last_broken_; /* by rule, the last such point */
	SearchResult result_;
};

} // namespace

SearchResult search(const Trace &trace, Image &image, Observer &observer,
		    const SearchOptions &options, Coverage &coverage)
{
	return Search(image, observer, options, coverage).run(trace);
}

} // namespace crashgen
