// SPDX-License-Identifier: MIT
/*
 * The one collector of findings. A bug breaks its rule in many states of many points in a row, and
 * each finding is later shrunk, which is slow. So only the first state of such a stretch is kept.
 */
#pragma once

#include <functional>
#include <map>
#include <set>

#include "engine/search/judge.h"
#include "engine/search/state.h"

namespace crashgen {

constexpr const char *rule_of_hang = "hang";

struct Finding {
	State state;
	Violation violation;
};

struct Quota {
	enum class WhenFull : uint8_t {
		end_point, /* the search ends with the crash point in hand */
		stop,      /* it ends at once */
		go_on,     /* it counts the failing states that remain */
	};

	size_t findings = 8;
	WhenFull when_full = WhenFull::end_point;
	/* Leave out a state that breaks the same rule, by losing stores of the same lines. */
	bool distinct_sites = false;
	/* Many call stacks can reach one line. By default each site is a line of its own. */
	std::function<std::string(uint32_t)> line_of = [](uint32_t site) {
		return std::to_string(site);
	};
	/*
	 * A stretch is of one rule. With this it is also of one kind (cause.h), so that in code
	 * with a bug in nearly every call, that one hides no other.
	 */
	bool by_kind = false;
	size_t hangs = SIZE_MAX; /* of the findings. Each takes a time-out to confirm */
};

class Findings {
public:
	Findings(const Trace &trace, const Quota &quota) : trace_(trace), quota_(quota) {}

	/* Give it each failing state, in the order of the search. @name() gives the state. */
	template <typename Name>
	void add(uint32_t point, const std::string &stretch, const Violation &violation,
		 const Name &name)
	{
		auto [last, is_first] = last_broken_.try_emplace(stretch, point);

		if ((is_first || point < last->second || last->second + 1 < point) && !full())
			keep({name(), violation});
		last->second = point;
	}

	bool full() const { return kept_.size() >= quota_.findings; }
	std::vector<Finding> take() { return std::move(kept_); }

private:
	void keep(Finding finding)
	{
		const bool is_hang = finding.violation.rule == rule_of_hang;

		if (is_hang && hangs_ == quota_.hangs)
			return;
		if (quota_.distinct_sites &&
		    !looks_.emplace(finding.violation.rule, lost_lines(finding.state[0])).second)
			return;
		hangs_ += is_hang;
		kept_.push_back(std::move(finding));
	}

	std::set<std::string> lost_lines(const Crash &crash) const
	{
		std::set<uint32_t> sites;
		std::set<std::string> lines;

		for (const Loss &loss : crash.lost)
			sites.insert(trace_.events[loss.store].site);
		for (uint32_t site : sites)
			lines.insert(quota_.line_of(site));
		return lines;
	}

	const Trace &trace_;
	const Quota &quota_;
	std::vector<Finding> kept_;
	size_t hangs_ = 0;
	std::map<std::string, uint32_t> last_broken_; /* by stretch, its last point */
	std::set<std::pair<std::string, std::set<std::string>>> looks_;
};

} // namespace crashgen
