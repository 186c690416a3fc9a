// SPDX-License-Identifier: MIT
#include "oracle.h"

#include "difference.h"
#include "lacks.h"
#include "replica.h"

#include <algorithm>
#include <list>

namespace crashgen::fs {
namespace {

constexpr size_t most_orders = 1024;
/* The steps of a set-up, after each of which the tree can be read. */
constexpr size_t most_blamed = 256;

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
	void keep_ledger(const History &history);
	const Scratch &scratch() const { return scratch_; }

private:
	std::optional<Violation> run_stage(const Stage &stage);
	bool may_go(const Stage &stage, const Branch &branch, unsigned int thread) const;
	void extend(const Stage &stage, const Branch &from, unsigned int thread, bool last,
		    std::vector<Branch> &into);
	std::optional<Order> order_before(const MadeStep &made, Order order);
	std::string dated(Tree tree, const Tree *after, bool last) const;
	bool is_new(Replica &replica, const Prefix &prefix);
	Replica &replica_at(const Order &order);
	bool repeat(Replica &replica, const MadeStep &made, bool blames);
	void blame(Violation violation, const MadeStep &made);
	void blame_setup(const History &history, const Tree &expected, const Tree &found);

	const Workload &workload_;
	Guarantee guarantee_;
	Contract &contract_;
	const std::function<void()> &on_step_;
	Scratch scratch_;
	std::unique_ptr<Replica> replica_;
	std::vector<Branch> branches_;
	Progress start_{};             /* of the stage */
	const Tree *before_ = nullptr; /* the target's tree there, if that is known */
	std::set<std::string> seen_;
	std::optional<Violation> latest_;
};

Replica &Oracle::replica_at(const Order &order)
{
	if (!replica_ || replica_->order().size() > order.size() ||
	    !std::equal(replica_->order().begin(), replica_->order().end(), order.begin())) {
		replica_.reset();
		replica_ = std::make_unique<Replica>(scratch_, workload_, guarantee_);
	}
	for (size_t i = replica_->order().size(); i < order.size(); i++)
		repeat(*replica_, *order[i], false);
	return *replica_;
}

void Oracle::blame(Violation violation, const MadeStep &made)
{
	const Call &call = *made.call;

	/* A peer's difference is one, whichever workload and form of the call has shown it. */
	if (workload_.runs_on_a_peer) {
		violation.rule = "result";
		violation.cause = form_name(made.step) + "|" + violation.symptom;
	}
	if (!call.number)
		violation.expected = "in set-up, " + violation.expected;
	if (call.thread)
		violation.found += "; no other order of the two threads explains the run either";
	violation.call = call.number;
	latest_ = std::move(violation);
}

/* The first tree differs. The step at fault is taken to be the last that changed it so on Linux. */
void Oracle::blame_setup(const History &history, const Tree &expected, const Tree &found)
{
	const auto [symptom, path] = symptom_of(expected, found);
	const auto part_of = [&path = path](const Tree &tree) {
		return tree.find(path) ? Tree{{*tree.find(path)}} : Tree{};
	};
	Violation violation = tree_difference({{expected, {}}}, found, "result", workload_.writers);
	std::string form;

	if (history.setup.size() <= most_blamed) {
		Replica &replica = replica_at({});

		for (const MadeStep &made : history.setup) {
			const Tree before = part_of(replica.tree());

			replica.apply(made);

			const auto [change, where] = symptom_of(before, part_of(replica.tree()));

			if (!where.empty() && (change == symptom || change == "names"))
				form = form_name(made.step);
		}
	}
	violation.rule = "result";
	violation.cause = form + "|" + symptom;
	violation.expected = "after the set-up, " + violation.expected;
	violation.call = 0;
	latest_ = std::move(violation);
}

/* Whether the step gives on Linux what it gave on the target. */
bool Oracle::repeat(Replica &replica, const MadeStep &made, bool blames)
{
	on_step_();

	const StepResult result = replica.apply(made);
	const bool agrees = result.admits(made.result);

	if (agrees || !blames)
		return agrees;

	Violation violation =
		result_difference(made.call->text, result, made.result, workload_.writers);

	if (workload_.runs_on_a_peer)
		for (const int64_t value : {result.value, made.result.value})
			violation.symptom += result_name(std::min<int64_t>(value, 0)) + " ";
	blame(std::move(violation), made);
	return false;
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
		key.number(tear.unsynced ? tear.unsynced->begin : 0);
		key.number(tear.unsynced ? tear.unsynced->end : 0);
		tear.old_content.write(key);
	}
	return seen_.insert(key.take()).second;
}

/*
 * The steps that @made follows. That is @order, but for a step `resume`: of the steps that were cut
 * short, it follows as many as explain the tree that it found. Nothing, if none do.
 */
