// SPDX-License-Identifier: MIT
#include "worker/job_run.h"

#include <chrono>
#include <unordered_set>

#include "engine/search/meaning.h"
#include "engine/search/pacer.h"
#include "engine/trace/trace_file.h"

namespace crashgen {
namespace {

constexpr size_t hangs_to_report = 3;

/* A flush or fence site has one name for all the call stacks that reach its line. */
std::string site_name(const Event &event, Legend &legend)
{
	return (is_flush(event.kind) ? "flush " : "fence ") + legend.site(event.site).label();
}

/* In a binary recorder's trace, a flush and a fence on one line share their site. */
uint64_t site_key(const Event &event)
{
	return uint64_t{event.site} << 1 | is_flush(event.kind);
}

/* One race shows before the fence of either thread, as the schedule has it. */
bool lose_the_same(const Failure &one, const Failure &other)
{
	const auto lines = [](const Failure &failure) {
		std::set<std::string> labels;

		for (const StoreNote &store : failure.crashes.back().lost)
			labels.insert(store.stack.site.label());
		return labels;
	};

	return !one.crashes.empty() && one.crashes.size() == other.crashes.size() &&
	       one.violation.rule == other.violation.rule && !lines(one).empty() &&
	       lines(one) == lines(other);
}

class JobRun {
public:
	JobRun(const Job &job, Experiment &experiment, const Workbench &bench,
	       const Progress &progress, JobResult &&earlier)
		: job_(job), experiment_(&experiment), bench_(bench),
		  observer_(experiment_->checker(), experiment_->judge(),
			    [this, &progress] { return progress(summary_.coverage); }),
		  result_(std::move(earlier))
	{
		experiment_->use(observer_);
	}

	JobResult run()
	{
		try {
			if (job_.task == Job::Task::replay)
				with_run(job_.schedule, [this] { replay(); });
			else if (job_.task == Job::Task::survey && job_.repeats)
				each_schedule([this] { survey_run(*job_.repeats); });
			else
				each_schedule([this] { search_run(); });
			if (job_.task == Job::Task::fences && result_.reports.empty())
				each_schedule([this] { audit_fences(); });
		} catch (const Interrupted &) {
			summary_.stop = Stop::interrupted;
		}
		for (const auto &[key, counts] : summary_.coverage.counts)
			summary_.phases[key.second] = experiment_->phase_name(key.second);
		summary_.dump = experiment_->dump_summary();
		summary_.lacks = experiment_->lacks();
		summary_.marks = experiment_->marks();
		summary_.library_calls = experiment_->library_calls();
		return std::move(result_);
	}

	bool breaks(const std::string &rule)
	{
		bool broken = false;

		with_run(job_.schedule, [&] {
			if (job_.state == state_of_run) {
				broken = run_->violation && run_->violation->rule == rule;
				return;
			}

			const State state = parse_state(job_.state);

			experiment_->before_replay(state.size());
			broken = breaks_again(state, job_.drop, rule, Manner::plainly);
		});
		return broken;
	}

private:
	bool breaks_again(const State &state, const std::string &drop, const std::string &rule,
			  Manner manner)
	{
		const Rules rules = options(drop).rules;
		Replayer states = replayer(rules, state);
		bool broken = false;

		states.show(state, [&] {
			Check check{observer_.ask_again(*image_, states.moment(), manner)};
			const auto violation = observer_.judge(check, states.moment());

			broken = violation && violation->rule == rule;
		});
		return broken;
	}

	/* For this, the first image must be back in place. */
	void finish(Report &report, std::string &kept_run)
	{
		Failure &failure = report.failure;

		if (failure.crashes.empty())
			return;
		name_stores(failure.crashes[0], *image_, run_->calls, legend());
		if (kept_run.empty())
			kept_run = experiment_->kept_run(*run_);
		report.recording = kept_run;
		if (const auto manner = experiment_->way_to_confirm(
			    bench_.confirmed_causes.count(failure.cause)))
			report.confirmed = breaks_again(
				failure.state,
				job_.task == Job::Task::replay ? job_.drop : report.drop,
				failure.violation.rule, *manner);
	}

	void with_run(uint64_t schedule, const std::function<void()> &body)
	{
		schedule_ = schedule;
		experiment_->with_run(schedule, [&](const Run &run, Image &image) {
			size_t named = result_.reports.size();
			std::string kept_run;

			run_ = &run;
			image_ = &image;
			body();
			for (; named < result_.reports.size(); named++)
				finish(result_.reports[named], kept_run);
		});
	}

