// SPDX-License-Identifier: MIT
#include "engine/search/search.h"

#include <unordered_set>

#include "engine/search/audit.h"
#include "engine/search/foresight.h"
#include "engine/search/intake.h"
#include "engine/search/pacer.h"
#include "engine/search/reads.h"
#include "engine/search/repeats.h"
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
	/* Held for its recovery to be crashed, if a second check might load in another order. */
	std::shared_ptr<const Outcome> outcome{};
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

/* It ends the turns in hand, and with them a paced search. */
struct OutOfTime : std::exception {};

class Search {
public:
	Search(const Trace &trace, Image &image, Observer &observer, const SearchOptions &options,
	       Coverage &coverage)
		: trace_(trace), image_(image), observer_(observer), options_(options),
		  coverage_(coverage), intake_(trace, observer, options.quota, coverage)
	{
	}

	SearchResult run()
	{
		try {
			if (options_.pace)
				explore_at_a_pace(*options_.pace);
			else
				explore_each_point();
			intake_.wait_for_all();
		} catch (const Stopped &stopped) {
			return {intake_.take_findings(), stopped.why};
		} catch (const Interrupted &) {
			return {intake_.take_findings(), Stop::interrupted};
		}
		return {intake_.take_findings(), Stop::none};
	}

private:
	/* One of the crashes that led to the image. */
	struct Level {
		uint32_t point;
		InFlight &in_flight;
		std::shared_ptr<Turn> turn;
		uint64_t seed;
		std::unordered_set<Digest, DigestHash> seen;
		uint64_t spent = 0;
	};

	void explore_each_point()
	{
		Model model(trace_, options_.rules, image_);

		while (model.next()) {
			Counts &counts =
				coverage_.counts[{1, phase_at(trace_, model.point(), false)}];

			explore_first_crash(model.in_flight(), model.point(),
					    std::make_shared<Turn>(counts, options_.budget));
		}
	}

	void explore_at_a_pace(const Pace &pace)
	{
		pacer_ =
			std::make_unique<Pacer>(survey(trace_, options_.rules, image_, pace.region),
						pace, options_.budget, options_.seed, coverage_);
		if (!repeats_)
			intake_.outlast(pacer_->hangs());
		try {
			for (std::vector<uint32_t> batch;
			     !(batch = pacer_->next_batch()).empty();) {
				Model model(trace_, options_.rules, image_);

				moment_ = {};
				for (uint32_t index : batch)
					take_turn(model, index);
				intake_.wait_for_all();
			}
		} catch (const OutOfTime &) {
			intake_.wait_for_all();
		} catch (const Stopped &) {
			pacer_->stop();
			throw;
		}
		pacer_->finish();
	}

	/* Walks on to that point of the pacer's. */
	void take_turn(Model &model, uint32_t index)
	{
		const SurveyedPoint &point = pacer_->point(index);
		const std::shared_ptr<Turn> turn = pacer_->turn_at(index);

		while (model.next() && model.point().number != point.number)
			;
		intake_.then([this, turn] { pacer_->begin(*turn); });
		/* The next hang is likely, and what came of the last may spare it. */
		if (pacer_->hangs().count())
			intake_.wait_for_all();
		past_cut_.clear();
		try {
			if (turn->hangs.abandoned)
				throw Abandoned();
			if (point.cut) {
				InFlight before = model.in_flight().before(*point.cut);

				for (const Loss &loss : losses(model.in_flight().fragments(), 0))
					if (loss.store >= *point.cut)
						past_cut_.push_back(loss);
				explore_first_crash(before, model.point(), turn);
			} else if (turn->budget) {
				explore_first_crash(model.in_flight(), model.point(), turn);
			}
		} catch (const Abandoned &) {
			model.in_flight().reopen();
		}
		intake_.then([this, index, turn] { pacer_->end(index, *turn); });
	}

	void explore_first_crash(InFlight &in_flight, const Point &point,
				 const std::shared_ptr<Turn> &turn)
	{
		advance(moment_, trace_, moment_.events, point.events);
		levels_.clear();
		explore(in_flight, point, turn);
		intake_.end_point();
	}

	Turn &first_turn() const { return *levels_.front()->turn; }

	/* A recovery of a state that has failed could only show the same bug again. */
	bool goes_deeper() const
	{
		return levels_.size() < options_.depth && !first_turn().record.failed &&
		       levels_.back()->turn->recoveries;
	}

