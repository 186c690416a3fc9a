// SPDX-License-Identifier: MIT
/* A command that the agent has started, and what it has printed. Command in agent.h describes it.
 */
#pragma once

#include "support/posix.h"

#include <chrono>
#include <optional>
#include <string_view>
#include <vector>

namespace crashgen::guest {

class Process {
public:
	using Strings = std::vector<std::string>;

	/* @ways are those of mailbox.h. */
	Process(const Strings &argv, const Strings &env, const std::string &directory,
		std::string_view input, uint32_t milliseconds, unsigned int ways);
	Process(const Process &) = delete;
	Process &operator=(const Process &) = delete;
	~Process();

	/* False once it has ended. */
	bool listen(std::string &packet);
	void tell(const std::string &packet);
	/* Waits for its end, and gives its status. */
	int finish();

	bool timed_out() const { return timed_out_; }
	const std::string &output() const { return output_; }
	const std::string &errors() const { return errors_; }

private:
	using Clock = std::chrono::steady_clock;

	void wait();
	void drain();
	void kill_the_rest();

	const unsigned int ways_;
	std::optional<Clock::time_point> deadline_;
	pid_t pid_ = 0; /* 0 once it has ended */
	int status_ = 0;
	bool timed_out_ = false;
	Descriptor output_pipe_, errors_pipe_, socket_;
	std::string output_, errors_;
};

} // namespace crashgen::guest
