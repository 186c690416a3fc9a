// SPDX-License-Identifier: MIT
/* A user's program on a guest's file system. subject.h says what is run and what is crashed. */
#include <filesystem>

#include "copy_judge.h"
#include "rehearsal.h"
#include "worker/guest_experiment.h"

namespace crashgen::program {
namespace {

/* To start a program costs a guest several times the rest of a check. */
constexpr uint64_t work_of_a_command = 80000, work_under_a_library = 200000;

class GuestProgramExperiment final : public GuestExperiment {
public:
	GuestProgramExperiment(const Job &job, const ProgramOptions &options,
			       const GuestProgram &program, guest::Guest &guest)
		: GuestExperiment(job, guest,
				  std::make_unique<ProgramSubject>(guest, job, options, program)),
		  options_(options), name_(program.argv.at(0)),
		  program_(static_cast<ProgramSubject &>(*subject_))
	{
	}

	std::string phase_name(int) override { return "program"; }
	void use(Observer &observer) override { observer_ = &observer; }

	/* In the second, the program is held: see holds.h. */
	std::vector<uint64_t> recorded_schedules() const override
	{
		return job_.schedules > 1 ? std::vector<uint64_t>{0, 1} : std::vector<uint64_t>{0};
	}

	void with_run(uint64_t schedule, const Visit &visit) override
	{
		is_held_ = schedule > 0;
		program_.set_held(is_held_);
		observer_->forget();
		GuestExperiment::with_run(schedule, [&](const Run &run, Image &image) {
			if (run.violation)
				return visit(run, image);
			run_ = run;
			if (job_.recording.empty())
				require_changes();
			else
				program_.diary().detach_from(run_.calls);
			prepare();
			image_ = &image;
			visit(run_, image);
		});
	}

	void adapt(SearchOptions &options) override
	{
		GuestExperiment::adapt(options);
		options.quota.when_full = Quota::WhenFull::go_on;
		options.quota.distinct_sites = true;
		if (options_.fail_fast)
			options.quota = {1, Quota::WhenFull::stop};
	}

	void before_checks(Observer &) override
	{
		if (job_.task == Job::Task::search && !is_held_)
			rehearsal_->before_search(*image_);
		if (dump_)
			dump_->begin_search();
	}

	std::vector<std::string> after_checks(Stop stop) override
	{
		std::vector<std::string> remarks = GuestExperiment::after_checks(stop);

		if (dump_)
			dump_->end_search(stop == Stop::none);
		if (stop == Stop::none && (is_held_ || job_.schedules == 1))
			rehearsal_->after_search();
		add_remarks(remarks);
		return remarks;
	}

	std::string uncrashed_recovery() override
	{
		return rehearsal_->uncrashed().empty()
			       ? ""
			       : std::string("the ") + name_of(options_.check.role) +
					 "'s stores were not crashed, since " +
					 rehearsal_->uncrashed();
	}

	std::string dump_summary() override { return dump_ ? dump_->summary() : "null"; }

	std::string kept_run(const Run &run) override
	{
		Run whole = run;

		program_.diary().attach_to(whole.calls);
		return GuestExperiment::kept_run(whole);
	}

private:
	void prepare()
	{
		if (dump_)
			dump_->take_run();
		if (rehearsal_)
			return;
		checker().set_work(program_.stage().volume().agent().needs_server()
					   ? work_under_a_library
					   : work_of_a_command);
		rehearsal_ = std::make_unique<Rehearsal>(guest_, program_, options_, run_.calls,
							 *observer_);
		if (options_.check.role != command::Role::dump)
			return;
		program_.use(dump_.emplace(
			run_.calls, program_.diary(),
			[this](const std::string &copy) { return rehearsal_->dump(copy); }));
	}

	void require_changes()
	{
		const std::vector<Event> &events = run_.calls.events;
		const std::set<std::string> &written = program_.outside().written;
		const auto is_librarys = [](const Event &event) {
			return is_store(event.kind) && event.phase >= guest::first_phase_in_program;
		};

		if (program_.diary().copies.size() == 1)
			throw std::runtime_error(
				name_ +
				" changed nothing in the directory, so there is nothing to check; "
				"{} stands for that among its words" +
				(written.empty() ? ""
						 : ". It wrote to " + some_of({written.begin(),
									       written.end()})));
		if (std::none_of(events.begin(), events.end(), is_programs_store))
			throw std::runtime_error("the target stored nothing to the device for " +
						 name_ + ", so there is nothing to check");
		if (program_.stage().is_preloaded() &&
		    std::none_of(events.begin(), events.end(), is_librarys))
			throw std::runtime_error("only the kernel stored to the device, so " +
						 name_ +
						 " ran on the file system beneath the target's "
						 "library. A static program does");
	}

	void add_remarks(std::vector<std::string> &remarks)
	{
		const Outside &outside = program_.outside();
		std::set<std::string> missing = rehearsal_->missing();

		for (const std::string &path : program_.stage().not_brought(outside.missing))
			if (std::filesystem::is_regular_file(path))
				missing.insert(path);
		if (is_held_)
			remarks.push_back("in a second run the program was held for " +
					  std::to_string(seconds_of_a_hold) + " s after " +
					  std::to_string(program_.holds().held()) + " of the " +
					  std::to_string(program_.holds().calls()) +
					  " calls that change its directory, so that the file "
					  "system's own commits came between them");
		if (!outside.written.empty())
			remarks.push_back(
				"the program also wrote to " +
				some_of({outside.written.begin(), outside.written.end()}) +
				" in the guest, which no check finds");
		if (!missing.empty())
			remarks.push_back(
				"the guest lacks " + some_of({missing.begin(), missing.end()}) +
				", which the program or the " + name_of(options_.check.role) +
				" looked for; --bring copies a file there");
		if (job_.depth > 1 && !uncrashed_recovery().empty())
			remarks.push_back(uncrashed_recovery());
	}

	const ProgramOptions &options_;
	const std::string &name_;
	ProgramSubject &program_;
	Observer *observer_ = nullptr;
	Image *image_ = nullptr;
	bool is_held_ = false;
	Run run_;
	std::unique_ptr<Rehearsal> rehearsal_;
	std::optional<CopyJudge> dump_;
};

} // namespace
} // namespace crashgen::program

std::unique_ptr<crashgen::Experiment> crashgen::guest_program_experiment(const Job &job,
									 guest::Guest &guest)
{
	if (!job.program || !job.program->in_guest)
		throw BadInput("with --guest, check goes only with the subject guest-program");
	return std::make_unique<program::GuestProgramExperiment>(job, *job.program,
								 *job.program->in_guest, guest);
}
