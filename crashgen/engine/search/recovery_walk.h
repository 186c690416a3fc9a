// SPDX-License-Identifier: MIT
/*
 * Goes through the points of a recovery. A kernel's can store megabytes, the same way in each
 * state, and most of its points are then left out. So if they are known from a recovery like it,
 * the model is moved only to those that are searched.
 */
#pragma once

#include "engine/search/survey.h"

namespace crashgen {

struct RecoveryPoint {
	Point point;
	uint64_t shape;
};

/* Stands for all of @trace but the values that it stores, and so fixes its points and shapes. */
inline uint64_t layout_of_stores(const Trace &trace)
{
	uint64_t hash = 0;

	for (const Event &event : trace.events) {
		hash = combine(hash, uint64_t{event.site} << 32 | uint64_t{event.thread} << 16 |
					     uint64_t{event.element} << 8 |
					     static_cast<uint64_t>(event.kind));
		hash = combine(combine(combine(hash, event.phase), event.offset), event.length);
	}
	return hash;
}

class RecoveryWalk {
public:
	/* @known may be null. See Model for the others. */
	RecoveryWalk(const Trace &recovery, const Rules &rules, Image &image, uint8_t crash,
		     const std::vector<RecoveryPoint> *known)
		: recovery_(recovery), model_(recovery, rules, image, crash), known_(known)
	{
	}

	bool next() { return known_ ? passed_++ < known_->size() : model_.next(); }
	const Point &point() const
	{
		return known_ ? (*known_)[passed_ - 1].point : model_.point();
	}
	uint64_t shape() const
	{
		return known_ ? (*known_)[passed_ - 1].shape : shape_at(recovery_, model_);
	}

	Model &model()
	{
		for (; moved_ < passed_; moved_++)
			model_.next();
		return model_;
	}

private:
	const Trace &recovery_;
	Model model_;
	const std::vector<RecoveryPoint> *known_;
	size_t passed_ = 0; /* of the known points */
	size_t moved_ = 0;
};

} // namespace crashgen
