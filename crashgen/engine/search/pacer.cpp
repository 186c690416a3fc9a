// SPDX-License-Identifier: MIT
#include "engine/search/pacer.h"

#include "engine/search/repeats.h"

namespace crashgen {
namespace {

/* Repeats in recoveries get this part of the work that goes on the points of the run. */
constexpr uint64_t part_for_recoveries = 8;
/* For the return of a repeated call: the states that keep nothing and everything, and two more. */
constexpr uint64_t budget_of_glance = 4;
/* Among many runs, a point of a recovery gets this part of the budget. */
constexpr uint64_t part_of_budget = 4;

} // namespace

Pacer::Pacer(Survey survey, const Pace &pace, uint64_t budget, uint64_t seed, Coverage &coverage)
	: pace_(pace), budget_(budget), coverage_(coverage),
	  experience_(pace.experience ? pace.experience : std::make_shared<Experience>()),
	  runs_left_(pace.runs - std::min(experience_->runs++, pace.runs - 1)),
	  agenda_(std::move(survey), pace, runs_left_, budget, seed, experience_->costs,
		  experience_->ration),
	  searched_before_(coverage.outlook.searched)
{
	coverage_.points_outside += agenda_.outside();
	coverage_.outlook.points =
		coverage_.outlook.points_before + agenda_.points().size() * runs_left_;
	coverage_.outlook.points_before += agenda_.points().size();
}

std::shared_ptr<Turn> Pacer::turn_at(uint32_t index)
{
	auto turn = std::make_shared<Turn>(coverage_.counts[{1, point(index).phase}],
					   agenda_.budget(), agenda_.record(index));

	turn->key = point(index).number;
	turn->shape = point(index).shape;
	turn->is_repeat = agenda_.is_repeat(index);
	if (const uint32_t number = point(index).number;
	    pace_.repeats && pace_.repeats->is_repeat(number)) {
		turn->budget = turn->record.budget =
			pace_.repeats->is_return(number) ? std::min(budget_, budget_of_glance) : 0;
		turn->recoveries = 1;
	}
	first_ = turn;
	return turn;
}

void Pacer::begin(Turn &turn)
{
	hangs().begin(turn.hangs, turn.shape);
}

void Pacer::end(uint32_t index, Turn &turn)
{
	if (turn.hangs.abandoned || turn.hangs.thinned) {
		/* An earlier turn may have done all that this one was for. */
		if (!turn.before.standing)
			turn.count_as(&Counts::abandoned_points);
		else
			turn.count_as(turn.before.standing);
		turn.record.failed = true;
	}

	if (pace_.repeats) {
		if (pace_.repeats->is_repeat(point(index).number) &&
		    turn.record.standing != &Counts::quiet_points)
			turn.count_as(&Counts::repeat_points);
		if (turn.record.failed)
			pace_.repeats->fail(point(index).number);
		pace_.repeats->end(point(index).number);
	}

	const Standing left_out =
		pace_.all_repeats ? &Counts::unsearched_points : &Counts::repeat_points;
	for (const auto &[counts, points] : turn.before.left_out)
		counts->*left_out -= points;
	for (const auto &[counts, points] : turn.record.left_out)
		counts->*left_out += points;
	hangs().end(turn.hangs, turn.shape);
	coverage_.hangs = hangs().count();
	agenda_.note(index, turn);
	experience_->ration.hand_out(turn.work / part_for_recoveries);
	look_ahead();
}

uint64_t Pacer::shape_in_recovery(uint64_t shape, unsigned int depth) const
{
	if (pace_.repeats && depth == 2)
		return pace_.repeats->signature_in_recovery(static_cast<uint32_t>(first_->key),
							    shape);
	return combine(shape, depth);
}

std::shared_ptr<Turn> Pacer::turn_in_recovery(Turn &above, Counts &counts, uint64_t key,
					      uint64_t shape)
{
	const auto known = in_recoveries_.find(key);
	const PointRecord record = known == in_recoveries_.end() ? PointRecord() : known->second;
	const bool is_repeat = experience_->ration.knows(shape);

	if (pace_.repeats && pace_.repeats->skips(shape)) {
		above.record.left_out[&counts]++;
		return nullptr;
	}
	if (is_repeat && !wants(record, key, shape)) {
		above.record.left_out[&counts] += !record.was_searched();
		pass_up(above, record, shape);
		return nullptr;
	}

	const uint64_t budget =
		pace_.repeats ? (budget_ + part_of_budget - 1) / part_of_budget
			      : std::max(above.budget, std::min(budget_, Agenda::fair_budget));
	auto turn = std::make_shared<Turn>(counts, budget, record);
	turn->key = key;
	turn->shape = shape;
	turn->is_repeat = is_repeat;
	return turn;
}

bool Pacer::wants(const PointRecord &record, uint64_t key, uint64_t shape)
{
	Ration &ration = experience_->ration;

	if (agenda_.is_thorough() || (pace_.all_repeats && !pace_.deadline))
		return work_left(record, shape) != 0;
	if (record.was_searched())
		return false;
	if (agenda_.goes_in_order() && ration.spent() < pace_.allowances.first_recoveries)
		return true;
	return ration.grants(shape, key);
}

uint64_t Pacer::work_left(const PointRecord &record, uint64_t shape) const
{
	const uint64_t once = experience_->ration.cost(shape);

	if (!record.was_searched())
		return once;
	if (record.is_bounded_below(budget_))
		return record.work_left + once * (budget_ / record.budget);
	return record.work_left;
}

void Pacer::pass_up(Turn &above, const PointRecord &record, uint64_t shape) const
{
	for (const auto &[counts, points] : record.left_out)
		above.record.left_out[counts] += points;
	above.record.work_left += work_left(record, shape);
}

void Pacer::end_in_recovery(Turn &above, const Turn &turn)
{
	if (pace_.repeats && &above == first_.get())
		pace_.repeats->settle(static_cast<uint32_t>(above.key), turn.shape,
				      above.record.failed);
	in_recoveries_[turn.key] = turn.record;
	experience_->ration.charge(turn.shape, turn.work, turn.is_repeat);
	above.work_below += turn.work + turn.work_below;
	pass_up(above, turn.record, turn.shape);
	look_ahead();
}

/* A new point in the recovery of an old one is searched, or chance would decide the verdict. */
bool Pacer::is_out_of_time(const Turn &first, const Turn &last) const
{
	const bool is_old = first.is_repeat || first.before.standing;

	if (&last != &first && is_old && !last.is_repeat)
		return false;
	return agenda_.is_out_of_time();
}

void Pacer::finish()
{
	const auto note_budget = [this](const PointRecord &record) {
		if (record.is_bounded_below(coverage_.least_budget ? coverage_.least_budget
								   : budget_))
			coverage_.least_budget = record.budget;
	};

	for (uint32_t index = 0; index < agenda_.points().size(); index++) {
		Standing standing = &Counts::abandoned_points; /* as the first of its shape was */

		note_budget(agenda_.record(index));
		if (agenda_.record(index).standing)
			continue;
		if (agenda_.is_repeat(index) && !pace_.all_repeats)
			standing = &Counts::repeat_points;
		else if (pace_.deadline)
			standing = &Counts::unsearched_points;
		(coverage_.counts[{1, point(index).phase}].*standing)++;
	}
	for (const auto &[key, record] : in_recoveries_)
		note_budget(record);
	coverage_.outlook.seconds_left.reset();
}

void Pacer::stop() const
{
	if (pace_.repeats && first_->record.failed)
		pace_.repeats->fail(static_cast<uint32_t>(first_->key));
}

void Pacer::look_ahead()
{
	const auto now = Pace::Clock::now();
	Outlook &outlook = coverage_.outlook;

	outlook.searched = searched_before_ + agenda_.searched();
	if (now < next_look_ || !agenda_.searched())
		return;

	const double left = agenda_.seconds_left();
	const double whole = left + std::chrono::duration<double>(now - began_).count();
	const double all = left + whole * static_cast<double>(runs_left_ - 1);
	const double most =
		pace_.deadline ? std::chrono::duration<double>(*pace_.deadline - now).count() : all;
	outlook.seconds_left = std::clamp(most, 0.0, all);
	/* It goes through every point, and must not take much of the time itself. */
	next_look_ = now + std::chrono::milliseconds(200) + 50 * (Pace::Clock::now() - now);
}

} // namespace crashgen
