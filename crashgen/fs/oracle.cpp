// SPDX-License-Identifier: MIT
#include "oracle.h"

#include "broken.h"
#include "difference.h"
#include "linux_fs.h"

#include <algorithm>
#include <cassert>

namespace crashgen::fs {
namespace {

constexpr size_t most_orders = 1024;

using Order = std::vector<const MadeStep *>;

/* A Linux directory, and the steps that it has seen. */
class Replica {
public:
	Replica(const Scratch &scratch, const Script &script, Guarantee guarantee,
		const std::function<void()> &on_step)
		: script_(script), guarantee_(guarantee), on_step_(on_step), fs_(scratch),
		  stepper_(fs_, script.times)
	{
	}

	StepResult apply(const MadeStep &made);
	const Tree &tree();
	std::vector<Tear> tears();
	/* What later steps can tell of the descriptors, or nothing if that cannot be told. */
	std::optional<std::string> descriptors();
	const Order &order() const { return order_; }

private:
	struct Overwrite {
		Entry before;
		Content after;
	};

	const Entry *overwritten_by(const Step &step);

	const Script &script_;
	Guarantee guarantee_;
	const std::function<void()> &on_step_;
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
			tree_ = read_tree(fs_, script_.times);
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

	on_step_();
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

std::vector<Tear> Replica::tears()
{
	std::vector<Tear> tears;

	for (unsigned int thread = 0; thread < thread_count; thread++) {
		const std::optional<Overwrite> &overwrite = overwrites_[thread];
		const Entry *now = overwrite ? tree().find_inode(overwrite->before.inode) : nullptr;

		/* A write that another has followed is complete. */
		if (overwrite && now && now->content == overwrite->after)
			tears.push_back({thread, now->path, overwrite->before.attributes,
					 overwrite->before.content});
	}
	return tears;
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
	Oracle(const History &history, const Script &script, Guarantee guarantee,
	       Contract &contract, const std::function<void()> &on_step)
		: history_(history), script_(script), guarantee_(guarantee), contract_(contract),
		  on_step_(on_step)
	{
	}

	std::optional<Violation> run();

private:
	std::optional<Violation> run_stage(const Stage &stage);
	bool may_go(const Stage &stage, const Branch &branch, unsigned int thread) const;
	void extend(const Stage &stage, const Branch &from, unsigned int thread, bool last,
		    std::vector<Branch> &into);
	bool is_new(Replica &replica, const Prefix &prefix);
	Replica &replica_at(const Order &order);
	void describe(Replica &replica, Prefix &prefix);
	void blame(Violation violation, const Call &call);

	const History &history_;
	const Script &script_;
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
		replica_ = std::make_unique<Replica>(scratch_, script_, guarantee_, on_step_);
	}
	for (size_t i = replica_->order().size(); i < order.size(); i++)
		replica_->apply(*order[i]);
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
	const StepResult result = replica.apply(made);
	const auto doubtful = [](const Prefix &prefix) {
		return std::count(prefix.doubtful.begin(), prefix.doubtful.end(), true) > 0;
	};
	Prefix prefix = from.prefix;

	prefix.progress[thread]++;
	if (!result.admits(made.result)) {
		if (!doubtful(prefix))
			blame(result_difference(made.call->text, result, made.result,
						script_.writers),
			      *made.call);
		prefix.doubtful[thread] = true;
	}
	describe(replica, prefix);
	if (last && stage.tree && !doubtful(prefix) && !admits(replica.tree(), {}, *stage.tree)) {
		blame(tree_difference({{replica.tree(), {}}}, *stage.tree, "result",
				      script_.writers),
		      *made.call);
		prefix.disproved = true;
	}
	if ((thread || branches_.size() > 1) && !is_new(replica, prefix))
		return;
	if (!last || !(doubtful(prefix) || prefix.disproved))
		into.push_back({replica.order(), prefix});
	contract_.add(std::move(prefix));
}

void Oracle::describe(Replica &replica, Prefix &prefix)
{
	Writer out;

	replica.tree().write(out);
	prefix.tree = out.take();
	prefix.tears = replica.tears();
}

std::optional<Violation> Oracle::run_stage(const Stage &stage)
{
	size_t left = 0;

	/* The orders that are left differ in effect, but each has all the earlier steps. */
	start_ = branches_.front().prefix.progress;
	assert(branches_.back().prefix.progress == start_);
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

std::optional<Violation> Oracle::run()
{
	Replica &replica = replica_at({});
	Prefix prefix;

	for (const MadeStep &made : history_.setup) {
		const StepResult result = replica.apply(made);

		if (result.admits(made.result))
			continue;
		blame(result_difference(made.call->text, result, made.result, script_.writers),
		      *made.call);
		return latest_;
	}
	describe(replica, prefix);
	branches_.push_back({replica.order(), prefix});
	contract_.add(std::move(prefix));
	for (const Stage &stage : history_.stages)
		if (auto violation = run_stage(stage))
			return violation;
	return std::nullopt;
}

} // namespace

std::optional<Violation> consult_linux(const History &history, const Script &script,
				       Guarantee guarantee, Contract &contract,
				       const std::function<void()> &on_step)
{
	return Oracle(history, script, guarantee, contract, on_step).run();
}

} // namespace crashgen::fs
