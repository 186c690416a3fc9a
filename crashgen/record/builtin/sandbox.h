// SPDX-License-Identifier: MIT
/*
 * Runs code that may fault or loop, and comes back. This is the cheap line of defence, with no
 * system call for a state; what kills the process outright is left to worker/supervisor.h.
 */
#pragma once

#include <csetjmp>
#include <csignal>

#include "record/builtin/library.h"
#include "record/builtin/region.h"

namespace crashgen {

struct Fault {
	Violation violation;
	std::optional<uint32_t> site;
	bool timed_out = false;
};

/* It owns the handlers of the fatal signals and the virtual timer, so there is one at a time. */
class Sandbox {
public:
	/* The exit code of a process that loops where it is not safe to jump out. */
	static constexpr int exit_stuck = 113;

	Sandbox(RecordedLibrary &library, const Region &image);
	Sandbox(const Sandbox &) = delete;
	Sandbox &operator=(const Sandbox &) = delete;
	~Sandbox();

	void set_timeout(double seconds);
	/* The signal handler asks @mends of each address that faults. If it does, the code goes on.
	 */
	void excuse(std::function<bool(const void *)> mends) { mends_ = std::move(mends); }
	std::optional<Fault> run(const std::function<void()> &body);
	/* Starts the time-out again. */
	void note_progress() { ticks_ = 0; }

	/* For use inside run(). They abandon its body, with no destructor called. */
	[[noreturn]] void abandon(const char *rule, const char *found);
	[[noreturn]] void abandon_outside(int64_t offset);

private:
	enum class Reason : uint8_t {
		signal,
		outside,
		timeout,
		told,
	};

	static void on_signal(int number, siginfo_t *info, void *context);
	[[noreturn]] void leave(Reason reason, const void *instruction);
	Fault describe();

	RecordedLibrary &library_;
	const Region &image_;
	Region signal_stack_;
	std::function<bool(const void *)> mends_;
	double timeout_ = 0;
	sig_atomic_t max_ticks_ = 0;

	sigjmp_buf exit_{};
	volatile sig_atomic_t inside_ = 0;
	volatile sig_atomic_t ticks_ = 0;

	/* Why the body was left. A signal handler fills these in, so none of them allocates. */
	Reason reason_ = Reason::told;
	int signal_ = 0;
	int64_t offset_ = 0;
	const char *rule_ = "";
	const char *found_ = "";
	const void *instruction_ = nullptr;
	std::array<void *, 24> callers_{};
	int caller_count_ = 0;
};

} // namespace crashgen
