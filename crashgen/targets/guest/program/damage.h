// SPDX-License-Identifier: MIT
/* Directories that are damaged on purpose. A checker that passes them all cannot fail. */
#pragma once

#include <string>

namespace crashgen::program {

constexpr unsigned int damaged_copies = 32;

/* The first rounds do the most harm, and each round always does the same. */
std::string damaged(const std::string &copy, unsigned int round);

} // namespace crashgen::program
