// SPDX-License-Identifier: MIT
#include "oracle.h"

#include "broken.h"
#include "difference.h"
#include "linux_fs.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

constexpr size_t most_orders = 1024;

using Order = std::vector<const MadeStep *>;

/* A Linux directory, and the steps that it has seen. */
class Replica {
public:
	Replica(const Scratch &scratch, const ExplicitTimes &times, Guarantee guarantee)
		: times_(times), guarantee_(guarantee), fs_(scratch), stepper_(fs_, times)
	{
	}

	StepResult apply(const MadeStep &made);
	const Tree &tree();
	/* Sets the tree and the tears. */
	void describe(Prefix &prefix);
	/* What later steps can tell of the descriptors, or nothing if that cannot be told. */
	std::optional<std::string> descriptors();
	const Order &order() const { return order_; }

private:
	struct Overwrite {
		Entry before;
		Content after;
	};

	const Entry *overwritten_by(const Step &step);

	const ExplicitTimes &times_;
	Guarantee guarantee_;
	LinuxFs fs_;
	Stepper stepper_;
	Order order_;
	std::optional<Tree> tree_;
	std::array<std::optional<Overwrite>, thread_count> overwrites_;
};

const Tree &Replica::tree()
{
	try {
		if (!tree_)
			tree_ = read_tree(fs_, times_);
		return *tree_;
	} catch (const Broken &broken) {
		if (broken.violation.found.find("ENAMETOOLONG") != std::string::npos)
			throw BadInput("the workload makes a path of more than 4095 bytes, which "
				       "cannot be checked");
		throw std::runtime_error("cannot read the oracle's tree: " +
					 broken.violation.found);
	}
}

const Entry *Replica::overwritten_by(const Step &step)
{
	struct stat status{};

	if (!step.writes() || fs_.fstat(stepper_.fd(step.slot), &status) ||
	    stepper_.position(step) >= static_cast<uint64_t>(status.st_size))
		return nullptr;
	return tree().find_inode(status.st_ino);
}

StepResult Replica::apply(const MadeStep &made)
{
	std::optional<Overwrite> &overwrite = overwrites_[made.call->thread];

	order_.push_back(&made);
	overwrite.reset();
	if (made.is_skipped()) {
		stepper_.skip(made.step);
		return made.result;
	}
	if (guarantee_ == Guarantee::sync && made.call->number)
		if (const Entry *entry = overwritten_by(made.step))
			overwrite = Overwrite{*entry, Content()};

	StepResult result = stepper_.run(made.step);

	tree_.reset();
	if (overwrite)
		overwrite->after = tree().find_inode(overwrite->before.inode)->content;
	return result;
}

void Replica::describe(Prefix &prefix)
{
	prefix.tree = tree().encode();
	prefix.tears.clear();
	for (unsigned int thread = 0; thread < thread_count; thread++) {
		const std::optional<Overwrite> &overwrite = overwrites_[thread];
		const Entry *now = overwrite ? tree().find_inode(overwrite->before.inode) : nullptr;

		/* A write that another has followed is complete. */
		if (overwrite && now && now->content == overwrite->after)
			prefix.tears.push_back({thread, now->path, overwrite->before.attributes,
						overwrite->before.content});
	}
}

std::optional<std::string> Replica::descriptors()
{
	Writer out;

	for (int slot = 0; slot < slot_count; slot++) {
		const int fd = stepper_.fd(slot);
		struct stat status{};

		if (fd < 0 || fs_.fstat(fd, &status))
			continue;
		out.number(slot);
		out.number(fs_.lseek(fd, 0, SEEK_CUR));
		if (const Entry *entry = tree().find_inode(status.st_ino))
			out.text(entry->path);
		else
			return std::nullopt;
	}
	return out.take();
}

/* One order of the steps so far. */
struct Branch {
	Order order;
	Prefix prefix;
};

class Oracle {
public:
	Oracle(const Workload &workload, Guarantee guarantee, Contract &contract,
	       const std::function<void()> &on_step)
		: workload_(workload), guarantee_(guarantee), contract_(contract), on_step_(on_step)
	{
	}

	std::optional<Violation> run(const History &history);

private:
	std::optional<Violation> run_stage(const Stage &stage);
	bool may_go(const Stage &stage, const Branch &branch, unsigned int thread) const;
	void extend(const Stage &stage, const Branch &from, unsigned int thread, bool last,
		    std::vector<Branch> &into);
	bool is_new(Replica &replica, const Prefix &prefix);
	Replica &replica_at(const Order &order);
	bool repeat(Replica &replica, const MadeStep &made, bool blames);
	void blame(Violation violation, const Call &call);

	const Workload &workload_;
	Guarantee guarantee_;
	Contract &contract_;
	const std::function<void()> &on_step_;
	Scratch scratch_;
	std::unique_ptr<Replica> replica_;
	std::vector<Branch> branches_;
	Progress start_{}; /* of the stage */
	std::set<std::string> seen_;
	std::optional<Violation> latest_;
};

