// SPDX-License-Identifier: MIT
/* Calls that the oracle makes on the host, whose own troubles must not pass for results. */
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

namespace crashgen::fs::host {

[[noreturn]] inline void
fail(int error,
     const std::string &what = "the oracle's temporary directory failed (TMPDIR chooses another)")
{
	throw std::system_error(error, std::generic_category(), what);
}

/* For a call that has no reason to fail. */
template <typename Result>
Result sure(Result result)
{
	if (result < 0)
		fail(errno);
	return result;
}

/* Linux writes short only when it runs out of room. */
inline int64_t whole(int64_t written, size_t len)
{
	if (written >= 0 && static_cast<size_t>(written) < len)
		fail(ENOSPC, "the oracle's temporary directory is full (TMPDIR chooses another)");
	return written;
}

/* A name for an open file. It leads to that file even if it is a symbolic link. */
inline std::string name_of(int fd)
{
	return "/proc/self/fd/" + std::to_string(fd);
}

} // namespace crashgen::fs::host
