// SPDX-License-Identifier: MIT
#include "subject.h"

#include "broken.h"
#include "oracle.h"
#include "probe.h"

namespace crashgen::fs {
namespace {

class FileSubject final : public Subject {
public:
	FileSubject(std::unique_ptr<Target> target, Workload workload, Guarantee guarantee,
		    bool consult_oracle)
		: target_(std::move(target)), workload_(std::move(workload)), guarantee_(guarantee),
		  consult_oracle_(consult_oracle)
	{
	}

	uint64_t image_size() const override { return workload_.image_size; }
	std::optional<Violation> run(Machine &machine) override;
	uint64_t answers() const override;
	void recover(Machine &machine) override { refusal_ = target_->recover(machine); }
	std::string observe(Machine &machine) override;
	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;

private:
	void check_recovered(Writer &tree);

	const std::unique_ptr<Target> target_;
	const Workload workload_;
	const Script script_{workload_};
	const Extensions extensions_{workload_, script_};
	const Guarantee guarantee_;
	const bool consult_oracle_;
	const Identity identity_ = Identity::of_process();

	Target::Refusal refusal_; /* of the last recovery */
	Space empty_;
	std::unique_ptr<Performer> performer_;
	std::unique_ptr<Contract> contract_;
};

std::optional<Violation> FileSubject::run(Machine &machine)
{
	if (const auto refusal = target_->format(machine, identity_))
		return Violation{"usable", "a new image can be formatted and mounted", *refusal};

	try {
		empty_ = target_->space();
		contract_ = std::make_unique<Contract>(script_);
		performer_ = std::make_unique<Performer>(workload_, script_, machine, *target_,
							 identity_);

		const History &history = performer_->perform();
		const auto violation =
			consult_oracle_ ? consult_linux(history, script_, guarantee_, *contract_,
							[&] { machine.note_progress(); })
					: std::nullopt;

		return violation ? violation : history.violation;
	} catch (const Broken &broken) {
		return broken.violation;
	}
}

uint64_t FileSubject::answers() const
{
	return performer_ ? performer_->history().digest() : 0;
}

void FileSubject::check_recovered(Writer &tree)
{
	if (refusal_)
		throw Broken("recovery", "the image mounts", "mount gives " + *refusal_);

	const FsckReport report = target_->fsck();

	if (report.problem)
		throw Broken("fsck", "fsck is clean after recovery", *report.problem);
	if (report.orphans)
		throw Broken("leak", "recovery frees the files that were unlinked while open",
			     std::to_string(report.orphans) + " of them remain");

	const Tree found = read_tree(target_->files(), script_.times);

	found.write(tree);
	probe(*target_, found, {empty_, extensions_, script_.writers});
}

/*
 * An observation is the tree, unless it could not be read, and then the first promise that is
 * broken whatever the moment. Only judge() knows which trees are right.
 */
std::string FileSubject::observe(Machine &)
{
	std::optional<Violation> violation;
	Writer tree, out;

	try {
		check_recovered(tree);
	} catch (const Broken &broken) {
		violation = broken.violation;
	}
	out.text(tree.take());
	out.violation(violation);
	return out.take();
}

std::optional<Violation> FileSubject::judge(const std::string &observation, const Moment &moment)
{
	Reader in(observation);
	const std::string_view tree = in.text();

	if (!tree.empty())
		if (auto violation = contract_->judge(tree, moment))
			return violation;
	return in.violation();
}

} // namespace

std::unique_ptr<Subject> make_file_subject(std::unique_ptr<Target> target, Workload workload,
					   Guarantee guarantee, bool consult_oracle)
{
	return std::make_unique<FileSubject>(std::move(target), std::move(workload), guarantee,
					     consult_oracle);
}

} // namespace crashgen::fs
