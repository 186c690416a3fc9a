// SPDX-License-Identifier: MIT
/* A source location. */
#pragma once

#include <cstdint>
#include <string>

namespace crashgen {

struct Site {
	std::string file;
	uint32_t line = 0; /* 0 if unknown */
	std::string function;

	std::string label() const { return line ? file + ":" + std::to_string(line) : file; }
};

} // namespace crashgen
