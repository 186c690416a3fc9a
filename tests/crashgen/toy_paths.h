// SPDX-License-Identifier: MIT
#pragma once

#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

namespace crashgen::test {

/* The environment can name a build of toy.c by another compiler. */
inline std::string toy_library()
{
	const char *other = std::getenv("CRASHGEN_TOY_LIBRARY");

	return other ? other : TOY_LIBRARY;
}

/* The site of the line of toy.c that is tagged [@tag]. */
inline std::string toy_site(const std::string &tag)
{
	std::ifstream source(TOY_SOURCE);
	std::string line;

	for (int number = 1; std::getline(source, line); number++)
		if (line.find("/* [" + tag + "] */") != std::string::npos)
			return "tests/crashgen/toy.c:" + std::to_string(number);
	throw std::logic_error("toy.c has no tag " + tag);
}

} // namespace crashgen::test
