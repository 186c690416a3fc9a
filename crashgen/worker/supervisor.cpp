// SPDX-License-Identifier: MIT
#include "worker/supervisor.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "support/files.h"
#include "support/keys.h"
#include "worker/job_run.h"
#include "worker/runner.h"

namespace crashgen {
namespace {

constexpr int protocol_version = 2;
constexpr unsigned int max_attempts = 16;
constexpr unsigned int max_kills = 2;
constexpr unsigned int seconds_to_stop = 10;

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

/* What the supervisor and its children share. */
struct Shared {
	Activity running;
	Activity confirming;
	volatile std::sig_atomic_t stop = 0;
};

Shared &shared()
{
	static const Mapping memory(sizeof(Shared), PROT_READ | PROT_WRITE,
				    MAP_SHARED | MAP_ANONYMOUS);
	static Shared &it = *new (memory.data()) Shared;

	return it;
}

json::Fields read_description(const std::string &path)
{
	const InputFile file(path);
	std::string text(file.size(), '\0');

	file.read(0, text.data(), text.size());
	return json::parse(text);
}

class Supervisor {
public:
	/* @flag is "--library", "--guest" or nothing. */
	Supervisor(std::string_view flag, const char *file, SubjectFactory &make_subject,
		   GuestExperimentFactory *make_program)
		: make_subject_(make_subject), make_program_(make_program)
	{
		if (flag == "--library")
			library_ = std::make_unique<RecordedLibrary>(file);
		if (flag == "--guest")
			description_ = read_description(file);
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
			} catch (const std::exception &error) {
				say(error_line(job.id, error));
			}
			if (shared().stop)
				return;
		}
	}

private:
	Workbench workbench(Lifeline lifeline) const
	{
		return {library_.get(), make_subject_, make_program_, std::move(lifeline),
			description_ ? &*description_ : nullptr};
	}

	void say(const std::string &line) const
	{
		if (!user_.send(line))
			_exit(EXIT_FAILURE);
	}

	void supervise(const Job &job, const std::string &line)
	{
		std::vector<Death> deaths;
		unsigned int kills = 0;

		for (unsigned int attempt = 0; attempt < max_attempts; attempt++) {
			if (!runner_) {
				shared().running = {};
				sent_ahead_ = false;
				runner_ = std::make_unique<Child>([&](Channel &channel) {
					Workbench bench = workbench({shared().running, deaths});

					serve_jobs(channel, bench, shared().stop);
					return EXIT_SUCCESS;
				});
			}
			if (!sent_ahead_)
				runner_->channel().send(line);
			sent_ahead_ = send_ahead();
			if (relay(job))
				return;

			std::optional<Violation> cause = cause_of_death(runner_->finish());
			runner_.reset();
			/* A user's checker may not fail again where it just did. */
			if (!cause && job.program)
				throw std::runtime_error("the search was killed; is memory short?");
			if (!cause && ++kills > max_kills)
				throw std::runtime_error(
					"the job was killed three times; is memory short?");
			if (cause && shared().running.stage == Activity::Stage::other)
				throw std::runtime_error("outside the code under test, " +
							 cause->found);
			if (cause)
				deaths.push_back({shared().running, *cause});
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
			const auto tag = static_cast<Tag>((*line)[0]);

			if (line->back() != '}')
				return false; /* The death cut it short. */
			line->erase(0, 1);
			if (tag == Tag::progress) {
				say(*line);
			} else if (tag == Tag::confirm) {
				runner_->channel().send(confirm(job, *line) ? "yes" : "no");
			} else if (tag == Tag::held) {
				held.push_back(std::move(*line));
			} else {
				if (tag == Tag::retiring)
					runner_.reset();
				for (const std::string &answer : held)
					say(answer);
				say(*line);
				return true;
			}
		}
		return false;
	}

	/* Whether a fresh process builds the failing state again, and finds the same rule broken.
	 */
	bool confirm(Job job, const std::string &request)
	{
		Keys failure(json::parse(request));
		const std::string rule = failure.text("rule");

		if (shared().stop)
			return false;
		job.state = failure.text("state");
		job.drop = failure.text("drop");
		failure.number("schedule", job.schedule, 0, UINT64_MAX);
		shared().confirming = {};

		Child child([&](Channel &channel) {
			Workbench bench = workbench({shared().confirming, {}});
			const auto go_on = [](const Coverage &) { return !shared().stop; };

			channel.send(state_breaks(job, bench, go_on, rule) ? "yes" : "no");
			return EXIT_SUCCESS;
		});
		const std::optional<std::string> verdict = child.channel().receive();
		const std::optional<Violation> death = cause_of_death(child.finish());
		if (verdict)
			return *verdict == "yes";
		return death && death->rule == rule &&
		       shared().confirming.stage != Activity::Stage::other;
	}

	std::unique_ptr<RecordedLibrary> library_;
	std::optional<json::Fields> description_;
	SubjectFactory &make_subject_;
	GuestExperimentFactory *make_program_;
	Channel user_{STDIN_FILENO, STDOUT_FILENO};
	std::unique_ptr<Child> runner_;
	bool sent_ahead_ = false; /* the runner already has the next job */
};

/* What has been found is still reported, unless that takes too long. */
void interrupt(int)
{
	shared().stop = 1;
	alarm(seconds_to_stop);
}

void configure_process()
{
	rlimit cores = {0, 0};

	die_with_parent(getppid());
	/* Out of the reach of Ctrl-C. A new session would also undo the user's nice(1). */
	setpgid(0, 0);
	shared(); /* before any child or signal */
	(void)std::signal(SIGINT, interrupt);
	(void)std::signal(SIGPIPE, SIG_IGN);
	(void)std::signal(SIGCHLD, SIG_DFL);
	/* A check that faults in one state may do so in thousands. */
	getrlimit(RLIMIT_CORE, &cores);
	cores.rlim_cur = 0;
	setrlimit(RLIMIT_CORE, &cores);
	/*
	 * Each job frees what the next one needs, and a new page costs as much as a tenth of a
	 * state. Large blocks go back at once, or each vector that grew would leave its old ones.
	 */
	mallopt(M_TRIM_THRESHOLD, 32 << 20);
	mallopt(M_MMAP_THRESHOLD, 4 << 20);
}

} // namespace

int worker_main(int argc, char **argv, SubjectFactory &make_subject,
		GuestExperimentFactory *make_program)
{
	const std::string_view flag = argc == 3 ? argv[1] : "";

	if (argc != 1 && flag != "--library" && flag != "--guest") {
		std::cerr << "usage: crashgen-worker [--library FILE | --guest FILE] < JOBS\n";
		return 2;
	}
	try {
		configure_process();
		Supervisor(flag, argv[argc - 1], make_subject, make_program).serve();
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
