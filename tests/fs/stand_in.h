// SPDX-License-Identifier: MIT
#pragma once

#include "canonical.h"
#include "fs/linux_fs.h"
#include "fs/oracle.h"

#include <algorithm>

namespace crashgen::fs {

/* A second Linux directory that stands in for a target, and has made the calls of a workload. */
struct StandIn {
	/* It may give a result in place of making the step. */
	using Quirk = std::function<std::optional<int64_t>(Step &)>;

	/* A call's text is its whole line, without the colons. */
	explicit StandIn(const std::vector<std::string> &lines, const Quirk &quirk = {},
			 bool is_peer = false)
		: workload(Workload::parse(canonical(lines)))
	{
		if (is_peer)
			workload.move_to_a_peer();

		const Scratch scratch;
		LinuxFs fs(scratch, workload.user);
		Stepper stepper(fs, workload.times);
		auto call = workload.calls.begin();

		for (std::string line : lines) {
			if (line == "---") {
				history.first_tree =
					trees.emplace_back(read_tree(fs, workload.times));
				continue;
			}
			line.erase(std::remove(line.begin(), line.end(), ':'), line.end());
			call->text = line;

			auto &lane = call->number ? history.stages.emplace_back().lanes[0]
						  : history.setup;

			for (Step step : call->steps) {
				if (step.has_data())
					workload.writers[step.pattern] = line;
				stepper.aim(step);
				if (make(stepper,
					 lane.emplace_back(MadeStep{step, &*call, StepResult()}),
					 quirk) < 0)
					break;
			}
			if (call++->number)
				history.stages.back().tree =
					trees.emplace_back(read_tree(fs, workload.times));
		}
	}

	static int64_t make(Stepper &stepper, MadeStep &made, const Quirk &quirk)
	{
		Step step = made.step;

		if (const std::optional<int64_t> result = quirk ? quirk(step) : std::nullopt) {
			stepper.skip(step);
			return made.result.value = *result;
		}
		made.result = stepper.run(step);
		return made.result.value;
	}

	std::optional<Violation> consult(Guarantee guarantee)
	{
		contract = std::make_unique<Contract>(workload.writers);
		return consult_linux(history, workload, guarantee, *contract);
	}

	/* So many calls have @returned, and the next may be running. */
	std::optional<Violation> judge(const Tree &tree, uint32_t returned, bool running) const
	{
		Moment moment;

		for (uint32_t call = 1; call <= returned + running; call++) {
			moment.markers.push_back({call, 0, false});
			if (call <= returned)
				moment.markers.push_back({call, 0, true});
		}
		return contract->judge(tree.encode(), moment);
	}

	Workload workload;
	History history;
	std::vector<Tree> trees; /* after the set-up, and after each call */
	std::unique_ptr<Contract> contract;
};

} // namespace crashgen::fs