std::optional<Order> Oracle::order_before(const MadeStep &made, Order order)
{
	std::vector<Expectation> legal;
	std::list<Tear> tears;

	if (made.step.op != Op::resume)
		return order;
	for (bool is_cut = true; is_cut;) {
		Replica &replica = replica_at(order);
		Expectation expected{replica.tree(), {}};

		is_cut = !order.empty() && order.back()->is_cut;
		/* Unless the power has failed, what has yet to be synced is there to be read. */
		for (const Tear &tear : replica.tears())
			if (is_cut && (!tear.unsynced || order.back()->step.op == Op::store))
				expected.tears.push_back(&tears.emplace_back(tear));
		if (admits(expected.tree, expected.tears, *made.found))
			return order;
		legal.insert(legal.begin(), std::move(expected));
		if (is_cut)
			order.pop_back();
	}
	blame(tree_difference(legal, *made.found, "atomicity", workload_.writers), made);
	return std::nullopt;
}

/* Encodes @tree, with those of the target's stamps that it must have before or at the @last step.
 */
std::string Oracle::dated(Tree tree, const Tree *after, bool last) const
{
	if (after && (last || before_))
		take_stamps(tree, *after, last ? nullptr : before_);
	return tree.encode();
}

void Oracle::extend(const Stage &stage, const Branch &from, unsigned int thread, bool last,
		    std::vector<Branch> &into)
{
	const MadeStep &made = stage.lanes[thread][from.prefix.progress[thread] - start_[thread]];
	const std::optional<Order> order = order_before(made, from.order);

	if (!order)
		return;

	Replica &replica = replica_at(*order);
	/* Such a step moves no time either, which the trees before and after the call cannot tell.
	 */
	const bool is_idle = made.step.only_looks() && !creates(made.step.flags);
	/* A call that is cut short may be undone, so those trees tell nothing of its steps. */
	const Tree *after =
		stage.tree && (last || made.call->cut == Cut::none) ? &*stage.tree : nullptr;
	Prefix prefix = from.prefix;

	prefix.progress[thread]++;
	if (!repeat(replica, made, !prefix.is_doubtful()))
		prefix.doubtful[thread] = true;
	if (last && stage.tree && !prefix.is_doubtful() &&
	    !admits(replica.tree(), {}, *stage.tree)) {
		blame(tree_difference({{replica.tree(), {}}}, *stage.tree, "result",
				      workload_.writers),
		      made);
		prefix.disproved = true;
	}
	prefix.tears = replica.tears();
	if (!is_idle || (last && after))
		prefix.tree = dated(replica.tree(), after,
				    last && !prefix.is_doubtful() && !prefix.disproved);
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
		invariant(!next.empty() || latest_);
		if (next.empty())
			return latest_;
		if (next.size() > most_orders)
			throw BadInput("the threads have more than " + std::to_string(most_orders) +
				       " orders that differ; use fewer calls in them");
		branches_ = std::move(next);
	}
	before_ = stage.tree ? &*stage.tree : nullptr;
	return std::nullopt;
}

std::optional<Violation> Oracle::run(const History &history)
{
	Branch first;

	for (const MadeStep &made : history.setup) {
		std::optional<Order> order = order_before(made, std::move(first.order));

		if (!order || !repeat(replica_at(*order), made, true))
			return latest_;
		first.order = std::move(*order);
		first.order.push_back(&made);
	}
	before_ = history.first_tree ? &*history.first_tree : nullptr;
	if (workload_.runs_on_a_peer && before_ &&
	    !admits(replica_at(first.order).tree(), {}, *before_)) {
		blame_setup(history, Tree(replica_->tree()), *before_);
		return latest_;
	}
	first.prefix.tree = dated(replica_at(first.order).tree(), before_, true);
	first.prefix.tears = replica_->tears();
	contract_.add(first.prefix);
	branches_.push_back(std::move(first));
	for (const Stage &stage : history.stages)
		if (auto violation = run_stage(stage))
			return violation;
	return std::nullopt;
}

void Oracle::keep_ledger(const History &history)
{
	replica_.reset();

	Ledger ledger = Ledger::keep(history, workload_, replica_at({}), on_step_);

	ledger.whole_writes = guarantee_ == Guarantee::atomic;
	contract_.defer_to(std::move(ledger));
}

} // namespace

std::optional<Violation> consult_linux(const History &history, const Workload &workload,
				       Guarantee guarantee, Contract &contract,
				       const std::function<void()> &on_step)
{
	Oracle oracle(workload, guarantee, contract, on_step);
	std::optional<History> marked;

	if (workload.runs_on_a_peer && may_lack(history))
		contract.lacks =
			find_lacks(marked.emplace(history), workload, oracle.scratch(), on_step);

	auto violation = oracle.run(marked ? *marked : history);

	if (!violation && waits_for_sync(guarantee))
		oracle.keep_ledger(marked ? *marked : history);
	return violation;
}

} // namespace crashgen::fs