	/*
	 * The same for each schedule that gives a new trace. Threads get as many as the job asks
	 * for, and a call that is cut short gets one for each place, within the budget.
	 */
	void each_schedule(const std::function<void()> &body)
	{
		std::unordered_set<uint64_t> seen;
		const std::vector<uint64_t> recorded = experiment_->recorded_schedules();
		bool more = recorded.empty(), has_later_cut = false;

		for (const uint64_t schedule : recorded)
			if (summary_.stop == Stop::none)
				with_run(schedule, body);
		for (uint64_t done = 0; more && summary_.stop == Stop::none;) {
			with_run(job_.schedule + done++, [&] {
				has_later_cut = run_->has_later_cut;
				more = (run_->has_threads && done < job_.schedules) ||
				       (has_later_cut && done < job_.budget);
				if ((done == 1 && !more) || run_->setup_varies || run_->violation ||
				    seen.insert(fingerprint(run_->calls)).second)
					body();
			});
		}
		/* The places that are left stand as one point that was not searched to its end. */
		if (has_later_cut && !more)
			summary_.coverage.counts[{1, phase_of_return}].bounded_points++;
	}

	Repeats repeats_of_run(const Rules &rules, const RepeatOptions &wanted)
	{
		return {run_->calls, rules, *image_, legend(), wanted, summary_.signatures};
	}

	void survey_run(const RepeatOptions &wanted)
	{
		const Rules rules = options("").rules;

		if (run_->violation)
			return;
		experiment_->before_checks(observer_);
		repeats_of_run(rules, wanted).survey(observer_, job_.depth);
	}

	void search_run()
	{
		if (!summary_.schedules++) {
			for (const Event &event : run_->calls.events) {
				summary_.stores += is_programs_store(event);
				summary_.markers += event.kind == Kind::marker;
			}
			save_trace();
			save_image();
		}
		if (report_wrong_run())
			return;

		SearchOptions settings = options("", job_.max_failures - result_.reports.size());
		if (job_.program)
			set_pace(settings, job_.program->pace);

		std::optional<Repeats> repeats;
		if (job_.repeats)
			settings.pace = pace_among_many(
				repeats.emplace(repeats_of_run(settings.rules, *job_.repeats)));
		settings.audit = job_.audit;
		settings.audit_every = job_.audit_every;
		if (job_.task == Job::Task::fences) {
			note_sites(run_->calls);
			settings.on_recovery = [this](const Trace &trace) { note_sites(trace); };
		} else if (job_.patterns) {
			summary_.patterns.by_stack = job_.patterns_by_stack;
			summary_.patterns.add(run_->calls, Patterns::Origin::calls, legend());
			settings.on_recovery = [this](const Trace &trace) {
				summary_.patterns.add(trace, Patterns::Origin::recovery, legend());
			};
		}

		experiment_->before_checks(observer_);
		const SearchResult found =
			search(run_->calls, *image_, observer_, settings, summary_.coverage);
		summary_.stop = found.stop;
		summary_.remarks = experiment_->after_checks(found.stop);
		summary_.uncrashed = experiment_->uncrashed_recovery();

		for (const Finding &finding : found.findings)
			add(examine(settings.rules, finding));
		if (observer_.interrupted())
			summary_.stop = Stop::interrupted;
	}

	void set_pace(SearchOptions &settings, Pace pace)
	{
		pace.has_stacks = !legend().program() || legend().program()->traits & has_stacks;
		pace.experience = experience_;
		pace.runs = std::max<size_t>(experiment_->recorded_schedules().size(), 1);
		settings.pace = std::move(pace);
		settings.quota.hangs = hangs_to_report;
		settings.quota.line_of = [this](uint32_t site) {
			return legend().site(site).label();
		};
	}

	/* Builds a failing state again, shrinks it, and puts it in the user's terms. */
	Failure examine(const Rules &rules, const Finding &finding)
	{
		Replayer states = replayer(rules, finding.state);
		std::optional<Replay> replay = states.breaks(finding.state, finding.violation.rule);

		if (!replay)
			throw std::runtime_error("state " + format_state(finding.state) +
						 " broke rule " + finding.violation.rule + " (" +
						 finding.violation.found +
						 "), but not when it was built again");
		return explained(states, shrink(states, std::move(*replay)));
	}

	Failure explained(Replayer &states, const Replay &replay)
	{
		return explain(states, replay, legend(),
			       [this] { return experiment_->record_recovery(*image_); });
	}

	void replay()
	{
		summary_.schedules = 1;
		save_trace();
		if (job_.state == state_of_run || run_->violation) {
			const Image::Scope scope(*image_);

			image_->apply(run_->calls);
			save_image();
			report_wrong_run();
			return;
		}

		/* The image is saved first, so that a checker which is broken does not withhold it.
		 */
		const State state = parse_state(job_.state);
		const Rules rules = options(job_.drop).rules;
		experiment_->before_replay(state.size());

		const bool exists = replayer(rules, state).show(state, [this] { save_image(); });
		if (!exists && job_.program && state.size() > 1)
			throw std::runtime_error(
				"its second crash was in a recovery that made other "
				"stores than this one does");
		if (!exists)
			throw BadInput("this run has no state " + job_.state +
				       ": it comes from another workload, model or build");
		experiment_->before_checks(observer_);

		Replayer states = replayer(rules, state);
		const std::optional<Replay> replay = states.replay(state);
		summary_.coverage.counts[{state.size(), phase_of_return}].states_checked = 1;
		if (replay && replay->violation) {
			summary_.coverage.failing_states = 1;
			add(explained(states, *replay));
		}
	}

