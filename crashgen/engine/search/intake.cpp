// SPDX-License-Identifier: MIT
#include "engine/search/intake.h"

#include <utility>

#include "engine/search/cause.h"

namespace crashgen {
namespace {

/* Of a check that is hurried. See Outcome::work. */
constexpr uint64_t work_of_hang = second_of_work / 4;

/* About what the search itself spends on a state, beside its check. */
uint64_t work_of_state(size_t fragments, const Outcome &outcome)
{
	return 20 + fragments / 8 + outcome.accesses.size() / 64;
}

} // namespace

void Intake::outlast(Hangs &hangs)
{
	hangs_ = &hangs;
	observer_.outlast_hangs();
}

std::shared_ptr<const Outcome> Intake::visit(const Image &image, const Moment &moment,
					     const Account &account, const Name &name)
{
	if (observer_.interrupted())
		throw Interrupted();
	/* The answer that makes room for this image may be the one that stops the search. */
	if (observer_.wait_for_room(image, moment))
		backlog_.catch_up();
	if (account.first->hangs.abandoned)
		throw Abandoned();
	if (leaves_out(*account.first, name))
		return nullptr;

	const std::shared_ptr<Check> check = observer_.ask(image, moment);
	if (backlog_.is_due(*check)) {
		take(*check, account, moment, name);
	} else {
		State state = name();
		const size_t bytes = state[0].lost.size() * sizeof(Loss) +
				     moment.markers.size() * sizeof(CallMarker);

		backlog_.add(check, bytes,
			     [this, check, account, moment, state = std::move(state)] {
				     take(*check, account, moment, [&] { return state; });
			     });
	}
	return observer_.reports_loads() ? check->outcome : nullptr;
}

/* A checker that reports its loads needs no guess: it knows the images that hang alike. */
bool Intake::guesses_hangs() const
{
	return hangs_ && !observer_.reports_loads();
}

bool Intake::leaves_out(Turn &first, const Name &name) const
{
	if (!guesses_hangs() || !hangs_->count() || !hangs_->expects(first.hangs, name()[0].lost))
		return false;
	first.hangs.thinned = true;
	return true;
}

void Intake::take(Check &check, const Account &account, const Moment &moment, const Name &name)
{
	Turn &turn = *account.turn, &first = *account.first;

	/* The search may have run ahead to this state before it knew better than to check it. */
	if (first.hangs.abandoned || leaves_out(first, name))
		return;

	const bool has_run = !check.charged;
	const std::optional<Violation> violation = observer_.judge(check, moment);
	const Outcome &outcome = *check.outcome;
	const bool hung = outcome.cost == Outcome::Cost::timeout;

	if (std::exchange(check.counted, true))
		turn.counts.states_cached++;
	else
		turn.counts.states_checked++;
	turn.work += work_of_state(account.fragments, outcome);
	if (has_run)
		turn.work += hung ? work_of_hang : outcome.work;
	if (hangs_ && hung && has_run)
		hangs_->waited(first.hangs);
	if (guesses_hangs())
		Hangs::learn(first.hangs, hung, [&] { return name()[0].lost; });
	if (!violation)
		return;
	coverage_.failing_states++;
	first.record.failed = true;
	findings_.add(account.point,
		      quota_.by_kind ? kind_of_failure(*violation, moment, &turn != &first)
				     : violation->rule,
		      *violation, name);
	stop_if_full(Quota::WhenFull::stop);
	if (!observer_.may_search())
		throw Stopped(Stop::patience);
}

void Intake::end_point()
{
	then([this] { stop_if_full(Quota::WhenFull::end_point); });
}

void Intake::stop_if_full(Quota::WhenFull now) const
{
	if (findings_.full() && quota_.when_full == now)
		throw Stopped(Stop::quota);
}

} // namespace crashgen
