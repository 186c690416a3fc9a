// SPDX-License-Identifier: MIT
/* Whose work a run's calls were, on a file system in a preloaded library. */
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace crashgen {

struct LibraryCount {
	uint64_t served = 0;
	uint64_t passed = 0;   /* to the kernel */
	bool is_layer = false; /* the library stands in for no write, and so keeps no data itself */
};

/* By the sort of call, such as "write". */
using LibraryCalls = std::map<std::string, LibraryCount>;

} // namespace crashgen
