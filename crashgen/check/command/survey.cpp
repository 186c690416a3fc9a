// SPDX-License-Identifier: MIT
#include "check/command/survey.h"

#include <deque>
#include <unordered_set>

namespace crashgen::external {
namespace {

constexpr uint64_t most_budget = 256;
constexpr uint64_t least_budget = 32;
constexpr size_t affordable_checks = 1000;
constexpr size_t max_events_to_plan = 100000;
constexpr size_t max_suspects = 16;
constexpr unsigned int max_timeouts = 2;

struct Stop : std::exception {};

/* It passes every image, and says nothing of its loads. */
class Blind final : public Checker {
public:
	Outcome check(const Image &) override { return {}; }
	std::optional<Violation> judge(const std::string &, const Moment &) override { return {}; }
};

/* Returns false if the search was stopped. */
bool list_states(const Trace &trace, Image &image, SearchOptions options, Coverage &coverage)
{
	Blind blind;
	Observer observer(blind);

	options.depth = 1;
	try {
		search(trace, image, observer, options, coverage);
	} catch (const Stop &) {
		return false;
	}
	return true;
}

class Surveyor {
public:
	Surveyor(const Trace &trace, Image &image, Checks &checks, bool fail_fast)
		: trace_(trace), image_(image), checks_(checks), fail_fast_(fail_fast)
	{
	}

	Survey run(SearchOptions options, const std::function<void(uint64_t)> &on_state)
	{
		options.on_state = [&](uint32_t point, const Moment &moment, const auto &name) {
			visit(point, {image_.digest(), moment.labels.size()}, name);
			on_state(result_.counts.states_checked);
		};
		try {
			if (list_states(trace_, image_, options, coverage_)) {
				settle(0);
				result_.counts = counts();
				return std::move(result_);
			}
		} catch (const Interrupted &) {
			result_.stopped = "interrupted";
		} catch (const Stop &) { /* NOLINT(bugprone-empty-catch): judge() has said why */
		}
		/* The point at which it stopped. */
		result_.counts.bounded_points++;
		return std::move(result_);
	}

private:
	/* A state whose answer has not been taken yet, and the counts if the search ends with it.
	 */
	struct Waiting {
		const Checks::Check &check;
		uint32_t point;
		State state;
		Counts counts;
	};

	Counts counts() const
	{
		Counts sum = states_;

		for (const auto &[key, counts] : coverage_.counts) {
			sum.exhaustive_points += counts.exhaustive_points;
			sum.bounded_points += counts.bounded_points;
			sum.quiet_points += counts.quiet_points;
		}
		return sum;
	}

	void visit(uint32_t point, const Question &question, const std::function<State()> &name)
	{
		if (interrupted)
			throw Interrupted();
		if (!checks_.find(question))
			checks_.make_room();
		settle(4 * checks_.jobs() + 16);

		Checks::Check &check = checks_.start(question);
		bool is_new = !std::exchange(check.counted, true);
		(is_new ? states_.states_checked : states_.states_cached)++;
		if (is_new || !check.ending || !check.ending->rule.empty())
			waiting_.push_back({check, point, name(), counts()});
	}

	/* Takes the answers that have come, in order, and waits until @most states are left. */
	void settle(size_t most)
	{
		for (; !waiting_.empty(); waiting_.pop_front()) {
			if (!waiting_.front().check.ending && waiting_.size() <= most)
				return;
			judge(waiting_.front(), checks_.finish(waiting_.front().check));
		}
	}

	void judge(Waiting &waiting, const Ending &ending)
	{
		result_.counts = waiting.counts;
		if (ending.rule.empty())
			return;

		auto [last, is_first] = last_broken_.try_emplace(ending.rule, waiting.point);
		if ((is_first || last->second + 1 < waiting.point) &&
		    result_.suspects.size() < max_suspects &&
		    looks_.insert({ending.rule, lost_sites(waiting.state)}).second)
			result_.suspects.push_back(std::move(waiting.state));
		last->second = waiting.point;
		result_.failing_states++;

		if (ending.rule == "hang")
			hung_.insert(&waiting.check);
		if (fail_fast_)
			result_.stopped = "--fail-fast stopped the search at its first failure";
		else if (hung_.size() == max_timeouts)
			result_.stopped = "the search stopped at the checker's second time-out";
		if (!result_.stopped.empty())
			throw Stop();
	}

	std::set<uint32_t> lost_sites(const State &state) const
	{
		std::set<uint32_t> sites;

		for (const Loss &loss : state[0].lost)
			sites.insert(trace_.events[loss.store].site);
		return sites;
	}

	const Trace &trace_;
	Image &image_;
	Checks &checks_;
	bool fail_fast_;

