// SPDX-License-Identifier: MIT
#include "worker/runner.h"

#include <fstream>
#include <system_error>
#include <unordered_set>

#include "worker/driven_run.h"

namespace crashgen {
namespace {

void save(const std::string &path, const std::function<void(std::ostream &)> &write)
{
	std::ofstream out(path, std::ios::binary);

	if (out)
		write(out);
	out.close();
	if (!out)
		throw BadInput("cannot write " + path + ": " +
			       std::generic_category().message(errno));
}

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

class JobRun {
public:
	JobRun(const Runner &runner, const Job &job,
	       const std::function<void(uint64_t)> &on_progress)
		: job_(job), library_(runner.library), recorder_(runner.recorder),
		  subject_(runner.make_subject(library_, job.subject)),
		  rig_(recorder_, *subject_, job, runner.lifeline,
		       [this, &on_progress] { on_progress(states_checked()); }),
		  image_(nullptr, 0), observer_(rig_)
	{
	}

	JobResult run()
	{
		if (job_.task == Job::Task::replay)
			with_run(job_.schedule, [this](const Run &run) { replay(run); });
		else
			each_schedule([this](const Run &run) { search_run(run); });
		if (job_.task == Job::Task::fences && result_.reports.empty())
			each_schedule([this](const Run &run) { audit_fences(run); });
		return std::move(result_);
	}

	bool confirm(const std::string &rule)
	{
		bool confirmed = false;

		with_run(job_.schedule, [&](const Run &run) { confirmed = breaks(run, rule); });
		return confirmed;
	}

private:
	bool breaks(const Run &run, const std::string &rule)
	{
		if (job_.state == state_of_run)
			return run.violation && run.violation->rule == rule;

		State state = parse_state(job_.state);
		Rules rules = rules_without(job_.drop);
		return Replayer(run.calls, rules, image_, observer_, state[0].point)
			.breaks(state, rule)
			.has_value();
	}

	uint64_t states_checked() const
	{
		uint64_t count = 0;

		for (const auto &[key, counts] : result_.summary.coverage.counts)
			count += counts.states_checked;
		return count;
	}

	Rules rules_without(const std::string &site)
	{
		Rules rules{job_.domain, {}};

		if (!site.empty())
			rules.dropped = [this, site, known = std::map<uint64_t, bool>()](
						const Event &event) mutable {
				auto [entry, is_new] = known.try_emplace(site_key(event));

				if (is_new)
					entry->second = site_name(event, *legend_) == site;
				return entry->second;
			};
		return rules;
	}

	SearchOptions options(const std::string &drop)
	{
		SearchOptions options;

		options.rules = rules_without(drop);
		options.depth = job_.depth;
		options.budget = job_.budget;
		options.seed = job_.subject.seed;
		return options;
	}

	/* Shows @visit a run, with its first image in place. */
	void with_run(uint64_t schedule, const std::function<void(const Run &)> &visit)
	{
		const Run run = rig_.run(schedule);

		schedule_ = schedule;
		image_ = Image(recorder_.image(), recorder_.image_size(),
			       {run.setup_has_threads ? mix(schedule + 1) : 0, 0});
		if (job_.trace.empty() || run.violation)
			visit(run);
		else
			with_driven_run(run, visit);
		if (std::optional<uint64_t> offset = image_.stray())
			Recorder::unseen_store(*offset);
		recorder_.finish();
	}

	void with_driven_run(const Run &twin, const std::function<void(const Run &)> &visit)
	{
		DrivenRun driven(job_, twin, *subject_, library_);
		Image::Scope scope(image_);

		recorder_.finish();
		driven.set_up(image_);
		legend_ = &driven;
		visit(driven.run());
		legend_ = &library_;
	}

	/* The same for each schedule that gives a new trace. */
	void each_schedule(const std::function<void(const Run &)> &visit)
	{
		std::unordered_set<uint64_t> seen;
		bool more = true;

		for (uint64_t i = 0; more && i < job_.schedules; i++) {
			with_run(job_.schedule + i, [&](const Run &run) {
				if (!run.has_threads || run.setup_has_threads || run.violation ||
				    seen.insert(fingerprint(run.calls)).second)
					visit(run);
				more = run.has_threads && result_.summary.complete;
			});
		}
	}

	void add(Failure failure)
	{
		for (const Report &report : result_.reports)
			if (report.failure.cause == failure.cause)
				return;
		result_.reports.push_back({std::move(failure), schedule_, "", ""});
		result_.summary.failures++;
	}

	void save_image(const Image &image) const
	{
		if (!job_.save_image.empty())
			save(job_.save_image, [&](std::ostream &out) {
				out.write(reinterpret_cast<const char *>(image.data()),
					  static_cast<std::streamsize>(image.size()));
			});
	}

