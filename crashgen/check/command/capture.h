// SPDX-License-Identifier: MIT
/*
 * What a user's command prints, and the outcome that this and its end amount to.
 *
 * A checker answers with its exit code, and the end of what it prints is kept only to be shown. A
 * dump answers with its standard output, so all of that is kept, apart from its standard error.
 */
#pragma once

#include <poll.h>

#include <array>
#include <string>
#include <tuple>

#include "engine/search/checker.h"
#include "support/posix.h"
#include "support/words.h"

namespace crashgen::command {

enum class Role : uint8_t {
	checker,
	dump,
};

/* "checker" or "dump", and the option that gave it. */
const char *name_of(Role role);
const char *option_of(Role role);

/* A dump that prints more has failed. Escaped, this much still fits in a line of a Channel. */
constexpr size_t max_dump = 8 << 20;

struct Printed {
	std::string tail; /* the last 4 KiB of standard error, and of a checker's standard output */
	std::string dump; /* a dump's standard output, cut one byte past max_dump */
};

/* Pipes for a command to print into. They can serve one command after another. */
class Capture {
public:
	explicit Capture(Role role);

	/* To become the command's descriptors 1 and 2. They are closed on exec. */
	int output() const { return (role_ == Role::dump ? dump_ : tail_).in.get(); }
	int errors() const { return tail_.in.get(); }

	/* To poll. Call pump() when either is ready. They never reach an end of file. */
	std::array<pollfd, 2> watched() const;
	/* Reads some of what has come, and does not wait. Returns whether there was any. */
	bool pump();
	/* If so, the command may be killed at once. */
	bool overflowed() const { return printed_.dump.size() > max_dump; }
	/* All since the last call. Whatever could still print must have ended, or be waiting. */
	Printed take();

private:
	struct Pipe {
		Pipe();

		Descriptor out;
		Descriptor in;
	};

	Role role_;
	Pipe tail_;
	Pipe dump_;
	Printed printed_;
};

/* How a command ended. The first three are empty if it exited with 0. */
struct Ending {
	/* "check" for another exit code, "fault" for a signal, "hang", or "overflow" */
	std::string rule;
	std::string found;
	std::string output; /* Printed::tail */
	std::string dump;   /* only if it exited with 0 */

	bool operator<(const Ending &other) const
	{
		return std::tie(rule, found, output, dump) <
		       std::tie(other.rule, other.found, other.output, other.dump);
	}
};

/* @status is as waitpid() gives it. */
Ending ending_of(int status, Printed printed);
Ending ending_of_hang(double timeout, Printed printed);

/* An ending must not depend on which copy a state was given, so its path becomes "{}". */
void hide_copy(Ending &ending, const std::string &path);

/* A checker's observation is how it failed, or nothing. A dump's is what it printed. */
Outcome outcome_of(Ending ending, Role role);

/* The judge of a checker's outcomes. */
class ExitJudge final : public Judge {
public:
	std::optional<Violation> judge(const std::string &observation, const Moment &) override;
};

} // namespace crashgen::command
