// SPDX-License-Identifier: MIT
/* Builds crash states again from their names, to shrink them, explain them or save them. */
#pragma once

#include <set>

#include "engine/model/model.h"
#include "engine/search/observer.h"
#include "engine/search/state.h"

namespace crashgen {

/* One crash of a state, as it happened. */
struct Scene {
	std::shared_ptr<const Outcome> owner; /* of @trace, if that is a recovery */
	const Trace *trace;
	Point point;
	std::set<uint32_t> in_flight; /* the stores, kept or lost */
};

struct Replay {
	State state; /* with the losses that the order adds, and without those that name nothing */
	bool exact = true; /* every loss named something */
	std::vector<Scene> scenes;
	std::shared_ptr<const Outcome> outcome;
	std::optional<Violation> violation;
};

/* Replays the states whose first crash is at one point. It holds the image there while it lives. */
class Replayer {
public:
	/* Throws BadInput if @trace has no such point. */
	Replayer(const Trace &trace, const Rules &rules, Image &image, Observer &observer,
		 uint32_t point);

	/* Nothing, if a recovery has no such point. */
	std::optional<Replay> replay(const State &state);

	/*
	 * Calls @look while the last image of @state is in place, and checks only the images before
	 * it. Returns false, and does not, unless every loss of @state names something.
	 */
	bool show(const State &state, const std::function<void()> &look);

	/* Whether @state exists and breaks @rule. A state that is not answered in time does not. */
	std::optional<Replay> breaks(const State &state, const std::string &rule);

	const Rules &rules() const { return rules_; }
	const Image &image() const { return image_; }
	const Moment &moment() const { return moment_; }
	bool exhausted() const { return !observer_.may_shrink(); }

private:
	bool descend(const State &state, Scene scene, InFlight &in_flight, Replay &replay,
		     const std::function<void()> &look);
	std::shared_ptr<Check> ask();

	const Trace &trace_;
	const Rules &rules_;
	Image &image_;
	Observer &observer_;
	Model model_;
	Moment moment_;
};

/*
 * A state that breaks the same rule as @failing, and in which no lost store can be kept instead.
 * Of each lost store, it loses as few lines as halving finds.
 */
Replay shrink(Replayer &replayer, Replay failing);

} // namespace crashgen
