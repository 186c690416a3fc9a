// SPDX-License-Identifier: MIT
#include "history.h"

#include "broken.h"
#include "engine/trace/digest.h"

#include <algorithm>
#include <utility>

namespace crashgen::fs {

/* A tree is kept for each call. */
constexpr size_t most_entries = 1000000;

void History::write(Writer &out) const
{
	const auto add_tree = [&](const std::optional<Tree> &tree) {
		out.text(tree ? tree->encode() : "");
	};
	const auto add = [&](const std::vector<MadeStep> &lane) {
		out.number(lane.size());
		for (const MadeStep &made : lane) {
			out.number(made.step.offset);
			out.number(made.step.length);
			out.number(made.result.value);
			made.result.data.write(out);
			made.result.attributes.write(out);
			out.text(made.result.text);
		}
	};

	add(setup);
	add_tree(first_tree);
	for (const Stage &stage : stages) {
		std::for_each(stage.lanes.begin(), stage.lanes.end(), add);
		add_tree(stage.tree);
	}
}

uint64_t History::digest() const
{
	Writer out;

	write(out);

	const std::string bytes = out.take();

	return hash_bytes(0, bytes.data(), bytes.size());
}

const History &Performer::perform()
{
	const std::vector<Call> &calls = workload_.calls;
	size_t i = 0;

	target_.begin(machine_, identity_);
	if (!workload_.starts_blank()) {
		Step mkfs;

		mkfs.op = Op::mkfs;
		change_mount(mkfs);
		mount();
	}
	for (; !calls[i].number; i++)
		perform_call(calls[i], history_.setup);
	try {
		history_.first_tree = look();
	} catch (const Broken &broken) {
		/* The oracle comes first: it may not be able to read this tree either. */
		history_.violation = history_.violation.value_or(broken.violation);
		target_.act_for(identity_);
	}
	if (mounted_ && target_.defers())
		sync_setup();
	while (i < calls.size()) {
		const size_t first = i++;
		const uint32_t section = calls[first].section;
		const int64_t began = target_.now();

		while (section && i < calls.size() && calls[i].section == section)
			i++;
		history_.stages.emplace_back();
		if (section)
			perform_section(first, i);
		else
			perform_call(calls[first], history_.stages.back().lanes[0]);
		inspect(calls[i - 1], began);
	}
	/* Only a mount shows the space of a new image, or what a crash has left. */
	if (is_new_ || resuming_.first)
		mount();
	return history_;
}

/* A library that stages what is written may not see syncfs, so each open file is synced too. */
void Performer::sync_setup()
{
	for (int slot = 0; stepper_ && slot < slot_count; slot++)
		if (stepper_->fd(slot) >= 0)
			target_.files().fsync(stepper_->fd(slot));
	usable(target_.files().sync(), "syncfs", "/");
}

void Performer::change_mount(const Step &step)
{
	if (const auto refusal = std::exchange(mounted_, false) ? target_.unmount() : std::nullopt)
		throw Broken("usable", "the image can be unmounted", *refusal);
	untidy_ = false;
	if (step.op == Op::mkfs) {
		if (const auto refusal = target_.format(workload_.log_slots))
			throw Broken("usable", "an image can be formatted", *refusal);
		is_new_ = true;
	} else if (step.op == Op::mount) {
		mounting_ = Mounting::of(step.flags);
		mount();
	}
}

void Performer::mount()
{
	if (mounted_)
		return;
	if (const auto refusal = target_.mount(mounting_))
		throw Broken(resuming_.first ? "recovery" : "usable", "the image mounts",
			     "mount gives " + *refusal);
	mounted_ = true;
	if (!stepper_)
		stepper_.emplace(target_.files(), workload_.times);
	if (std::exchange(is_new_, false))
		history_.empty = target_.space();
	resume();
}

/* A new mount has no descriptors, and is the first to see what a call that was cut short did. */
void Performer::resume()
{
	if (stepper_)
		stepper_->forget();
	if (const auto [lane, index] = std::exchange(resuming_, {}); lane)
		lane->at(index).found = std::make_shared<Tree>(look().value_or(Tree{}));
}

/* Reads the tree as user 0, whom no mode keeps out. */
std::optional<Tree> Performer::look()
{
	if (!mounted_)
		return std::nullopt;
	machine_.note_progress();
	target_.act_for(Identity{});

	Tree tree = read_tree(target_.files(), workload_.times);

	target_.act_for(identity_);
	return tree;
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
	mount();
	section_space_ = target_.space();
	machine_.parallel({body(1), body(2)});
	section_space_.reset();
	section_blocks_ = 0;
}

void Performer::perform_call(const Call &call, std::vector<MadeStep> &lane)
{
	/* The clock stands for the first call and moves for the second, and so every three. */
	if (call.op == "tick" || call.number % 3 == 2)
		target_.tick();
	if (call.number)
		machine_.begin_call(call.number, call.text);
	/* A call that needs a mount makes it. After a crash, even mkfs does: the oracle must see.
	 */
	if (!call.steps.empty() &&
	    (!call.steps[0].ends_mount() || (resuming_.first && call.steps[0].op != Op::mount)))
		mount();
	if (call.op == "fill")
		fill(call);
	else if (call.cut == Cut::none)
		perform_steps(call, lane);
	else
		perform_cut(call, lane);
	if (call.number)
		machine_.end_call(call.number);
}

void Performer::perform_steps(const Call &call, std::vector<MadeStep> &lane)
{
	for (const Step &step : call.steps)
		if (perform_step(step, call, lane) < 0)
			break;
}

void Performer::perform_cut(const Call &call, std::vector<MadeStep> &lane)
{
	const size_t first = lane.size();
	const auto steps = [&] { perform_steps(call, lane); };
	MadeStep next;

	running_ = MadeStep();
	if (call.cut == Cut::crash) {
		machine_.crash_in(steps);
		for (size_t i = first; i < lane.size(); i++)
			lane[i].is_cut = true;
	} else {
		target_.die_in(steps, call.cut == Cut::die);
		if (running_.is_cut)
			lane.push_back(running_);
	}

	next.step.op = Op::resume;
	next.call = &call;
	next.began = next.ended = ++clock_;
	resuming_ = {&lane, lane.size()};
	lane.push_back(next);
	untidy_ = mounted_ = call.cut == Cut::die;
	if (call.cut == Cut::die)
		resume();
	else if (call.cut == Cut::die_last)
		mount();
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

int64_t Performer::perform_step(const Step &step, const Call &call, std::vector<MadeStep> &lane)
{
	MadeStep own;
	/* No local survives a death, so such a step is made where perform_cut() finds it. */
	MadeStep &made = call.cut == Cut::none ? own : running_ = MadeStep();

	made.step = step;
	made.call = &call;
	made.began = made.ended = ++clock_;
	if (step.ends_mount())
		change_mount(step);
	else if (stepper_)
		make(*stepper_, made);
	made.ended = ++clock_;
	if (!call.number)
		machine_.note_progress();
	return lane.emplace_back(std::move(made)).result.value;
}

void Performer::make(Stepper &stepper, MadeStep &made)
{
	const Call &call = *made.call;
	/*
	 * Beside another thread no reading of statfs stays true, so its calls count as well. And
	 * statfs tidies up after a death, which is the step's to meet. A peer's may do work too.
	 */
	const bool measures = !call.thread && !untidy_ && !target_.is_peer();

	stepper.aim(made.step);

	Space before = measures ? target_.space() : Space{};

	made.began = made.ended = ++clock_;
	made.is_cut = true;
	made.result = stepper.run(made.step);
	made.is_cut = false;
	made.ended = ++clock_;
	if (!made.is_skipped() || history_.violation || call.cut != Cut::none)
		return;

	const Space after = target_.space();

	if (!measures)
		before = after;
	/* The other thread may have freed space since this step found none. */
	if (section_space_) {
		before.available_blocks =
			std::min(before.available_blocks, section_space_->available_blocks);
		before.free_inodes = std::min(before.free_inodes, section_space_->free_inodes);
	}
	/* On a peer any call may need room, as for its log. */
	history_.violation = judge_no_space(
		call.text, target_.is_peer() ? Need::space : stepper.need_of(made.step),
		call.thread ? section_blocks_ : stepper.blocks_of(made.step), before, after);
	if (history_.violation)
		history_.violation->call = call.number;
	else if (!call.number && call.op != "fill")
		throw no_room_for(call);
}

Touch Performer::touch_of(const Stage &stage) const
{
	/* Stores through a mapping are dated by whichever call notices them. */
	Touch touch = workload_.leaves_unsynced ? Touch::perhaps : Touch::none;

	for (const std::vector<MadeStep> &lane : stage.lanes) {
		for (const MadeStep &made : lane) {
			if (made.result.value < 0 || made.step.only_looks())
				continue;
			/* From a descriptor, they can reach a file that is not in the tree. */
			if ((made.step.op == Op::chmod || made.step.op == Op::chown) &&
			    !made.step.dir && !made.call->thread)
				return Touch::surely;
			touch = Touch::perhaps;
		}
	}
	return touch;
}

/* Reads the tree, holds its times to their rules, and runs fsck. */
void Performer::inspect(const Call &last, int64_t began)
{
	const size_t count = history_.stages.size();
	const std::optional<Tree> &before =
		count > 1 ? history_.stages[count - 2].tree : history_.first_tree;
	Stage &stage = history_.stages.back();
	std::optional<Violation> violation;

	try {
		stage.tree = look();
		if (!stage.tree)
			return;
		if (stage.tree->entries.size() * workload_.calls.back().number > most_entries)
			throw BadInput("the workload is too large: its crashed calls times its "
				       "files must stay under a million");
		if (before && last.cut == Cut::none && target_.files().has_fixed_clock())
			violation = check_stamps(last.text, *before, *stage.tree, began,
						 target_.now(), touch_of(stage));
		/* What a dead process held is left for the next call to meet, if there is one. */
		if (last.cut != Cut::die || &last == &workload_.calls.back()) {
			if (std::exchange(untidy_, false))
				target_.space();

			const FsckReport report = target_.fsck();

			if (report.problem)
				throw Broken("fsck", "fsck is clean", *report.problem);
			if (report.orphans && stepper_ && stepper_->holds_nothing())
				throw Broken("leak",
					     "a file with no name is freed once nobody has it open",
					     std::to_string(report.orphans) + " of them remain");
		}
	} catch (const Broken &broken) {
		violation = broken.violation;
		target_.act_for(identity_);
	}
	if (violation && !history_.violation) {
		violation->call = last.number;
		history_.violation = std::move(violation);
	}
}

} // namespace crashgen::fs
