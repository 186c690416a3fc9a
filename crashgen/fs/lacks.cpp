// SPDX-License-Identifier: MIT
#include "lacks.h"

#include "replica.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

/* What a step asks for beyond its plain call, and a file system may refuse with EINVAL. */
std::string option_of(const Step &step)
{
	static const std::pair<int, const char *> modes[] = {
		{FALLOC_FL_PUNCH_HOLE, "punch-hole"},
		{FALLOC_FL_ZERO_RANGE, "zero-range"},
		{FALLOC_FL_COLLAPSE_RANGE, "collapse-range"},
		{FALLOC_FL_INSERT_RANGE, "insert-range"},
		{FALLOC_FL_KEEP_SIZE, "keep-size"},
	};

	for (const auto &[bit, name] : modes)
		if (step.has_mode(bit))
			return name;
	if (step.op == Op::exchange || (step.op == Op::rename && step.flags))
		return step.flags == RENAME_NOREPLACE ? "noreplace" : "exchange";
	if (step.op == Op::open && (step.flags & O_TMPFILE) == O_TMPFILE)
		return "tmpfile";
	return step.writes() && step.flags ? "with flags" : "";
}

/* By the manual pages of the calls. */
bool says_unsupported(const MadeStep &made)
{
	const Step &step = made.step;

	switch (-made.result.value) {
	case EOPNOTSUPP:
	case ENOSYS:
		return true;
	case EINVAL:
		return !option_of(step).empty() || step.syncs_file();
	case EPERM:
		return step.op == Op::link || step.op == Op::flink || step.op == Op::symlink;
	case ENODEV:
		return step.op == Op::mmap || step.op == Op::store || step.op == Op::msync;
	default:
		return false;
	}
}

template <typename Made, typename Whole>
std::vector<Made *> steps_in(Whole &history)
{
	std::vector<Made *> steps;

	steps.reserve(history.setup.size() + history.stages.size());
	for (Made &made : history.setup)
		steps.push_back(&made);
	for (auto &stage : history.stages)
		for (Made &made : stage.lanes[0])
			steps.push_back(&made);
	return steps;
}

/* Whether it shows a time that was set only with a fraction, and none that has one. */
bool rounds_times(const History &history)
{
	std::set<int64_t> shown;
	const auto note = [&](const Attributes &attributes) {
		shown.insert({attributes.atime, attributes.mtime});
	};
	const auto note_all = [&](const std::optional<Tree> &tree) {
		for (size_t i = 0; tree && i < tree->entries.size(); i++)
			note(tree->entries[i].attributes);
	};
	const std::vector<const MadeStep *> steps = steps_in<const MadeStep>(history);

	note_all(history.first_tree);
	for (const Stage &stage : history.stages)
		note_all(stage.tree);
	for (const MadeStep *made : steps)
		note(made->result.attributes);
	shown.erase(shown.begin(), shown.lower_bound(0));
	for (const MadeStep *made : steps)
		for (const timespec &time : made->step.times)
			if (made->step.op == Op::utimens && !time.tv_nsec)
				shown.erase(time.tv_sec * nanoseconds);
	return !shown.empty() && std::none_of(shown.begin(), shown.end(),
					      [](int64_t time) { return time % nanoseconds; });
}

} // namespace

std::string form_name(const Step &step)
{
	static const std::map<Op, Op> plain = {
		{Op::pwrite, Op::write}, {Op::pread, Op::read},      {Op::ftruncate, Op::truncate},
		{Op::flink, Op::link},   {Op::exchange, Op::rename}, {Op::store, Op::mmap},
		{Op::fstat, Op::stat},   {Op::lstat, Op::stat},      {Op::list, Op::getdents},
	};
	const std::string option = option_of(step);

	return name_of(plain.count(step.op) ? plain.at(step.op) : step.op) +
	       (option.empty() ? "" : " " + option);
}

bool may_lack(const History &history)
{
	const std::vector<const MadeStep *> steps = steps_in<const MadeStep>(history);

	return rounds_times(history) ||
	       std::any_of(steps.begin(), steps.end(),
			   [](const MadeStep *made) { return says_unsupported(*made); });
}

Lacks find_lacks(History &history, const Workload &workload, const Scratch &scratch,
		 const std::function<void()> &on_step)
{
	const std::vector<MadeStep *> steps = steps_in<MadeStep>(history);
	std::set<std::string> working;
	std::optional<Replica> replica;
	bool changes = false;
	Lacks lacks;

	for (const MadeStep *made : steps) {
		const Step &step = made->step;

		if (made->result.value < 0)
			continue;
		working.insert(form_name(step));
		changes |= made->call->number &&
			   (!step.only_looks() || (step.op == Op::open && creates(step.flags)));
	}
	for (size_t i = 0; i < steps.size(); i++) {
		MadeStep &made = *steps[i];
		const int64_t refusal = made.result.value;
		const std::string name = form_name(made.step);

		/* Those two have other meanings too, and have them in a call that can work. */
		if (!says_unsupported(made) ||
		    ((refusal == -EINVAL || refusal == -EPERM) && working.count(name)))
			continue;
		if (!lacks.calls.count(name)) {
			if (!replica)
				replica.emplace(scratch, workload, Guarantee::strict);
			while (replica->order().size() < i) {
				on_step();
				replica->apply(*steps[replica->order().size()]);
			}
			if (replica->apply(made).value == refusal)
				continue;
			replica.reset(); /* Linux cannot undo the step. */
			lacks.calls.insert(name);
		}
		made.is_lacking = true;
	}
	lacks.leave_nothing = !lacks.calls.empty() && !changes;
	if (rounds_times(history)) {
		lacks.calls.insert("times finer than a second");
		for (MadeStep *made : steps)
			for (timespec &time : made->step.times)
				if (time.tv_nsec != UTIME_NOW && time.tv_nsec != UTIME_OMIT)
					time.tv_nsec = 0;
	}
	return lacks;
}

} // namespace crashgen::fs
