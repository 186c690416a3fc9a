// SPDX-License-Identifier: MIT
/* One search of one crash point. A paced search may come back to a point, for another turn. */
#pragma once

#include "engine/search/coverage.h"
#include "engine/search/hangs.h"

namespace crashgen {

/* What the turns of a point have come to. */
struct PointRecord {
	Standing standing = nullptr;
	uint64_t budget = 0; /* of its last turn */
	bool failed = false;
	/* The repeats that this turn left out in recoveries, by where they count, and their cost.
	 */
	std::map<Counts *, uint64_t> left_out;
	uint64_t work_left = 0;

	bool was_searched() const { return budget != 0; }
	bool is_bounded_below(uint64_t more) const
	{
		return standing == &Counts::bounded_points && budget < more;
	}

	void count_as(Counts &counts, Standing now)
	{
		if (standing)
			(counts.*standing)--;
		if (now)
			(counts.*now)++;
		standing = now;
	}
};

struct Turn {
	Turn(Counts &among, uint64_t most, const PointRecord &earlier = {})
		: counts(among), budget(most), before(earlier),
		  record{earlier.standing, most, false, {}, 0}
	{
	}

	Counts &counts;
	uint64_t budget;                  /* 0 if the point is left out */
	uint64_t recoveries = UINT64_MAX; /* how many of its states may still be crashed again */
	PointRecord before;
	PointRecord record;

	uint64_t key = 0; /* which point it is, to the pacer */
	uint64_t shape = 0;
	bool is_repeat = false;
	uint64_t work = 0;
	uint64_t work_below = 0; /* at the points of its recoveries */
	Hangs::AtPoint hangs;    /* of a first crash, with those below it */

	void count_as(Standing now) { record.count_as(counts, now); }
};

} // namespace crashgen
