// SPDX-License-Identifier: MIT
/*
 * Which crash points are alike, found by one walk over the trace with no check.
 *
 * A point's shape is its call stack, and the set of the call stacks of the stores in flight there.
 * Each of those also says whether it is another thread's, whether its store was in flight at the
 * point before, and if not, how many stores it has made since, to a power of two.
 *
 * So the turns of a loop have the same few shapes, while a rare path has a new stack. A flush or a
 * fence that is missing in one turn leaves a store in flight where it never was before, or for
 * longer, or beside the next turn's.
 */
#pragma once

#include "engine/model/model.h"
#include "engine/search/region.h"

namespace crashgen {

struct SurveyedPoint {
	uint32_t number;
	int phase;
	uint64_t stack;
	uint64_t shape;
	/* Its shape, those of the points before it, and whether ever more stays in flight. */
	uint64_t setting;
	/*
	 * The first point past a stretch stands for the crash right after the marker that ends it,
	 * which shows whether that marker's promise was kept. The stores from this event on are
	 * lost.
	 */
	std::optional<uint32_t> cut;
};

struct Survey {
	std::vector<SurveyedPoint> points; /* of the region, in order */
	uint64_t outside = 0;
};

/* See Legend::site_hash(). */
using SiteHash = std::function<uint64_t(uint32_t)>;

/* Of the point at which @model stands in @trace. Without @hash, it holds in this process only. */
uint64_t shape_at(const Trace &trace, const Model &model, const SiteHash &hash = {});

/* @image holds the bytes before @trace, and does again afterwards. */
Survey survey(const Trace &trace, const Rules &rules, Image &image, const MarkedRegion &region);

} // namespace crashgen
