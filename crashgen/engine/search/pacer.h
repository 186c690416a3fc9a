// SPDX-License-Identifier: MIT
/*
 * Decides for a paced search whether each point is searched, at any depth, and with what budget.
 * agenda.h does so for the run, ration.h for its recoveries, and hangs.h once the checker has hung.
 * In a run that is one of many, repeats.h first takes out what the others search.
 */
#pragma once

#include "engine/search/agenda.h"

namespace crashgen {

/* What the searches of earlier runs have shown. */
struct Experience {
	size_t runs = 0;
	Costs costs;
	Ration ration;
	Hangs hangs;
};

class Pacer {
public:
	Pacer(Survey survey, const Pace &pace, uint64_t budget, uint64_t seed, Coverage &coverage);

	/* Call it once every turn has ended. See Agenda. */
	std::vector<uint32_t> next_batch() { return agenda_.next_batch(); }
	const SurveyedPoint &point(uint32_t index) const { return agenda_.points()[index]; }

	/* For a point of the batch. Turns begin and end in the order of the search. */
	std::shared_ptr<Turn> turn_at(uint32_t index);
	void begin(Turn &turn);
	void end(uint32_t index, Turn &turn);

	/* What a point of a recovery with that @shape goes by, for a crash at that @depth. */
	uint64_t shape_in_recovery(uint64_t shape, unsigned int depth) const;
	/* For point @key of a recovery, under the turn @above. Null if it is left out. */
	std::shared_ptr<Turn> turn_in_recovery(Turn &above, Counts &counts, uint64_t key,
					       uint64_t shape);
	void end_in_recovery(Turn &above, const Turn &turn);

	/* Whether the turns from @first down to @last are to be cut short. */
	bool is_out_of_time(const Turn &first, const Turn &last) const;
	/* Counts the points of the run that have had no turn. */
	void finish();
	/* In its place, if a failure has ended the search inside a turn. */
	void stop() const;

	bool goes_in_order() const { return agenda_.goes_in_order(); }
	Hangs &hangs() { return experience_->hangs; }

private:
	bool wants(const PointRecord &record, uint64_t key, uint64_t shape);
	uint64_t work_left(const PointRecord &record, uint64_t shape) const;
	void pass_up(Turn &above, const PointRecord &record, uint64_t shape) const;
	void look_ahead();

	const Pace &pace_;
	uint64_t budget_;
	Coverage &coverage_;
	std::shared_ptr<Experience> experience_;
	size_t runs_left_; /* with this one */
	Agenda agenda_;
	std::unordered_map<uint64_t, PointRecord> in_recoveries_; /* those searched, by key */

	std::shared_ptr<Turn> first_; /* the last that turn_at() gave */

	uint64_t searched_before_;
	Pace::Clock::time_point began_ = Pace::Clock::now();
	Pace::Clock::time_point next_look_;
};

} // namespace crashgen