	/* Leaves every unit open, as it found them. */
	void explore(InFlight &in_flight, const Point &point, const std::shared_ptr<Turn> &turn)
	try {
		uint64_t seed = combine(levels_.empty() ? options_.seed : levels_.back()->seed,
					point.number);
		Level level{point.number, in_flight, turn, seed, {}};
		std::vector<Branch> branches(1);

		/* A point is bounded until it is known to be more, as the search may stop in it. */
		levels_.push_back(&level);
		intake_.then([turn] { turn->count_as(&Counts::bounded_points); });
		if (branch_out(level, branches)) {
			intake_.then([turn, quiet = in_flight.empty()] {
				turn->count_as(quiet ? &Counts::quiet_points
						     : &Counts::exhaustive_points);
			});
			for (size_t i = 0; i < branches.size() && goes_deeper(); i++)
				if (branches[i].recovery_stores)
					deepen(level, branches, i);
		} else {
			bound(level);
		}
		levels_.pop_back();
		in_flight.reopen();
	} catch (const OutOfTime &) {
		intake_.then([turn] { turn->count_as(turn->before.standing); });
		throw;
	}

	/*
	 * Checks one image of each class, or returns false once there are known to be too many.
	 * Breadth first, that shows early, and the states spent are those with few units kept.
	 */
	bool branch_out(Level &level, std::vector<Branch> &branches)
	{
		const auto entered = [&](size_t index) -> const InFlight & {
			enter(level.in_flight, branches, index);
			return level.in_flight;
		};
		Foresight foresight(observer_, image_, moment_);
		uint64_t pruned = 0;

		for (size_t i = 0; i < branches.size(); i++) {
			std::shared_ptr<const Outcome> outcome;
			uint64_t room = most_classes(level) - branches.size();

			foresight.look(i, branches.size(), entered);
			entered(i);
			{
				Image::Scope scope(image_);

				level.in_flight.apply(image_);
				outcome = visit(level);
			}

			std::vector<Dependence> found =
				settle_reads(level.in_flight, image_, *outcome, room);
			if (found.size() > room)
				return false;
			pruned += observer_.reports_loads() ? level.in_flight.open_units() : 0;
			audit(level, *outcome);
			for (size_t taken = 0; taken < found.size(); taken++)
				branches.push_back({i, taken, {}});
			branches[i].dependences = std::move(found);
			branches[i].recovery_stores = !outcome->recovery.payloads.empty();
			if (branches[i].recovery_stores && goes_deeper() &&
			    observer_.runs_a_program())
				branches[i].outcome = std::move(outcome);
		}
		if (!level.turn->before.was_searched())
			level.turn->counts.states_pruned += pruned;
		return true;
	}

	uint64_t most_classes(const Level &level) const
	{
		const bool is_raised = observer_.reports_loads() && levels_.size() == 1 &&
				       (!pacer_ || pacer_->goes_in_order());

		return std::max(level.turn->budget, is_raised ? options_.classes : 0);
	}

	/* Spends the rest of the budget. Of the recoveries that store alike, one is crashed. */
	void bound(Level &level)
	{
		std::unordered_set<uint64_t> recoveries;
		Random random(level.seed);
		/* One more, for the state that keeps nothing: it is checked, but not yet crashed.
		 */
		bool first = true;
		const uint64_t budget = level.turn->budget;
		const uint64_t states =
			budget + 1 - (most_classes(level) > budget ? 1 : level.spent);
		const std::vector<InFlight> coming = rehearse(level, states);
		Foresight foresight(observer_, image_, moment_);
		size_t visited = 0;

		auto check = [&] {
			foresight.look(
				visited, coming.size(),
				[&](size_t index) -> const InFlight & { return coming[index]; });

			Image::Scope scope(image_);
			level.in_flight.apply(image_);
			bool fresh = !level.seen.count(image_.digest());
			auto outcome = fresh ? visit(level) : look_again();

			if (goes_deeper() && !outcome->recovery.payloads.empty() &&
			    recoveries.insert(way_of_storing(outcome->recovery)).second)
				crash_recovery(level, *outcome, {}, std::nullopt);
			visited += fresh;
			return std::exchange(first, false) || fresh;
		};
		sample(level.in_flight, states, random, check, options_.is_background);
	}

	/* A kernel stores the time, and its recovery may be megabytes to hash. */
	uint64_t way_of_storing(const Trace &recovery) const
	{
		return repeats_ ? layout_of_stores(recovery) : fingerprint(recovery);
	}

