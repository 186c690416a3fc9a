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
			add(nullptr, step);
	}

	void add(std::shared_ptr<Check> check, std::function<void()> step)
	{
		steps_.emplace_back(std::move(check), std::move(step));
		catch_up(most_steps);
	}

	/* Runs the steps that are due, and waits for answers until at most @left remain. */
	void catch_up(size_t left)
	{
		for (; !steps_.empty(); steps_.pop_front()) {
			const auto &[check, step] = steps_.front();

			if (check && !check->outcome && steps_.size() <= left)
				return;
			if (check)
				observer_.wait(*check);
			step();
		}
	}

private:
	static constexpr size_t most_steps = 2048;

	Observer &observer_;
	std::deque<std::pair<std::shared_ptr<Check>, std::function<void()>>> steps_;
};

} // namespace crashgen
