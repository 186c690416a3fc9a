// SPDX-License-Identifier: MIT
/* Runs a user's command, and leaves none of its processes behind. */
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "support/posix.h"

namespace crashgen::command {

/* How a command ended. All three are empty if it exited with 0. */
struct Ending {
	std::string rule; /* "check" for another exit code, "fault" for a signal, or "hang" */
	std::string found;
	std::string output; /* the last 4 KiB of its standard output and error */

	bool operator<(const Ending &other) const
	{
		return std::tie(rule, found, output) <
		       std::tie(other.rule, other.found, other.output);
	}
};

std::string replace_all(std::string text, const std::string &from, const std::string &to);
/* One word for sh, in quotes if it needs them. */
std::string shell_word(const std::string &text);

/* It adopts every orphan below this process, which must have no other children. */
class Shell {
public:
	/* If @cancel becomes readable, the command is killed. */
	explicit Shell(int cancel);

	/* Nothing, if it was cancelled. */
	std::optional<Ending> run(const std::string &command, double timeout) const;

private:
	int cancel_;
	Descriptor child_signals_;
};

} // namespace crashgen::command