	/* The first states that bound() will visit, if there is any use in knowing. */
	std::vector<InFlight> rehearse(const Level &level, uint64_t states)
	{
		constexpr size_t most_fragments = 1 << 20;
		std::vector<InFlight> coming;

		if (!observer_.foresees() ||
		    states > most_fragments / (1 + level.in_flight.fragments().size()))
			return coming;

		InFlight in_flight = level.in_flight;
		auto seen = level.seen;
		Random random(level.seed);
		bool first = true;
		const auto note = [&] {
			const Image::Scope scope(image_);

			in_flight.apply(image_);

			const bool fresh = seen.insert(image_.digest()).second;
			if (fresh)
				coming.push_back(in_flight);
			return std::exchange(first, false) || fresh;
		};
		sample(in_flight, states, random, note, options_.is_background);
		return coming;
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
		crash_recovery(level, *(branch.outcome ? branch.outcome : look_again()),
			       branch.dependences, fork);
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
		RecoveryWalk walk(outcome.recovery, options_.rules, image_,
				  static_cast<uint8_t>(levels_.size()),
				  repeats_ ? &repeats_->points_of(outcome.recovery) : nullptr);
		const auto depth = static_cast<unsigned int>(levels_.size() + 1);
		/* A bounded point has decided every unit, and so leaves its recovery less open. */
		const uint64_t key =
			combine(combine(level.turn->key, DigestHash()(image_.digest())),
				level.in_flight.open_units());
		auto next = dependences.begin();

		level.turn->recoveries--;
		if (options_.on_recovery)
			options_.on_recovery(outcome.recovery);
		while (!first_turn().record.failed && walk.next()) {
			const Point &point = walk.point();
			uint32_t accesses = outcome.accesses_before[point.events];

			if (fork && accesses <= *fork)
				continue;
			for (; next != dependences.end() && next->access < accesses; ++next)
				level.in_flight.lose(next->fragment, next->unit);

			Counts &counts =
				coverage_.counts[{depth, phase_at(outcome.recovery, point, true)}];
			const std::shared_ptr<Turn> turn =
				pacer_ ? pacer_->turn_in_recovery(
						 *level.turn, counts, combine(key, point.number),
						 pacer_->shape_in_recovery(walk.shape(), depth))
				       : std::make_shared<Turn>(counts, options_.budget);
			if (!turn)
				continue;

			Model &model = walk.model();
			InFlight both = level.in_flight.under(model.in_flight(), model.durable());
			explore(both, point, turn);
			if (pacer_)
				pacer_->end_in_recovery(*level.turn, *turn);
		}
	}

	/* Has the image checked, counted and judged as it stands. */
	std::shared_ptr<const Outcome> visit(Level &level)
	{
		const Level &first = *levels_.front();

		if (pacer_ && pacer_->is_out_of_time(*first.turn, *level.turn))
			throw OutOfTime();
		level.seen.insert(image_.digest());
		level.spent++;

		const std::shared_ptr<const Outcome> outcome = intake_.visit(
			image_, moment_,
			{level.turn, first.turn, first.point, level.in_flight.fragments().size()},
			[this] { return current_state(); });
		return outcome ? outcome : reads_everything_;
	}

	/* For an image that has been visited. */
	std::shared_ptr<const Outcome> look_again()
	{
		if (!observer_.reports_loads())
			return reads_everything_;

		const std::shared_ptr<Check> check = observer_.ask(image_, moment_);
		check->counted = true;
		return check->outcome;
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
		state[0].lost.insert(state[0].lost.end(), past_cut_.begin(), past_cut_.end());
		return state;
	}

	/* A load that the recorder missed would make pruning unsound; this is how it shows. */
	void audit(Level &level, const Outcome &expected)
	{
		if (!options_.audit || !expected.accesses_known || expected.fault ||
		    !level.in_flight.open_units())
			return;

		Random random(combine(level.seed, level.spent));
		if (options_.audit_every > 1 && random.below(options_.audit_every))
			return;

		const InFlight settled = level.in_flight;
		for (unsigned int round = 0; round < options_.audit; round++) {
			Image::Scope scope(image_);

			level.in_flight = settled;
			level.in_flight.choose_the_rest(random, random.next());
			level.in_flight.apply(image_);
			coverage_.states_audited++;

			const auto outcome = observer_.ask_again(image_, moment_);
			if (!are_alike(expected, *outcome, observer_.runs_a_program()))
				throw std::runtime_error(
					"the audit failed in state " +
					format_state(current_state()) +
					": units that no recorded load read changed the outcome");
		}
	}

	const Trace &trace_;
	Image &image_;
	Observer &observer_;
	const SearchOptions &options_;
	Coverage &coverage_;

	Intake intake_;
	std::vector<Level *> levels_;
	Moment moment_;
	std::unique_ptr<Pacer> pacer_;
	Repeats *const repeats_ = options_.pace ? options_.pace->repeats : nullptr;
	std::vector<Loss> past_cut_; /* see SurveyedPoint::cut */
	/* What the search goes by, if the checker does not report its loads. */
	const std::shared_ptr<const Outcome> reads_everything_ = std::make_shared<Outcome>();
};

} // namespace

SearchResult search(const Trace &trace, Image &image, Observer &observer,
		    const SearchOptions &options, Coverage &coverage)
{
	return Search(trace, image, observer, options, coverage).run();
}

} // namespace crashgen
