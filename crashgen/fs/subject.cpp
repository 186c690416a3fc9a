// SPDX-License-Identifier: MIT
#include "subject.h"

#include "broken.h"
#include "last_contract.h"
#include "origins.h"
#include "probe.h"

#include <algorithm>

namespace crashgen::fs {
namespace {

class FileSubject final : public Subject {
public:
	FileSubject(std::unique_ptr<Target> target, Workload workload, Guarantee guarantee,
		    bool consult_oracle)
		: target_(std::move(target)), workload_(std::move(workload)), guarantee_(guarantee),
		  consult_oracle_(consult_oracle)
	{
		if (workload_.is_raw)
			throw BadInput(workload_.calls[0].op + " needs a bare image");
	}

	uint64_t image_size() const override { return workload_.image_size; }
	std::optional<Violation> run(Machine &machine) override;
	uint64_t answers() const override
	{
		return performer_ ? performer_->history().digest() : 0;
	}
	Lacks lacks() const override { return contract_ ? contract_->lacks : Lacks{}; }
	void recover(Machine &machine) override { refusal_ = target_->recover(machine); }
	std::string observe(Machine &machine) override;
	void release(Machine &) override { target_->release(); }
	std::optional<Violation> judge(const std::string &seen, const Moment &moment) override
	{
		auto violation =
			verdict_on(seen, [&](auto tree) { return contract_->judge(tree, moment); });

		if (violation && violation->rule == "recovery" && workload_.may_be_blank(moment))
			return std::nullopt;
		return violation;
	}

private:
	Tree check_recovered(Machine &machine, std::string &tree, Origins *origins);

	const std::unique_ptr<Target> target_;
	const Workload workload_;
	const Extensions extensions_{workload_};
	const Guarantee guarantee_;
	const bool consult_oracle_;
	const Identity identity_ = Identity::of(workload_.user);

	Target::Refusal refusal_; /* of the last recovery */
	Space empty_;
	std::unique_ptr<Performer> performer_;
	std::unique_ptr<Contract> contract_;
};

std::optional<Violation> FileSubject::run(Machine &machine)
{
	static LastContract last_contract;

	try {
		contract_ = std::make_unique<Contract>(workload_.writers);
		performer_ = std::make_unique<Performer>(workload_, machine, *target_, identity_);

		const History &history = performer_->perform();

		empty_ = history.empty;

		const auto violation =
			consult_oracle_
				? last_contract.consult(history, workload_, guarantee_, *contract_,
							[&] { machine.note_progress(); })
				: std::nullopt;

		return violation ? violation : history.violation;
	} catch (const Broken &broken) {
		return broken.violation;
	}
}

/* Only checks that find nothing broken are shared, so each that fails has really run. */
std::string FileSubject::observe(Machine &machine)
{
	Sharing *sharing = machine.sharing();
	const std::optional<std::string> surroundings = target_->surroundings();

	if (!sharing || !surroundings || refusal_)
		return observation_of(
			[&](std::string &tree) { check_recovered(machine, tree, nullptr); });

	Writer key;

	key.text(*surroundings);
	key.number(empty_.free_blocks);
	key.number(empty_.free_inodes);
	key.number(empty_.slack);
	return sharing->share(key.take(), [&] {
		Origins origins(*sharing);
		Sharing::Result result;

		result.observation = observation_of([&](std::string &tree) {
			result.recipe = origins.recipe(check_recovered(machine, tree, &origins));
		});
		return result;
	});
}

Tree FileSubject::check_recovered(Machine &machine, std::string &tree, Origins *origins)
{
	if (refusal_)
		throw Broken("recovery", "the image mounts", "mount gives " + *refusal_);

	machine.count_as_recovery(true); /* as the mount that ships runs fsck after a crash */
	const FsckReport report = target_->fsck();
	machine.count_as_recovery(false);

	if (report.problem)
		throw Broken("fsck", "fsck is clean after recovery", *report.problem);
	if (report.orphans)
		throw Broken("leak", "recovery frees the files that were unlinked while open",
			     std::to_string(report.orphans) + " of them remain");

	Tree found = read_tree(target_->files(), workload_.times, origins);

	tree = found.encode();
	Probe{*target_, empty_, extensions_, workload_.writers, origins, guarantee_}.run(found);
	if (std::any_of(found.entries.begin(), found.entries.end(),
			std::mem_fn(&Entry::shows_beyond)))
		tree = found.encode();
	return found;
}

} // namespace

std::unique_ptr<Subject> make_file_subject(std::unique_ptr<Target> target, Workload workload,
					   Guarantee guarantee, bool consult_oracle)
{
	if (target->is_peer())
		workload.move_to_a_peer();
	if (!target->can_act_for_others())
		workload.user = User::process;
	return std::make_unique<FileSubject>(std::move(target), std::move(workload), guarantee,
					     consult_oracle);
}

} // namespace crashgen::fs
