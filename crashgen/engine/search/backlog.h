// SPDX-License-Identifier: MIT
/*
 * Puts the answers of a checker that holds many images back in the order of the search.
 *
 * All that the search counts or finds passes through here. A step runs once its check is answered
 * and every earlier step has run, and a search that stops drops the rest. So a result is the same
 * however many checks ran at once, and however far the search had run ahead.
 */
#pragma once

#include <deque>

#include "engine/search/observer.h"

namespace crashgen {

class Backlog {
public:
	explicit Backlog(Observer &observer) : observer_(observer) {}

	/* Whether a step that needs @check could run now. */
	bool is_due(const Check &check) const { return steps_.empty() && check.outcome; }

	/* For a step that needs no answer. */
	template <typename Step>
	void add(const Step &step)
	{
		if (steps_.empty())
			step();
		else
			add(nullptr, 0, step);
	}

	/* @bytes is the memory that @step holds. */
	void add(std::shared_ptr<Check> check, size_t bytes, std::function<void()> step)
	{
		steps_.push_back({std::move(check), bytes + least_bytes, std::move(step)});
		bytes_ += steps_.back().bytes;
		catch_up();
	}

	/* Runs the steps that are due, and waits for answers while they hold more than @room. */
	void catch_up(size_t room = most_bytes)
	{
		for (; !steps_.empty(); steps_.pop_front()) {
			const auto &[check, bytes, step] = steps_.front();

			if (check && !check->outcome && bytes_ <= room)
				return;
			if (check)
				observer_.wait(*check);
			step();
			bytes_ -= bytes;
		}
	}

private:
	static constexpr size_t most_bytes = 12 << 20;
	static constexpr size_t least_bytes = 4096; /* so it is never many thousand steps ahead */

	struct Waiting {
		std::shared_ptr<Check> check;
		size_t bytes;
		std::function<void()> step;
	};

	Observer &observer_;
	std::deque<Waiting> steps_;
	size_t bytes_ = 0;
};

} // namespace crashgen
