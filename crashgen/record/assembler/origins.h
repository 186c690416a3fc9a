// SPDX-License-Identifier: MIT
/* Picks, from a call stack, the line that its user would look at. */
#pragma once

#include <unordered_map>

#include "engine/trace/trace_file.h"

namespace crashgen {

struct Origin {
	uint32_t site = 0;
	uint8_t phase = 0; /* "program", or the library that the site called */
};

/* The bytes of each REC_STACK record, by its place in the journal. */
using Stacks = std::vector<std::pair<uint32_t, std::string_view>>;

/* Fills in the sites and phases of @recording. */
std::unordered_map<uint32_t, Origin> find_origins(const Stacks &stacks, Recording &recording);

} // namespace crashgen
