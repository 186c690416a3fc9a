// SPDX-License-Identifier: MIT
#include "comparison.h"

#include "fs/broken.h"
#include "fs/probe.h"

#include <algorithm>
#include <cerrno>
#include <grp.h>
#include <sys/fsuid.h>
#include <system_error>

namespace crashgen::fs {
namespace {

constexpr uint64_t calls_between_trees = 250, calls_between_users = 25;
constexpr size_t recent_calls = 12;

/* The call's name, or that of a mode which makes another call of it. */
std::string kind_of(const Step &step)
{
	for (const auto &[bit, name] : {std::pair{FALLOC_FL_PUNCH_HOLE, "punch-hole"},
					{FALLOC_FL_ZERO_RANGE, "zero-range"},
					{FALLOC_FL_COLLAPSE_RANGE, "collapse-range"},
					{FALLOC_FL_INSERT_RANGE, "insert-range"},
					{FALLOC_FL_KEEP_SIZE, "keep-size"}})
		if (step.has_mode(bit))
			return name;
	if (step.op == Op::open && (step.flags & O_TMPFILE) == O_TMPFILE)
		return "tmpfile";
	return std::string(step.on_dir ? "f" : "") + name_of(step.op) +
	       (!step.pieces.empty()                             ? "v"
		: step.dir && !step.on_dir && step.op != Op::dup ? "at"
								 : "");
}

[[noreturn]] void stop(const Violation &violation)
{
	throw Broken(violation.rule, violation.expected, violation.found);
}

} // namespace

/* Only an owner can keep Linux from recording a read, so with many users no time is compared. */
Comparison::Comparison(const Scratch &scratch, uint64_t seed, bool many_users)
	: many_users_(many_users), times_(many_users ? ExplicitTimes{} : Generator::times()),
	  linux_(scratch), oracle_(linux_, times_), generator_(seed, linux_, oracle_),
	  user_(self_.uid)
{
}

void Comparison::act_for(Ctfs &fs, const Identity &identity)
{
	fs.act_for(identity);
	if (!many_users_)
		return;
	setfsuid(0);
	if (setgroups(identity.groups.size(), identity.groups.data()))
		throw std::system_error(errno, std::generic_category(), "setgroups");
	setfsgid(identity.gid);
	setfsuid(identity.uid);
	generator_.act_for(user_ = identity.uid);
}

int64_t Comparison::make(Ctfs &fs, Stepper &stepper, Step step)
{
	const std::string text = describe(step) + " (user " + std::to_string(user_) + ")";
	const Space before = fs.space();

	stepper.aim(step);

	const StepResult found = stepper.run(step);

	tally_.calls++;
	recent_.push_back(text + " = " + result_name(found.value));
	if (recent_.size() > recent_calls)
		recent_.pop_front();
	if (found.value < 0)
		tally_.errors[result_name(found.value)]++;
	else
		tally_.successes[kind_of(step)]++;

	if (found.value == -ENOSPC) {
		oracle_.skip(step);
		if (const auto violation =
			    judge_no_space(text, stepper.need_of(step), stepper.blocks_of(step),
					   before, fs.space()))
			stop(*violation);
	} else if (const StepResult expected = oracle_.run(step); !expected.admits(found)) {
		stop(result_difference(text, expected, found, {}));
	}
	return found.value;
}

Tree Comparison::compare_trees(Ctfs &fs)
{
	act_for(fs, many_users_ ? self_ : Identity{});
	if (const auto problem = fs.fsck().problem)
		throw Broken("fsck", "fsck is clean", *problem);

	const Tree found = read_tree(fs, times_);
	Tree expected = read_tree(linux_, times_);

	act_for(fs, self_);
	if (!admits(expected, {}, found))
		stop(tree_difference({{expected, {}}}, found, "result", {}));
	tally_.trees++;
	return expected;
}

/* The ballast is open and has no name, so that no random call meets it. */
void Comparison::add_ballast(Ctfs &fs, Stepper &stepper)
{
	const uint64_t leave = generator_.below(100);
	Step step;

	step.path = "/ballast";
	step.slot = Generator::slots;
	step.flags = O_RDWR | O_CREAT | O_EXCL;
	for (const Op op : {Op::open, Op::unlink}) {
		step.op = op;
		if (make(fs, stepper, step) < 0)
			return;
	}
	step.op = Op::write;
	for (uint64_t most = 1024, available = 0;
	     most && (available = fs.space().available_blocks) > leave;) {
		const uint64_t blocks = std::clamp<uint64_t>((available - leave) / 2, 1, most);

		step.length = static_cast<int64_t>(blocks * page_size);
		if (make(fs, stepper, step) < 0)
			most = blocks / 2;
	}
}

void Comparison::round(Ctfs &fs, uint64_t calls, bool nearly_full)
{
	const Identity users[] = {self_, {1001, 1001, {1003}}, {1002, 1002, {1001, 1003}}};
	Stepper stepper(fs, times_);
	Step step;

	for (uint64_t i = 0; i < calls; i++) {
		if (i % calls_between_trees == 0) {
			generator_.study(compare_trees(fs));
			make(fs, stepper, Generator::opening_of_root());
		}
		if (nearly_full && !i)
			add_ballast(fs, stepper);
		if (many_users_ && i % calls_between_users == 0)
			act_for(fs, users[generator_.below(std::size(users))]);
		make(fs, stepper, generator_.next());
	}
	compare_trees(fs);
	step.op = Op::limit;
	step.offset = -1;
	make(fs, stepper, step);
	step.op = Op::close;
	for (step.slot = 0; step.slot <= Generator::slots; step.slot++)
		if (stepper.fd(step.slot) >= 0)
			make(fs, stepper, step);
}

void Comparison::delete_everything(Ctfs &fs)
{
	const Tree tree = compare_trees(fs);

	fs.act_for(Identity{});
	delete_all(fs, tree);
}

} // namespace crashgen::fs
