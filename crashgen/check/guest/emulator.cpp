// SPDX-License-Identifier: MIT
#include "check/guest/emulator.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "check/guest/console.h"
#include "support/child.h"
#include "support/files.h"
#include "support/keys.h"
#include "support/words.h"

namespace crashgen::guest {
namespace {

constexpr unsigned int poll_milliseconds = 20;
/* A guest that waits for no timer uses no processor. One that is only starved uses some. */
constexpr unsigned int idle_polls = 500;
constexpr double seconds_to_start = 60;
constexpr double seconds_to_panic = 3;
/* A new QEMU must first translate each piece of code that it meets. */
constexpr double seconds_to_warm_up = 10;
constexpr uint64_t most_console = 1 << 20;

Descriptor memory_file(const char *name)
{
	return Descriptor(must(memfd_create(name, MFD_CLOEXEC), "cannot make a memory file"));
}

/* Moves @from past all that the file has, of which it returns no more than the limit. */
std::string read_on(int file, uint64_t &from)
{
	const uint64_t size = must(lseek(file, 0, SEEK_END), "cannot read the console");
	std::string text(std::min(size - std::min(size, from), most_console), '\0');

	read_at(file, text.data(), text.size(), std::exchange(from, size),
		"cannot read the console");
	return text;
}

} // namespace

Emulator::Emulator(const json::Fields &description, int memory, Desk &desk)
	: argv_(Keys(description).list("argv")),
	  environment_(Keys(description).list("environment")), memory_(memory), desk_(desk)
{
	if (argv_.empty())
		throw BadInput("the guest's description has no argv");
}

void Emulator::start()
{
	stop();
	desk_.reset();
	spawn();

	const End how = wait(seconds_to_start);
	if (how == End::trapped)
		return;
	stop();
	throw std::runtime_error((how == End::exited ? "QEMU ended as it started: "
						     : "the guest does not answer: ") +
				 last_words());
}

void Emulator::spawn()
{
	const std::vector<char *> argv = pointers_to(argv_), variables = pointers_to(environment_);
	const Descriptor nothing(must(open("/dev/null", O_RDONLY | O_CLOEXEC), "/dev/null"));
	const pid_t parent = getpid();
	std::array<int, 2> ends{};

	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");

	const Descriptor theirs(ends[1]);
	monitor_ = Descriptor(ends[0]);
	console_ = memory_file("console");
	messages_ = memory_file("messages");
	console_read_ = 0;

	std::array<int, 7> files = {nothing.get(), messages_.get(), messages_.get(), memory_,
				    desk_.file(),  console_.get(),  theirs.get()};
	pid_ = must(fork(), "cannot start QEMU");
	if (pid_)
		return;

	die_with_parent(parent);
	/* First out of the way, since one may have the number that another is to get. */
	for (int &file : files)
		file = fcntl(file, F_DUPFD_CLOEXEC, files.size());
	for (size_t number = 0; number < files.size(); number++)
		dup2(files[number], static_cast<int>(number));
	execvpe(argv[0], argv.data(), variables.data());
	perror(argv[0]);
	_exit(EXIT_FAILURE);
}

void Emulator::end() noexcept
{
	if (!pid_)
		return;
	kill(pid_, SIGKILL);
	while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR)
		;
	pid_ = 0;
}

void Emulator::stop()
{
	end();
	if (console_)
		read_console();
}

std::optional<Violation> Emulator::run(double seconds)
{
	invariant(pid_);
	desk_.go();

	const End how = wait(seconds);
	if (how == End::trapped)
		return std::nullopt;

	if (how == End::out_of_time) {
		/* The kernel answers with a panic, which shows where it was. */
		send(monitor_.get(), "nmi\n", 4, MSG_NOSIGNAL);
		wait(seconds_to_panic);
		stop();
		return Violation{"hang", "it ends",
				 "the guest is still running after the time-out"};
	}
	stop();
	if (std::optional<Violation> cause = cause_of_panic(unread_))
		return cause;
	/* With -no-reboot, a reset ends QEMU as a shutdown does. */
	if (WIFEXITED(status_) && !WEXITSTATUS(status_) &&
	    last_words().find("signal") == std::string::npos)
		return Violation{rule_of_oops, "the kernel does not oops",
				 "the guest reset itself"};
	throw std::runtime_error("QEMU ended: " + last_words());
}

/* Most waits are short, and those read no clock. */
Emulator::End Emulator::wait(double seconds)
{
	std::optional<double> limit;
	double last = 0;

	for (unsigned int idle = 0; !desk_.wait(poll_milliseconds);) {
		if (waitpid(pid_, &status_, WNOHANG) == pid_) {
			pid_ = 0;
			return End::exited;
		}

		const double used = processor_seconds();
		if (!limit)
			limit = used + seconds + std::max(0.0, seconds_to_warm_up - used) / 2;
		if (used > last + 0.01) {
			last = used;
			idle = 0;
		}
		if (used > *limit || ++idle > idle_polls)
			return End::out_of_time;
	}
	return End::trapped;
}

double Emulator::processor_seconds() const
{
	clockid_t clock = 0;
	timespec used{};

	if (!clock_getcpuclockid(pid_, &clock))
		clock_gettime(clock, &used);
	return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) / 1e9;
}

void Emulator::read_console()
{
	unread_ += read_on(console_.get(), console_read_);
}

std::string Emulator::take_console()
{
	if (console_)
		read_console();
	return std::exchange(unread_, {});
}

std::string Emulator::last_words() const
{
	uint64_t start = 0;
	std::string words = readable(read_on(messages_.get(), start) + unread_);

	if (WIFSIGNALED(status_))
		words += std::string(strsignal(WTERMSIG(status_))) + "\n";
	return words.empty() ? "it printed nothing" : words.substr(0, words.size() - 1);
}

} // namespace crashgen::guest
