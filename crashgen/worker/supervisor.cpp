// SPDX-License-Identifier: MIT
#include "worker/supervisor.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>
#include <system_error>

#include "support/child.h"
#include "worker/runner.h"

namespace crashgen {
namespace {

constexpr int protocol_version = 1;
constexpr unsigned int max_attempts = 16;
constexpr unsigned int max_kills = 2;

/* A runner's lines start with one of these. */
constexpr char tag_progress = 'p';
constexpr char tag_held = 'h';     /* an answer, which counts only if the job comes to an end */
constexpr char tag_failure = 'f';  /* the same, with what is needed to confirm it */
constexpr char tag_last = 'l';     /* the job's last answer */
constexpr char tag_retiring = 'r'; /* the same, and the runner then exits */

/* The answer comes without its closing braces, so that "confirmed" can be added to the failure. */
std::string failure_message(const Job &job, const Report &report)
{
	json::Object failure = report.drop.empty() ? answer("failure", job.id) : json::Object();
	std::string line = add_failure(failure, report.failure, report.schedule).str();
	const State &state = report.failure.state;
	std::string closing = "}";

	if (!report.drop.empty()) {
		line = answer("site", job.id)
			       .text("site", report.drop)
			       .text("function", report.function)
			       .flag("needed", true)
			       .raw("failure", line)
			       .str();
		closing = "}}";
	}
	return json::Object()
		.text("opening", line.substr(0, line.size() - closing.size()))
		.text("closing", closing)
		.text("rule", report.failure.violation.rule)
		.text("state", state.empty() ? state_of_run : format_state(state))
		.text("drop", job.task == Job::Task::replay ? job.drop : report.drop)
		.number("schedule", report.schedule)
		.str();
}

/* Returns whether this process is fit for another job. */
bool serve_job(const Runner &runner, const Job &job, const Channel &channel)
{
	JobResult result = runner.run(job, [&](uint64_t states) {
		channel.send(tag_progress +
			     answer("progress", job.id).number("states_checked", states).str());
	});
	bool fit = !runner.recorder.faults();

	for (const Report &report : result.reports)
		channel.send(tag_failure + failure_message(job, report));
	for (const auto &[site, function] : result.unneeded_sites)
		channel.send(tag_held + answer("site", job.id)
						.text("site", site)
						.text("function", function)
						.flag("needed", false)
						.raw("failure", "null")
						.str());
	channel.send((fit ? tag_last : tag_retiring) +
		     done_line(job.id, result.summary, runner.library));
	return fit;
}

/* What a child's end says of the code that it was running; nothing if it was killed from outside.
 */
std::optional<Violation> cause_of_death(int status)
{
	if (WIFEXITED(status) && WEXITSTATUS(status) == Sandbox::exit_stuck)
		return Violation{"hang", "it ends", "still running well past the time-out"};
	if (WIFEXITED(status))
		return Violation{"fault", "no fault",
				 "the process exited with " + std::to_string(WEXITSTATUS(status))};
	for (int number : {SIGKILL, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXCPU})
		if (WTERMSIG(status) == number)
			return std::nullopt;
	return Violation{"fault", "no fault",
			 std::string("the process died: ") + strsignal(WTERMSIG(status))};
}

Activity &shared_activity()
{
	void *memory = mmap(nullptr, sizeof(Activity), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		throw std::system_error(errno, std::generic_category(), "mmap");
	return *new (memory) Activity;
}

class Supervisor {
public:
	Supervisor(const std::string &library, SubjectFactory &make_subject)
		: library_(library), make_subject_(make_subject)
	{
	}

	void serve()
	{
		say(json::Object()
			    .text("type", "ready")
			    .number("protocol", protocol_version)
			    .str());
		while (std::optional<std::string> line = user_.receive()) {
			Job job;

			if (line->find_first_not_of(" \t\r") == std::string::npos)
				continue;
			try {
				if (line->size() > Channel::max_line)
					throw BadInput("a job must be shorter than 64 MiB");
				parse_job(*line, job);
				supervise(job, *line);
			} catch (const BadInput &error) {
				say(error_line(job.id, "input", error.what()));
			} catch (const std::exception &error) {
				say(error_line(job.id, "internal", error.what()));
			}
		}
	}

private:
	void say(const std::string &line) const
	{
		if (!user_.send(line))
			_exit(EXIT_FAILURE);
	}

	int runner_main(Channel &channel, const std::vector<Death> &deaths)
	{
		Job job;

		try {
			Recorder recorder(library_);
			Lifeline lifeline{activity_, deaths};

			while (std::optional<std::string> line = channel.receive()) {
				parse_job(*line, job = {});
				if (!serve_job({library_, recorder, make_subject_, lifeline}, job,
					       channel))
					break;
				lifeline.deaths.clear();
			}
		} catch (const BadInput &error) {
			channel.send(tag_retiring +
				     error_line(job_id_of(job), "input", error.what()));
		} catch (const std::exception &error) {
			channel.send(tag_retiring +
				     error_line(job_id_of(job), "internal", error.what()));
		}
		return EXIT_SUCCESS;
	}

	/* A runner can fail before it has read the job for which it was started. */
	const std::string &job_id_of(const Job &job) const { return job.id.empty() ? id_ : job.id; }

	void supervise(const Job &job, const std::string &line)
	{
		std::vector<Death> deaths;
		unsigned int kills = 0;

		id_ = job.id;
		for (unsigned int attempt = 0; attempt < max_attempts; attempt++) {
			if (!runner_) {
				activity_ = {};
				sent_ahead_ = false;
				runner_ = std::make_unique<Child>([&](Channel &channel) {
					return runner_main(channel, deaths);
				});
			}
			if (!sent_ahead_)
				runner_->channel().send(line);
			sent_ahead_ = send_ahead();
			if (relay(job))
				return;

			std::optional<Violation> cause = cause_of_death(runner_->finish());
			runner_.reset();
			if (!cause && ++kills > max_kills)
				throw std::runtime_error(
					"the job was killed three times; is memory short?");
			if (cause && activity_.stage == Activity::Stage::other)
				throw std::runtime_error("outside the code under test, " +
							 cause->found);
			if (cause)
				deaths.push_back({activity_, *cause});
		}
		throw std::runtime_error("the code under test kills each process that runs it");
	}

	/*
	 * Most jobs take milliseconds, so a runner that slept between them would lose a tenth of
	 * its time. A line that peek() gives is short enough for the socket to hold.
	 */
	bool send_ahead()
	{
		std::optional<std::string> line = user_.peek();
		Job job;

		try {
			if (line)
				parse_job(*line, job);
			return line && runner_->channel().send(*line);
		} catch (const std::exception &) {
			return false; /* It is answered in its turn. */
		}
	}

	/* Returns false, with only progress passed on, if the runner dies before its last answer.
	 */
	bool relay(const Job &job)
	{
		std::vector<std::string> held;

		while (std::optional<std::string> line = runner_->channel().receive()) {
			char tag = (*line)[0];

			if (tag == tag_progress) {
				say(line->substr(1));
				continue;
			}
			held.push_back(std::move(*line));
			if (tag != tag_last && tag != tag_retiring)
				continue;
			if (held.back().back() != '}')
				return false;
			if (tag == tag_retiring)
				runner_.reset();
			for (const std::string &message : held)
				say(message[0] == tag_failure ? confirmed(job, message.substr(1))
							      : message.substr(1));
			return true;
		}
		return false;
	}

	std::string confirmed(Job job, const std::string &message)
	{
		json::Fields fields = json::parse(message);
		auto text = [&](const char *key) { return std::get<std::string>(fields.at(key)); };

		job.state = text("state");
		job.drop = text("drop");
		job.schedule = std::get<uint64_t>(fields.at("schedule"));
		confirming_ = {};

		Child child([&](Channel &channel) {
			Recorder recorder(library_);
			Lifeline lifeline{confirming_, {}};
			Runner runner{library_, recorder, make_subject_, lifeline};

			channel.send(runner.confirm(job, text("rule")) ? "true" : "false");
			return EXIT_SUCCESS;
		});
		std::optional<std::string> verdict = child.channel().receive();
		int status = child.finish();
		if (!verdict) {
			std::optional<Violation> cause = cause_of_death(status);
			bool alike = cause && cause->rule == text("rule") &&
				     confirming_.stage != Activity::Stage::other;

			verdict = alike ? "true" : "false";
		}
		return text("opening") + ", \"confirmed\": " + *verdict + text("closing");
	}

	RecordedLibrary library_;
	SubjectFactory &make_subject_;
	Activity &activity_ = shared_activity(); /* the runner's */
	Activity &confirming_ = shared_activity();
	Channel user_{STDIN_FILENO, STDOUT_FILENO};
	std::unique_ptr<Child> runner_;
	std::string id_;          /* of the job in hand */
	bool sent_ahead_ = false; /* the runner already has the next job */
};

void configure_process()
{
	const rlimit no_cores = {0, 0};

	die_with_parent(getppid());
	(void)std::signal(SIGPIPE, SIG_IGN);
	(void)std::signal(SIGCHLD, SIG_DFL);
	setrlimit(RLIMIT_CORE, &no_cores);
	/*
	 * Each job frees what the next one needs, and a new page costs as much as a tenth of a
	 * state. Large blocks go back at once, or each vector that grew would leave its old ones.
	 */
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

} // namespace

int worker_main(int argc, char **argv, SubjectFactory &make_subject)
{
	if (argc != 3 || std::string_view(argv[1]) != "--library") {
		std::cerr << "usage: crashgen-worker --library FILE < JOBS\n";
		return 2;
	}
	try {
		configure_process();
		Supervisor(argv[2], make_subject).serve();
		return 0;
	} catch (const BadInput &error) {
		std::cerr << "crashgen-worker: " << error.what() << '\n';
		return 2;
	} catch (const std::exception &error) {
		std::cerr << "crashgen-worker: " << error.what() << '\n';
		return 3;
	}
}

} // namespace crashgen
