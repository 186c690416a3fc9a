// SPDX-License-Identifier: MIT
/* Source lines from addr2line, which comes with the linker that every C compiler needs. */
#pragma once

#include <map>
#include <set>
#include <vector>

#include "support/site.h"

namespace crashgen {

/*
 * For each of @addresses in the ELF file @path, its line and the lines of the calls that it was
 * inlined into. Without addr2line, or without debug information, the address stands for the file.
 * @program may name another that takes the same options, to be tried first. With a @section,
 * the addresses are offsets in that.
 */
std::map<uint32_t, std::vector<Site>> addr2line(const std::string &path,
						const std::set<uint32_t> &addresses,
						const std::string &program = "addr2line",
						const std::string &section = "");

} // namespace crashgen