Replica &Oracle::replica_at(const Order &order)
{
	if (!replica_ || replica_->order().size() > order.size() ||
	    !std::equal(replica_->order().begin(), replica_->order().end(), order.begin())) {
		replica_.reset();
		replica_ = std::make_unique<Replica>(scratch_, workload_.times, guarantee_);
	}
	for (size_t i = replica_->order().size(); i < order.size(); i++)
		repeat(*replica_, *order[i], false);
	return *replica_;
}

void Oracle::blame(Violation violation, const Call &call)
{
	if (!call.number)
		violation.expected = "in set-up, " + violation.expected;
	if (call.thread)
		violation.found += "; no other order of the two threads explains the run either";
	violation.call = call.number;
	latest_ = std::move(violation);
}

/* Whether the step gives on Linux what it gave on the target. */
bool Oracle::repeat(Replica &replica, const MadeStep &made, bool blames)
{
	on_step_();

	const StepResult result = replica.apply(made);
	const bool agrees = result.admits(made.result);

	if (!agrees && blames)
		blame(result_difference(made.call->text, result, made.result, workload_.writers),
		      *made.call);
	return agrees;
}

/* Whether the thread has a next step, and every step that ended before that began is in. */
bool Oracle::may_go(const Stage &stage, const Branch &branch, unsigned int thread) const
{
	const auto next_of = [&](unsigned int lane) {
		const size_t index = branch.prefix.progress[lane] - start_[lane];

		return index < stage.lanes[lane].size() ? &stage.lanes[lane][index] : nullptr;
	};
	const MadeStep *next = next_of(thread);

	if (!next || branch.prefix.doubtful[thread])
		return false;
	for (unsigned int other = 0; other < thread_count; other++)
		if (next_of(other) && next_of(other)->ended < next->began)
			return false;
	return true;
}

/* Whether a prefix that the replica is in can lead anywhere that another cannot. */
bool Oracle::is_new(Replica &replica, const Prefix &prefix)
{
	const std::optional<std::string> descriptors = replica.descriptors();
	Writer key;

	if (!descriptors)
		return true;
	key.text(*descriptors);
	key.text(prefix.tree);
	for (unsigned int thread = 0; thread < thread_count; thread++)
		key.number(prefix.progress[thread] * 2 + prefix.doubtful[thread]);
	for (const Tear &tear : prefix.tears) {
		key.number(tear.thread);
		tear.old_content.write(key);
	}
	return seen_.insert(key.take()).second;
}

void Oracle::extend(const Stage &stage, const Branch &from, unsigned int thread, bool last,
		    std::vector<Branch> &into)
{
	const MadeStep &made = stage.lanes[thread][from.prefix.progress[thread] - start_[thread]];
	Replica &replica = replica_at(from.order);
	Prefix prefix = from.prefix;

	prefix.progress[thread]++;
	if (!repeat(replica, made, !prefix.is_doubtful()))
		prefix.doubtful[thread] = true;
	replica.describe(prefix);
	if (last && stage.tree && !prefix.is_doubtful() &&
	    !admits(replica.tree(), {}, *stage.tree)) {
		blame(tree_difference({{replica.tree(), {}}}, *stage.tree, "result",
				      workload_.writers),
		      *made.call);
		prefix.disproved = true;
	}
	if ((thread || branches_.size() > 1) && !is_new(replica, prefix))
		return;
	if (!last || !(prefix.is_doubtful() || prefix.disproved))
		into.push_back({replica.order(), prefix});
	contract_.add(std::move(prefix));
}

std::optional<Violation> Oracle::run_stage(const Stage &stage)
{
	size_t left = 0;

	/* The orders that are left differ in effect, but each has all the earlier steps. */
	start_ = branches_.front().prefix.progress;
	invariant(branches_.back().prefix.progress == start_);
	for (unsigned int thread = 0; thread < thread_count; thread++) {
		uint32_t steps = start_[thread];

		for (const MadeStep &made : stage.lanes[thread])
			contract_.add_call(made.call->number, ++steps);
		left += stage.lanes[thread].size();
	}
	for (; left; left--) {
		std::vector<Branch> next;

		seen_.clear();
		for (const Branch &branch : branches_)
			for (unsigned int thread = 0; thread < thread_count; thread++)
				if (may_go(stage, branch, thread))
					extend(stage, branch, thread, left == 1, next);
		if (next.empty())
			return latest_;
		if (next.size() > most_orders)
			throw BadInput("the threads have more than " + std::to_string(most_orders) +
				       " orders that differ; use fewer calls in them");
		branches_ = std::move(next);
	}
	return std::nullopt;
}

std::optional<Violation> Oracle::run(const History &history)
{
	Replica &replica = replica_at({});
	Prefix prefix;

	for (const MadeStep &made : history.setup)
		if (!repeat(replica, made, true))
			return latest_;
	replica.describe(prefix);
	branches_.push_back({replica.order(), prefix});
	contract_.add(std::move(prefix));
	for (const Stage &stage : history.stages)
		if (auto violation = run_stage(stage))
			return violation;
	return std::nullopt;
}

} // namespace

std::optional<Violation> consult_linux(const History &history, const Workload &workload,
				       Guarantee guarantee, Contract &contract,
				       const std::function<void()> &on_step)
{
	return Oracle(workload, guarantee, contract, on_step).run(history);
}

} // namespace crashgen::fs
