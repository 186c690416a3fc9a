// SPDX-License-Identifier: MIT
/*
 * What the dump prints of images that no crash has touched. A run can have thousands of them, of
 * which the search needs few, so each is built and dumped when it is first asked for.
 */
#pragma once

#include <deque>

#include "check/command/pool.h"
#include "check/dump/comparer.h"
#include "check/dump/operations.h"
#include "engine/search/observer.h"

namespace crashgen::dump {

class References {
public:
	/* @first is the path of the image before the run. */
	References(const std::string &first, const Layout &layout, const Trace &trace,
		   const Operations &operations, Observer &observer);
	References(const References &) = delete;
	References &operator=(const References &) = delete;
	~References();

	/* Throws Interrupted. It is quickest if cuts are asked for in the order of the run. */
	std::shared_ptr<const Reference> at(const Cut &cut);

private:
	struct Step {
		Step(Image &image, size_t events) : scope(image), to(events) {}

		Image::Scope scope;
		size_t to;
	};

	void move_to(size_t events);
	Reference dump();

	const Trace &trace_;
	const Operations &operations_;
	Observer &observer_;
	/* The search has the run's own image at some crash state, so this is another. */
	command::Pool pool_;
	Image image_;
	std::deque<Step> steps_;
	std::map<Cut, std::shared_ptr<const Reference>> known_;
	size_t bytes_ = 0;
};

} // namespace crashgen::dump
