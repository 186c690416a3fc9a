// SPDX-License-Identifier: MIT
#include "record/builtin/sandbox.h"

#include <execinfo.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include <cmath>
#include <cstring>
#include <sstream>

namespace crashgen {
namespace {

constexpr std::array<int, 6> signals = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGVTALRM};
constexpr size_t signal_stack_size = 256 << 10;
constexpr int ticks_a_second = 10;

Sandbox *current;

void set_timer(suseconds_t microseconds)
{
	itimerval timer = {{0, microseconds}, {0, microseconds}};

	setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

std::string show(double number)
{
	std::ostringstream text;

	text << number;
	return text.str();
}

} // namespace

Sandbox::Sandbox(RecordedLibrary &library, const Region &image)
	: library_(library), image_(image), signal_stack_(signal_stack_size, 0)
{
	struct sigaction action = {};
	sigset_t wanted;

	/* Its first call loads the unwinder, which a signal handler must not do. */
	backtrace(callers_.data(), 1);

	signal_stack_.resize(signal_stack_size);
	stack_t stack = {signal_stack_.data(), 0, signal_stack_size};
	sigaltstack(&stack, nullptr);

	/* With SA_NODEFER no mask needs restoring, so sigsetjmp() makes no system call. */
	current = this;
	action.sa_sigaction = on_signal;
	action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
	sigemptyset(&wanted);
	for (int number : signals) {
		sigaction(number, &action, nullptr);
		sigaddset(&wanted, number);
	}
	sigprocmask(SIG_UNBLOCK, &wanted, nullptr);
	set_timer(1000000 / ticks_a_second);
}

Sandbox::~Sandbox()
{
	stack_t none = {nullptr, SS_DISABLE, 0};

	set_timer(0);
	for (int number : signals)
		(void)std::signal(number, SIG_DFL);
	sigaltstack(&none, nullptr);
	current = nullptr;
}

/* The first tick can come at once, so it does not count. */
void Sandbox::set_timeout(double seconds)
{
	timeout_ = seconds;
	max_ticks_ = 1 + static_cast<sig_atomic_t>(std::ceil(seconds * ticks_a_second));
}

std::optional<Fault> Sandbox::run(const std::function<void()> &body)
{
	if (sigsetjmp(exit_, 0))
		return describe();
	ticks_ = 0;
	inside_ = 1;
	try {
		body();
	} catch (...) {
		inside_ = 0;
		throw;
	}
	inside_ = 0;
	return std::nullopt;
}

void Sandbox::on_signal(int number, siginfo_t *info, void *context)
{
	Sandbox &self = *current;
	greg_t counter = static_cast<ucontext_t *>(context)->uc_mcontext.gregs[REG_RIP];
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives it as a number */
	const auto *instruction = reinterpret_cast<const void *>(counter);

	if (number == SIGVTALRM) {
		if (!self.inside_)
			return;
		self.ticks_ = self.ticks_ + 1;

		/* Anywhere but in the library, the jump could leave malloc() half done. */
		if (self.ticks_ >= self.max_ticks_ && self.library_.holds(instruction))
			self.leave(Reason::timeout, instruction);
		if (self.ticks_ >= 2 * self.max_ticks_ + ticks_a_second)
			_exit(exit_stuck);
		return;
	}
	if (number == SIGSEGV && self.mends_ && self.mends_(info->si_addr))
		return;
	if (!self.inside_) {
		(void)std::signal(number, SIG_DFL);
		(void)raise(number);
		return;
	}
	self.signal_ = number;
	if (number != SIGSEGV || !self.image_.is_near(info->si_addr))
		self.leave(Reason::signal, instruction);
	self.offset_ = static_cast<const uint8_t *>(info->si_addr) - self.image_.data();
	self.leave(Reason::outside, instruction);
}

void Sandbox::abandon(const char *rule, const char *found)
{
	rule_ = rule;
	found_ = found;
	leave(Reason::told, nullptr);
}

void Sandbox::abandon_outside(int64_t offset)
{
	offset_ = offset;
	leave(Reason::outside, nullptr);
}

void Sandbox::leave(Reason reason, const void *instruction)
{
	inside_ = 0;
	reason_ = reason;
	instruction_ = instruction;
	caller_count_ = backtrace(callers_.data(), static_cast<int>(callers_.size()));
	siglongjmp(exit_, 1);
}

Fault Sandbox::describe()
{
	std::vector<const void *> callers;
	Fault fault;

	/* The instruction that faulted is the one entry that is not a return address. */
	callers.reserve(caller_count_);
	for (int i = 0; i < caller_count_; i++)
		callers.push_back(static_cast<char *>(callers_[i]) + (callers_[i] == instruction_));
	if (uint32_t site = library_.site_of_callers(callers))
		fault.site = site;

	switch (reason_) {
	case Reason::signal:
		fault.violation = {"fault", "no fault", strsignal(signal_)};
		break;
	case Reason::outside:
		fault.violation = {"outside-image", "every access lies inside the image",
				   "an access to byte " + std::to_string(offset_) +
					   " of an image of " + std::to_string(image_.size()) +
					   " bytes"};
		break;
	case Reason::timeout:
		fault.violation = {"hang", "it ends",
				   "still running after " + show(timeout_) + " s"};
		fault.timed_out = true;
		break;
	case Reason::told:
		fault.violation = {rule_, "it ends", found_};
	}
	return fault;
}

} // namespace crashgen