	Coverage coverage_; /* its counts of states know nothing of markers */
	Counts states_;
	std::deque<Waiting> waiting_;
	std::map<std::string, uint32_t> last_broken_; /* by rule, the last such point */
	std::set<std::pair<std::string, std::set<uint32_t>>> looks_;
	std::set<const Checks::Check *> hung_;
	Survey result_;
};

Replay require_state(Replayer &replayer, const State &state, const Replayer::Inspect &inspect = {})
{
	std::optional<Replay> replay = replayer.replay(state, inspect);

	if (!replay || !replay->exact)
		throw BadInput("the trace has no state " + format_state(state));
	return std::move(*replay);
}

} // namespace

Rules rules_without_idle_fences(const Trace &trace, Domain domain)
{
	auto idle = std::make_shared<std::vector<bool>>(trace.events.size());
	std::vector<bool> has_work(UINT16_MAX + 1);

	for (size_t i = 0; i < trace.events.size(); i++) {
		const Event &event = trace.events[i];

		if (event.kind == Kind::fence || event.kind == Kind::locked) {
			(*idle)[i] = !has_work[event.thread];
			has_work[event.thread] = false;
		} else if (event.kind == Kind::stream || is_flush(event.kind)) {
			has_work[event.thread] = true;
		}
	}
	return {domain, [idle, first = trace.events.data()](const Event &event) -> bool {
			return (*idle)[&event - first];
		}};
}

std::function<bool(uint32_t)> run_time_stores(const Trace &trace, const Legend &legend)
{
	std::multimap<uint64_t, uint32_t> unflushed;
	std::set<uint32_t> stores;

	for (uint32_t i = 0; i < trace.events.size(); i++) {
		const Event &event = trace.events[i];

		if (event.kind == Kind::store && legend.phase(event.phase) == "libpmemobj")
			unflushed.emplace(line_of(event.offset), i);
		else if (is_flush(event.kind))
			unflushed.erase(unflushed.lower_bound(line_of(event.offset)),
					unflushed.lower_bound(event.offset + event.length));
	}
	for (const auto &[line, store] : unflushed)
		stores.insert(store);
	return [stores = std::move(stores)](uint32_t store) { return stores.count(store) > 0; };
}

uint64_t affordable_budget(const Trace &trace, Image &image, SearchOptions options)
{
	if (trace.events.size() > max_events_to_plan)
		return least_budget;
	for (options.budget = most_budget; options.budget > least_budget; options.budget /= 2) {
		std::unordered_set<Question, QuestionHash> questions;
		Coverage coverage;

		options.on_state = [&](uint32_t, const Moment &moment, const auto &) {
			questions.insert({image.digest(), moment.labels.size()});
			if (questions.size() > affordable_checks || interrupted)
				throw Stop();
		};
		if (list_states(trace, image, options, coverage))
			break;
	}
	return options.budget;
}

Survey survey(const Trace &trace, Image &image, Checks &checks, SearchOptions options,
	      bool fail_fast, const std::function<void(uint64_t)> &on_state)
{
	return Surveyor(trace, image, checks, fail_fast).run(std::move(options), on_state);
}

std::optional<CheckFailure> Examiner::examine(const State &state, bool shrinking)
{
	/* Its cache goes by the image alone, and so serves one point only. */
	Observer observer(*this);
	Replayer replayer(trace_, rules_, image_, observer, state[0].point);
	unsigned int timeouts = timeouts_;

	markers_ = replayer.moment().labels.size();
	Replay replay = require_state(replayer, state);
	timeouts_ = timeouts;
	if (!replay.violation)
		return std::nullopt;
	if (shrinking)
		replay = shrink(replayer, std::move(replay));

	Failure failure = explain(replayer, replay, legend_);
	/* The program did execute them. */
	for (EventNote &event : failure.crashes[0].timeline)
		if (event.fate == Fate::dropped)
			event.fate = Fate::none;
	return CheckFailure{std::move(failure), replay.outcome->observation, markers_};
}

void Examiner::build(const State &state, const std::function<void()> &inspect)
{
	Blind blind;
	Observer observer(blind);
	Replayer replayer(trace_, rules_, image_, observer, state[0].point);

	require_state(replayer, state, [&](const Image &) { inspect(); });
}

Outcome Examiner::check(const Image &image)
{
	Outcome outcome;

	try {
		const Ending &ending = checks_.finish(checks_.start({image.digest(), markers_}));

		timeouts_ += ending.rule == "hang";
		outcome.observation = ending.output;
		if (!ending.rule.empty())
			outcome.fault = {ending.rule, "the checker exits with 0", ending.found};
	} catch (const Interrupted &) { /* NOLINT(bugprone-empty-catch) */
		/* A trial with no answer shrinks nothing, and exhausted() ends the trials. */
	}
	return outcome;
}

bool Examiner::exhausted() const
{
	return interrupted || timeouts_ >= max_timeouts;
}

} // namespace crashgen::external