	void note_sites(const Trace &trace)
	{
		for (const Event &event : trace.events)
			if (!has_payload(event.kind))
				ordering_events_.try_emplace(site_key(event), event);
	}

	/* What a recovery observes does not depend on flushes, so all trials share one cache. */
	void audit_fences()
	{
		std::map<std::string, std::string> &open = result_.unneeded_sites;

		for (const auto &[key, event] : std::exchange(ordering_events_, {}))
			if (!job_.skip.count(site_name(event, legend())))
				open.emplace(site_name(event, legend()),
					     legend().site(event.site).function);
		for (auto site = open.begin(); site != open.end();) {
			const SearchOptions settings = options(site->first);
			Coverage ignored;
			const SearchResult found =
				search(run_->calls, *image_, observer_, settings, ignored);

			if (found.stop == Stop::interrupted)
				throw Interrupted();
			if (found.findings.empty()) {
				++site;
				continue;
			}
			result_.reports.push_back({examine(settings.rules, found.findings[0]),
						   schedule_, site->first, site->second});
			site = open.erase(site);
		}
	}

	/* @drop names a flush or fence site that is to count as never executed. */
	SearchOptions options(const std::string &drop, size_t findings = 1)
	{
		SearchOptions options = search_options(job_);

		options.quota.findings = findings;
		experiment_->adapt(options);
		if (!drop.empty())
			options.rules.dropped = [this, drop, known = std::map<uint64_t, bool>()](
							const Event &event) mutable {
				auto [entry, is_new] = known.try_emplace(site_key(event));

				if (is_new)
					entry->second = site_name(event, legend()) == drop;
				return entry->second;
			};
		return options;
	}

	Replayer replayer(const Rules &rules, const State &state)
	{
		return {run_->calls, rules, *image_, observer_, state[0].point};
	}

	Legend &legend() { return experiment_->legend(); }

	/* Returns whether the run went wrong with no crash at all. */
	bool report_wrong_run()
	{
		if (!run_->violation)
			return false;

		Failure failure =
			explain_run(run_->calls, *run_->violation, run_->fault_site, legend());
		failure.output = experiment_->output_of_run();
		add(std::move(failure));
		summary_.stop = Stop::quota;
		return true;
	}

	void add(Failure failure)
	{
		for (const Report &report : result_.reports)
			if (report.failure.cause == failure.cause ||
			    (job_.program && report.schedule != schedule_ &&
			     lose_the_same(report.failure, failure)))
				return;
		result_.reports.push_back({std::move(failure), schedule_, "", ""});
		summary_.failures++;
	}

	void save_image()
	{
		const std::string partial = job_.save_image + ".partial";

		/* The file appears whole or not at all. */
		if (job_.save_image.empty())
			return;
		experiment_->save_image(partial);
		must(std::rename(partial.c_str(), job_.save_image.c_str()),
		     "cannot write " + job_.save_image);
	}

	void save_trace()
	{
		if (!job_.save_trace.empty())
			experiment_->save_trace(*run_, job_.save_trace);
	}

	const Job &job_;
	Experiment *experiment_;
	const Workbench &bench_;
	Observer observer_;
	std::shared_ptr<Experience> experience_ = std::make_shared<Experience>();
	JobResult result_;
	Summary &summary_ = result_.summary;

	/* Within with_run(). */
	uint64_t schedule_ = 0;
	const Run *run_ = nullptr;
	Image *image_ = nullptr;

	std::map<uint64_t, Event> ordering_events_; /* one for each site that is to be audited */
};

std::unique_ptr<Experiment> experiment_of(const Job &job, Workbench &bench)
{
	if (bench.description)
		return guest_experiment(job, bench);
	return job.program ? program_experiment(job, *job.program) : subject_experiment(job, bench);
}

} // namespace

JobResult run_job(const Job &job, Workbench &bench, const Progress &progress)
{
	const auto start = std::chrono::steady_clock::now();
	JobResult result;

	for (auto part = experiment_of(job, bench); part && result.summary.stop == Stop::none;
	     part = part->successor())
		result = JobRun(job, *part, bench, progress, std::move(result)).run();
	result.summary.seconds =
		std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
	return result;
}

bool state_breaks(const Job &job, Workbench &bench, const Progress &progress,
		  const std::string &rule)
{
	JobResult none;

	return JobRun(job, *experiment_of(job, bench), bench, progress, std::move(none))
		.breaks(rule);
}

} // namespace crashgen
