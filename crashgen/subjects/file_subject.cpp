// SPDX-License-Identifier: MIT
/*
 * ctFS under the crash contract, which docs/crash-contract.md states.
 *
 * An observation is the tree, unless it could not be read, and then the first promise that is
 * broken whatever the moment. Only judge() knows which trees are right.
 */
#include "broken.h"
#include "oracle.h"
#include "probe.h"
#include "subjects.h"

namespace crashgen::subjects {
namespace {

class FileSubject final : public Subject {
public:
	FileSubject(const Library &library, Workload workload, ctu_mode mode, bool consult_oracle);

	uint64_t image_size() const override { return workload_.image_size; }
	std::optional<Violation> run(Machine &machine) override;
	uint64_t answers() const override;
	void recover(Machine &machine) override;
	std::string observe(Machine &machine) override;
	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;

private:
	void mount(Machine &machine, const ctu_identity *identity);
	void check_recovered(Writer &tree);
	std::string refusal() const;

	const Workload workload_;
	const Script script_;
	const Extensions extensions_{workload_, script_};
	const ctu_mode mode_;
	const bool consult_oracle_;
	const Identity identity_ = Identity::of_process();
	CtuFunctions ctu_{};
	RigEnv env_;

	int result_ = 0; /* of the last format or mount */
	ctu_error error_{};
	std::optional<Ctfs> fs_;

	Space empty_;
	std::unique_ptr<Performer> performer_;
	std::unique_ptr<Contract> contract_;
};

FileSubject::FileSubject(const Library &library, Workload workload, ctu_mode mode,
			 bool consult_oracle)
	: workload_(std::move(workload)), script_(workload_), mode_(mode),
	  consult_oracle_(consult_oracle)
{
#define LOAD(name) ctu_.name = library.function<decltype(ctu_##name)>("ctu_" #name);
	CTU_FUNCTIONS(LOAD)
#undef LOAD
	ctu_.pin = library.function<decltype(pin_as_if_mapped)>("pin_as_if_mapped");
}

void FileSubject::mount(Machine &machine, const ctu_identity *identity)
{
	ctu_mount_options options{};
	ctu_fs *fs = nullptr;

	options.mode = mode_;
	options.identity = identity;
	options.env = env_.get();
	error_.message[0] = '\0';
	fs_.reset();
	result_ = ctu_.mount_memory(machine.image(), image_size(), &options, &fs, &error_);
	if (!result_)
		fs_.emplace(ctu_, fs, script_.keeps_pages);
}

std::string FileSubject::refusal() const
{
	return result_name(result_) + (error_.message[0] ? ": " : "") + error_.message;
}

std::optional<Violation> FileSubject::run(Machine &machine)
{
	const ctu_identity owner = to_ctu(identity_);
	ctu_mkfs_options options{};

	env_.reset(machine, false);
	options.size = image_size();
	options.owner = &owner;
	options.env = env_.get();
	result_ = ctu_.mkfs_memory(machine.image(), &options, &error_);
	if (!result_)
		mount(machine, &owner);
	if (result_ || !fs_)
		return Violation{"usable", "a new image can be formatted and mounted", refusal()};

	try {
		empty_ = fs_->space();
		contract_ = std::make_unique<Contract>(script_);
		performer_ = std::make_unique<Performer>(workload_, script_, machine, env_, *fs_,
							 identity_);

		const History &history = performer_->perform();
		const auto violation =
			consult_oracle_
				? consult_linux(history, script_, mode_ == CTU_SYNC, *contract_,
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

void FileSubject::recover(Machine &machine)
{
	env_.reset(machine, true);
	mount(machine, nullptr); /* as user 0, whom no mode keeps out */
}

void FileSubject::check_recovered(Writer &tree)
{
	if (!fs_)
		throw Broken("recovery", "the image mounts", "mount gives " + refusal());

	ctu_census census{};

	if (const auto problem = fs_->check(census))
		throw Broken("fsck", "fsck is clean after recovery", *problem);
	if (census.orphans)
		throw Broken("leak", "recovery frees the files that were unlinked while open",
			     std::to_string(census.orphans) + " of them remain");

	const Tree found = read_tree(*fs_, script_.times);

	found.write(tree);
	probe(*fs_, found, {empty_, extensions_, script_.writers});
}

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

std::unique_ptr<Subject> make_file_subject(const Library &library, Workload workload, ctu_mode mode,
					   bool consult_oracle)
{
	return std::make_unique<FileSubject>(library, std::move(workload), mode, consult_oracle);
}

} // namespace crashgen::subjects