	void save_trace(const Run &run)
	{
		if (!job_.save_trace.empty())
			save(job_.save_trace, [&](std::ostream &out) {
				write_trace(out, recorder_.recording(run.calls));
			});
	}

	Failure examine(const Run &run, const Rules &rules, const Finding &finding)
	{
		Replayer replayer(run.calls, rules, image_, observer_, finding.state[0].point);
		std::optional<Replay> replay =
			replayer.breaks(finding.state, finding.violation.rule);

		if (!replay)
			throw std::runtime_error("state " + format_state(finding.state) +
						 " broke rule " + finding.violation.rule + " (" +
						 finding.violation.found +
						 "), but not when it was built again");
		return explain(replayer, shrink(replayer, std::move(*replay)), *legend_);
	}

	void search_run(const Run &run)
	{
		Summary &summary = result_.summary;

		if (!summary.schedules++) {
			save_trace(run);
			save_image(image_);
		}
		if (run.violation) {
			add(explain_run(run.calls, *run.violation, run.fault_site, *legend_));
			summary.complete = false;
			return;
		}

		SearchOptions settings = options("");
		settings.audit = job_.audit;
		settings.max_findings = job_.max_failures - result_.reports.size();
		if (job_.task == Job::Task::fences) {
			note_sites(run.calls);
			settings.on_recovery = [this](const Trace &trace) { note_sites(trace); };
		}

		SearchResult found =
			search(run.calls, image_, observer_, settings, summary.coverage);
		for (const Finding &finding : found.findings)
			add(examine(run, settings.rules, finding));
		summary.complete = found.complete && result_.reports.size() < job_.max_failures;
	}

	void note_sites(const Trace &trace)
	{
		for (const Event &event : trace.events)
			if (!has_payload(event.kind))
				ordering_events_.try_emplace(site_key(event), event);
	}

	/* What a recovery observes does not depend on flushes, so all trials share one cache. */
	void audit_fences(const Run &run)
	{
		std::map<std::string, std::string> &open = result_.unneeded_sites;

		for (const auto &[key, event] : std::exchange(ordering_events_, {}))
			if (!job_.skip.count(site_name(event, *legend_)))
				open.emplace(site_name(event, *legend_),
					     legend_->site(event.site).function);
		for (auto site = open.begin(); site != open.end();) {
			SearchOptions settings = options(site->first);
			Coverage ignored;

			settings.max_findings = 1;
			SearchResult found =
				search(run.calls, image_, observer_, settings, ignored);
			if (found.findings.empty()) {
				++site;
				continue;
			}
			result_.reports.push_back({examine(run, settings.rules, found.findings[0]),
						   schedule_, site->first, site->second});
			site = open.erase(site);
		}
	}

	void replay(const Run &run)
	{
		result_.summary.schedules = 1;
		save_trace(run);
		if (job_.state == state_of_run || run.violation) {
			Image::Scope scope(image_);

			image_.apply(run.calls);
			save_image(image_);
			if (run.violation)
				add(explain_run(run.calls, *run.violation, run.fault_site,
						*legend_));
			return;
		}

		State state = parse_state(job_.state);
		Rules rules = rules_without(job_.drop);
		Replayer replayer(run.calls, rules, image_, observer_, state[0].point);
		std::optional<Replay> replay = replayer.replay(state);
		if (!replay || !replay->exact)
			throw BadInput("this run has no state " + job_.state +
				       ": it comes from another workload, model or build");
		replayer.replay(state, [this](const Image &image) { save_image(image); });
		result_.summary.coverage.counts[{state.size(), phase_of_return}].states_checked = 1;
		if (replay->violation) {
			result_.summary.coverage.failing_states = 1;
			add(explain(replayer, *replay, *legend_));
		}
	}

	const Job &job_;
	RecordedLibrary &library_;
	Legend *legend_ = &library_;
	Recorder &recorder_;
	std::unique_ptr<Subject> subject_;
	Rig rig_;
	Image image_;
	Observer observer_;

	uint64_t schedule_ = 0;
	std::map<uint64_t, Event> ordering_events_; /* one for each site that is to be audited */
	JobResult result_;
};

} // namespace

JobResult Runner::run(const Job &job, const std::function<void(uint64_t)> &on_progress) const
{
	auto start = std::chrono::steady_clock::now();
	JobResult result = JobRun(*this, job, on_progress).run();

	result.summary.seconds =
		std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
	return result;
}

bool Runner::confirm(const Job &job, const std::string &rule) const
{
	const std::function<void(uint64_t)> ignore = [](uint64_t) {};

	return JobRun(*this, job, ignore).confirm(rule);
}

} // namespace crashgen
