// SPDX-License-Identifier: MIT
#include "worker/runner.h"

#include <chrono>
#include <deque>
#include <utility>

#include "worker/inspect.h"
#include "worker/job_run.h"

namespace crashgen {
namespace {

using Clock = std::chrono::steady_clock;

class Runner {
public:
	Runner(Channel &supervisor, Workbench &bench, const volatile std::sig_atomic_t &stop)
		: supervisor_(supervisor), bench_(bench), stop_(stop)
	{
	}

	void serve()
	try {
		while (const std::optional<std::string> line = next_job()) {
			parse_job(*line, job_ = {});
			reported_ = Clock::now();

			const Summary summary = do_job();
			/* After a fault, this process's memory is not to be trusted. */
			const bool fit = !bench_.recorder || !bench_.recorder->faults();
			send(fit ? Tag::last : Tag::retiring, done_line(job_.id, summary));
			if (!fit)
				return;
			bench_.lifeline.deaths.clear();
		}
	} catch (const std::exception &error) {
		send(Tag::retiring, error_line(job_.id, error));
	}

private:
	std::optional<std::string> next_job()
	{
		if (ahead_.empty())
			return supervisor_.receive();

		std::string line = std::move(ahead_.front());
		ahead_.pop_front();
		return line;
	}

	Summary do_job()
	{
		if (job_.task == Job::Task::inspect && job_.program) {
			for (const std::string &line : inspect(job_, *job_.program))
				send(Tag::held, line);
			return {};
		}

		JobResult result = run_job(
			job_, bench_, [this](const Coverage &so_far) { return go_on(so_far); });
		bool hurried = false;

		/* No more is heard of the job while its failures are confirmed. */
		if (job_.program && !result.reports.empty())
			send(Tag::progress, progress_line(job_.id, result.summary.coverage));
		for (const Report &report : result.reports) {
			const bool confirmed =
				report.confirmed ? *report.confirmed : is_confirmed(report);
			const bool is_hang =
				job_.program && report.failure.violation.rule == rule_of_hang;

			if (confirmed)
				bench_.confirmed_causes.insert(report.failure.cause);
			/* After the first hang, a check that was only slow can seem to be one. */
			if (is_hang && std::exchange(hurried, true) && !confirmed)
				result.summary.failures--;
			else
				send(Tag::held, report_line(job_.id, report, confirmed));
		}
		for (const auto &[site, function] : result.unneeded_sites)
			send(Tag::held, unneeded_site_line(job_.id, site, function));
		return result.summary;
	}

	bool go_on(const Coverage &so_far)
	{
		if (Clock::now() - reported_ > std::chrono::milliseconds(500)) {
			send(Tag::progress, progress_line(job_.id, so_far));
			reported_ = Clock::now();
		}
		return !stop_;
	}

	/* Only the supervisor can start a process in which nothing has run yet. */
	bool is_confirmed(const Report &report)
	{
		const bool differs_from_linux = !report.failure.violation.cause.empty();

		if (differs_from_linux && bench_.confirmed_causes.count(report.failure.cause))
			return true;
		send(Tag::confirm,
		     json::Object()
			     .text("rule", report.failure.violation.rule)
			     .text("state", state_name(report.failure))
			     .text("drop", job_.task == Job::Task::replay ? job_.drop : report.drop)
			     .number("schedule", report.schedule)
			     .str());
		while (std::optional<std::string> line = supervisor_.receive()) {
			if (*line == "yes" || *line == "no")
				return *line == "yes";
			ahead_.push_back(std::move(*line));
		}
		return false;
	}

	void send(Tag tag, const std::string &line) const
	{
		supervisor_.send(static_cast<char>(tag) + line);
	}

	Channel &supervisor_;
	Workbench &bench_;
	const volatile std::sig_atomic_t &stop_;
	Job job_;
	std::deque<std::string> ahead_; /* jobs that came while it waited for a confirmation */
	Clock::time_point reported_;
};

} // namespace

void serve_jobs(Channel &supervisor, Workbench &bench, const volatile std::sig_atomic_t &stop)
{
	Runner(supervisor, bench, stop).serve();
}

} // namespace crashgen
