// SPDX-License-Identifier: MIT
#include "process.h"

#include "support/files.h"
#include "support/words.h"
#include "targets/guest/mailbox.h"

#include <csignal>
#include <cstring>
#include <poll.h>
#include <sched.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

namespace crashgen::guest {
namespace {

/* Of two values of a variable the later counts, whichever of them the program would find. */
Process::Strings environment_of(const Process::Strings &given)
{
	const char *path = std::getenv("PATH");
	Process::Strings all = {std::string("PATH=") + (path ? path : "/bin")};

	for (const std::string &each : given) {
		const std::string name = each.substr(0, each.find('=') + 1);
		const auto same = std::find_if(all.begin(), all.end(), [&](const std::string &old) {
			return !old.compare(0, name.size(), name);
		});

		(same == all.end() ? all.emplace_back() : *same) = each;
	}
	return all;
}

/* Gives the end that is written to. */
Descriptor make_pipe(Descriptor &reading)
{
	int ends[2];

	must(pipe2(ends, O_CLOEXEC), "pipe");
	reading = Descriptor(ends[0]);
	fcntl(ends[0], F_SETFL, O_NONBLOCK);
	return Descriptor(ends[1]);
}

/* SIGCHLD stays blocked but in ppoll(), which it is to interrupt. */
void watch_children()
{
	struct sigaction action{};
	sigset_t child;

	action.sa_handler = [](int) {};
	sigaction(SIGCHLD, &action, nullptr);
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, nullptr);
}

void go_first(bool first)
{
	const sched_param priority{first};

	sched_setscheduler(0, first ? SCHED_FIFO | SCHED_RESET_ON_FORK : SCHED_OTHER, &priority);
}

} // namespace

Process::Process(const Strings &argv, const Strings &env, const std::string &directory,
		 std::string_view input, uint32_t milliseconds, unsigned int ways)
	: ways_(ways)
{
	const Descriptor given(must(memfd_create("input", MFD_CLOEXEC), "memfd_create"));
	const Descriptor output = make_pipe(output_pipe_), errors = make_pipe(errors_pipe_);
	const Strings environment = environment_of(env);
	Descriptor theirs;
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	write_at(given.get(), input.data(), input.size(), 0, "a command's input");
	if (ways & command_talks) {
		int ends[2];

		must(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), "socketpair");
		socket_ = Descriptor(ends[0]);
		theirs = Descriptor(ends[1]);
		go_first(true);
	}
	watch_children();
	/* Its orphans then become the agent's children, wherever they try to hide. */
	prctl(PR_SET_CHILD_SUBREAPER, !(ways & command_leaves));

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, given.get(), STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
	posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
	if (theirs)
		posix_spawn_file_actions_adddup2(&actions, theirs.get(), talk_descriptor);
	posix_spawn_file_actions_addchdir_np(&actions, directory.empty() ? "/" : directory.c_str());
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);

	const mode_t mask = umask(022);
	const int error = posix_spawnp(&pid_, argv.at(0).c_str(), &actions, &attributes,
				       pointers_to(argv).data(), pointers_to(environment).data());

	umask(mask);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	if (error) {
		pid_ = 0;
		status_ = W_EXITCODE(127, 0);
		errors_ = "cannot start " + argv[0] + ": " + std::strerror(error);
	}
	if (milliseconds)
		deadline_ = Clock::now() + std::chrono::milliseconds(milliseconds);
}

Process::~Process()
{
	if (pid_) {
		kill(pid_, SIGKILL);
		waitpid(pid_, nullptr, 0);
		kill_the_rest();
	}
	if (ways_ & command_talks)
		go_first(false);
}

void Process::drain()
{
	const auto add = [](Descriptor &pipe, std::string &text) {
		static char bytes[64 << 10]; /* all that a pipe holds */
		const ssize_t count = pipe ? read(pipe.get(), bytes, sizeof(bytes)) : -1;

		if (count > 0)
			text.append(bytes, count);
		if (!count)
			pipe = Descriptor();
		return count > 0;
	};

	while (add(output_pipe_, output_) && !pid_ && output_.size() <= most_output)
		;
	add(errors_pipe_, errors_);
	errors_.erase(0, errors_.size() - std::min(errors_.size(), most_errors));
	if (output_.size() > most_output) {
		output_.resize(most_output + 1);
		if (pid_)
			kill(pid_, SIGKILL);
	}
}

/* They would keep the file system from being unmounted. */
void Process::kill_the_rest()
{
	if (ways_ & command_leaves)
		return;
	kill(-pid_, SIGKILL);
	for (pid_t ended = 0; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0;) {
		if (ended)
			continue;

		std::ifstream children("/proc/thread-self/children");
		pid_t child = 0;

		if (!(children >> child))
			return;
		do
			kill(child, SIGKILL);
		while (children >> child);
		waitpid(-1, nullptr, 0);
	}
}

/* Until anything happens. */
void Process::wait()
{
	pollfd events[] = {{output_pipe_.get(), POLLIN, 0},
			   {errors_pipe_.get(), POLLIN, 0},
			   {socket_.get(), POLLIN, 0}};
	const int64_t left =
		deadline_ ? std::chrono::nanoseconds(*deadline_ - Clock::now()).count() : 0;
	const timespec patience{left / 1000000000, left % 1000000000};
	sigset_t none;

	if (deadline_ && left <= 0) {
		deadline_.reset();
		timed_out_ = true;
		kill(pid_, SIGKILL);
	}
	sigemptyset(&none);
	ppoll(events, std::size(events), deadline_ ? &patience : nullptr, &none);
	if (waitpid(pid_, &status_, WNOHANG) == pid_) {
		kill_the_rest();
		pid_ = 0;
	}
	if (!pid_ || events[0].revents || events[1].revents)
		drain();
}

bool Process::listen(std::string &packet)
{
	static char bytes[most_packet];

	for (;; wait()) {
		const ssize_t count =
			socket_ ? recv(socket_.get(), bytes, sizeof(bytes), MSG_DONTWAIT) : -1;

		if (count > 0) {
			packet.assign(bytes, count);
			return true;
		}
		if (!count)
			socket_ = Descriptor();
		if (!pid_)
			return false;
	}
}

void Process::tell(const std::string &packet)
{
	send(socket_.get(), packet.data(), packet.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

int Process::finish()
{
	socket_ = Descriptor(); /* Nobody will answer it now. */
	while (pid_)
		wait();
	return status_;
}

} // namespace crashgen::guest
