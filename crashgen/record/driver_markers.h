// SPDX-License-Identifier: MIT
/* What crashgen-driver tells the worker through a binary recorder. */
#pragma once

#include <cstdint>
#include <string>

namespace crashgen::driver {

inline std::string call_marker(uint64_t call, bool returned)
{
	return (returned ? "ctfs:return " : "ctfs:call ") + std::to_string(call);
}

/* The last one. @answers is Subject::answers(). */
inline std::string end_marker(uint64_t answers, bool sound)
{
	return (sound ? "ctfs:end " : "ctfs:wrong ") + std::to_string(answers);
}

} // namespace crashgen::driver
