// SPDX-License-Identifier: MIT
/* How a job tells bad input from a run that could not go on. */
#pragma once

#include <stdexcept>
#include <string>

namespace crashgen {

/* The job is wrong, not the code under test. Any other exception means "could not run". */
struct BadInput : std::runtime_error {
	using std::runtime_error::runtime_error;
};

/* The target cannot be set up. Every job would end so, and the campaign stops at the first. */
struct BadTarget : std::runtime_error {
	using std::runtime_error::runtime_error;
};

[[noreturn, gnu::cold]] inline void broken_invariant(const char *file, int line)
{
	throw std::logic_error("a bug in crashgen: the invariant at " + std::string(file) + ":" +
			       std::to_string(line) + " does not hold");
}

/* A broken invariant ends the job with an error, in every build. It must never end as a pass. */
inline void invariant(bool holds, const char *file = __builtin_FILE(), int line = __builtin_LINE())
{
	if (!holds)
		broken_invariant(file, line);
}

} // namespace crashgen
