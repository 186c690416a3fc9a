// SPDX-License-Identifier: MIT
#include "history.h"

#include "broken.h"
#include "engine/trace/digest.h"

#include <algorithm>

namespace crashgen::fs {

/* A tree is kept for each call. */
constexpr size_t most_entries = 1000000;

uint64_t History::digest() const
{
	Writer out;
	const auto add = [&](const std::vector<MadeStep> &lane) {
		for (const MadeStep &made : lane) {
			out.number(made.result.value);
			made.result.data.write(out);
			made.result.attributes.write(out);
			out.text(made.result.text);
		}
	};

	add(setup);
	for (const Stage &stage : stages) {
		std::for_each(stage.lanes.begin(), stage.lanes.end(), add);
		if (stage.tree)
			out.text(stage.tree->encode());
	}

	const std::string bytes = out.take();

	return hash_bytes(0, bytes.data(), bytes.size());
}

const History &Performer::perform()
{
	const std::vector<Call> &calls = workload_.calls;
	size_t i = 0;

	for (; !calls[i].number; i++) {
		if (calls[i].op == "fill")
			fill(calls[i]);
		else
			perform_call(calls[i], history_.setup);
	}
	while (i < calls.size()) {
		const size_t first = i++;
		const uint32_t section = calls[first].section;

		while (section && i < calls.size() && calls[i].section == section)
			i++;
		history_.stages.emplace_back();
		if (section)
			perform_section(first, i);
		else
			perform_call(calls[first], history_.stages.back().lanes[0]);
		inspect(calls[i - 1]);
	}
	return history_;
}

void Performer::perform_section(size_t first, size_t end)
{
	const auto body = [this, first, end](unsigned int thread) {
		return [this, first, end, thread] {
			for (size_t i = first; i < end; i++)
				if (workload_.calls[i].thread == thread)
					perform_call(workload_.calls[i],
						     history_.stages.back().lanes[thread]);
		};
	};

	for (size_t i = first; i < end; i++)
		for (const Step &step : workload_.calls[i].steps)
			section_blocks_ +=
				step.shifts() ? workload_.image_size / page_size : step.blocks();
	machine_.parallel({body(1), body(2)});
	section_blocks_ = 0;
}

void Performer::perform_call(const Call &call, std::vector<MadeStep> &lane)
{
	/* The clock stands for the first call and moves for the second, and so every three. */
	if (call.op == "tick" || call.number % 3 == 2)
		target_.tick();
	if (call.number)
		machine_.begin_call(call.number, call.text);
	for (const Step &step : call.steps)
		if (perform_step(step, call, lane) < 0)
			break;
	if (call.number)
		machine_.end_call(call.number);
}

/* Appends ever less, as page tables take their share too. */
void Performer::fill(const Call &call)
{
	Step step = call.steps[1];
	const uint64_t leave = step.offset / page_size;
	uint64_t most = 1024;

	if (perform_step(call.steps[0], call, history_.setup) < 0)
		return;
	step.then_close = false;
	/* Counting what was written ends the loop also if statfs is wrong. */
	for (uint64_t written = 0; most && written < workload_.image_size;) {
		const uint64_t available = target_.space().available_blocks;

		if (available <= leave)
			break;

		const uint64_t blocks = std::clamp<uint64_t>((available - leave) / 2, 1, most);

		step.length = static_cast<int64_t>(blocks * page_size);
		if (perform_step(step, call, history_.setup) > 0)
			written += step.length;
		else
			most = blocks / 2;
	}
	step.op = Op::close;
	perform_step(step, call, history_.setup);
}

int64_t Performer::perform_step(Step step, const Call &call, std::vector<MadeStep> &lane)
{
	MadeStep made;

	stepper_.aim(step);

	/* Beside another thread no reading of statfs stays true, so its calls count as well. */
	const Space before = call.thread ? Space{} : target_.space();

	made.began = ++clock_;
	made.result = stepper_.run(step);
	made.ended = ++clock_;
	if (!call.number)
		machine_.note_progress();
	if (made.is_skipped() && !history_.violation) {
		const Space after = target_.space();
		const Need need = stepper_.need_of(step);

		history_.violation = judge_no_space(
			call.text, need, call.thread ? section_blocks_ : stepper_.blocks_of(step),
			call.thread ? after : before, after);
		if (history_.violation)
			history_.violation->call = call.number;
		else if (!call.number && call.op != "fill")
			throw no_room_for(call);
	}
	made.step = std::move(step);
	made.call = &call;
	return lane.emplace_back(std::move(made)).result.value;
}

/* Reads the tree and runs fsck, as user 0, whom no mode keeps out. */
void Performer::inspect(const Call &last)
{
	try {
		machine_.note_progress();
		target_.act_for(Identity{});
		const Tree &tree = history_.stages.back().tree.emplace(
			read_tree(target_.files(), workload_.times));

		if (tree.entries.size() * workload_.calls.back().number > most_entries)
			throw BadInput("the workload is too large: its crashed calls times its "
				       "files must stay under a million");
		if (const auto problem = target_.fsck().problem)
			throw Broken("fsck", "fsck is clean", *problem);
	} catch (const Broken &broken) {
		if (!history_.violation) {
			history_.violation = broken.violation;
			history_.violation->call = last.number;
		}
	}
	target_.act_for(identity_);
}

} // namespace crashgen::fs
