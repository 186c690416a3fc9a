// SPDX-License-Identifier: MIT
/* A user's program: recorded beforehand, and checked and judged by the user's command. */
#include <sys/stat.h>

#include "check/dump/judge.h"
#include "worker/experiment.h"
#include "worker/program_run.h"

namespace crashgen {
namespace {

constexpr uint64_t classes_by_default = 128;

class ProgramExperiment final : public Experiment {
public:
	ProgramExperiment(const Job &job, const ProgramOptions &options)
		: job_(job), options_(options), program_(job, options), legend_(program_.recording),
		  checker_(program_.pool, legend_, options.check, job.depth > 1)
	{
		if (options.check.role == command::Role::dump)
			dump_ = std::make_unique<dump::DumpJudge>(job.files.image);
	}

	Checker &checker() override { return checker_; }
	Judge &judge() override { return dump_ ? static_cast<Judge &>(*dump_) : exit_judge_; }
	Legend &legend() override { return legend_; }
	std::string phase_name(int) override { return "program"; }

	void use(Observer &observer) override { observer_ = &observer; }

	std::vector<uint64_t> recorded_schedules() const override
	{
		std::vector<uint64_t> schedules;

		schedules.reserve(options_.traces.size());
		for (const auto &[schedule, path] : options_.traces)
			schedules.push_back(schedule);
		return schedules;
	}

	std::unique_ptr<Experiment> successor() override
	{
		ProgramOptions rest = options_;

		if (passed_over_.empty())
			return nullptr;
		rest.traces = std::move(passed_over_);

		auto next = std::make_unique<ProgramExperiment>(job_, rest);
		next->dump_ = std::move(dump_);
		return next;
	}

	void with_run(uint64_t schedule, const Visit &visit) override
	{
		const std::string &trace = options_.traces.at(schedule);

		if (schedule != schedule_ && !program_.take(job_, options_, trace)) {
			passed_over_.emplace(schedule, trace);
			return;
		}
		schedule_ = schedule;
		if (checker_.follow(program_.run.calls))
			observer_->forget();
		if (dump_)
			dump_->take_run(program_.run.calls, program_.recording, *observer_);
		visit(program_.run, program_.image);
	}

	/* These runs are all that there is, so the search goes to its end, and every check is slow.
	 */
	void adapt(SearchOptions &options) override
	{
		program_.spare_budget(options);
		options.classes = options_.fit_budget ? classes_by_default : 0;
		options.quota.when_full = Quota::WhenFull::go_on;
		options.quota.distinct_sites = true;
		if (options_.fail_fast)
			options.quota = {1, Quota::WhenFull::stop};
	}

	/* Only the checks before its last crash need be recorded. */
	void before_replay(size_t crashes) override
	{
		if (crashes > 1)
			checker_.try_recording(program_.image,
					       [this] { observer_->heed_interrupt(); });
		if (crashes > 1 && !checker_.reports_loads())
			throw std::runtime_error("this state has a crash in recovery, but " +
						 uncrashed_recovery());
	}

	void before_checks(Observer &observer) override
	{
		if (!vetting_) {
			vetting_ = std::make_unique<command::Vetting>(
				checker_, observer, program_.image, program_.run.calls,
				options_.surroundings);
			if (job_.task == Job::Task::search)
				vetting_->begin_recording();
		}
		if (dump_)
			dump_->begin_search();
	}

	std::vector<std::string> after_checks(Stop stop) override
	{
		if (dump_)
			dump_->end_search(stop == Stop::none);
		/* In one schedule the checker may have no cause to read what was stored. */
		vetting_->finish(stop == Stop::none && passed_over_.empty() &&
				 schedule_ == options_.traces.rbegin()->first);

		std::vector<std::string> remarks =
			checker_.sight().remarks(checker_.role(), job_.depth);
		if (checker_.usage().take_turns)
			remarks.emplace_back(
				"the checker writes to the pool or a copy beside it, so the "
				"checks ran one at a time");
		return remarks;
	}

	std::string uncrashed_recovery() override
	{
		return checker_.sight().uncrashed(checker_.role());
	}

	std::string dump_summary() override { return dump_ ? dump_->summary() : "null"; }

	/* For the harness, it is a folder that holds "image", if that exists yet, and its parts. */
	void save_image(const std::string &path) override
	{
		if (options_.saved_as.empty())
			return program_.pool.save(path, path);
		must(mkdir(path.c_str(), 0700), "cannot create " + path);
		program_.pool.save(path + "/image", options_.saved_as);
	}

private:
	const Job &job_;
	const ProgramOptions options_;
	uint64_t schedule_ = options_.traces.begin()->first; /* the one that program_ has */
	std::map<uint64_t, std::string> passed_over_;
	ProgramRun program_;
	CallStacks legend_;
	command::CommandChecker checker_;
	command::ExitJudge exit_judge_;
	std::unique_ptr<dump::DumpJudge> dump_;
	Observer *observer_ = nullptr;
	std::unique_ptr<command::Vetting> vetting_;
};

} // namespace

std::unique_ptr<Experiment> program_experiment(const Job &job, const ProgramOptions &program)
{
	ProgramOptions options = program;

	if (program.in_guest)
		throw BadInput("the subject guest-program needs a worker with --guest");
	/* To confirm a failure, the job is given the schedule of that. */
	options.traces.erase(options.traces.begin(), options.traces.lower_bound(job.schedule));
	return std::make_unique<ProgramExperiment>(job, options);
}

} // namespace crashgen
