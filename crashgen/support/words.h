// SPDX-License-Identifier: MIT
/* The words of commands. */
#pragma once

#include <string>
#include <vector>

namespace crashgen {

inline std::string replace_all(std::string text, const std::string &from, const std::string &to)
{
	std::string replaced;
	size_t done = 0;

	for (size_t at = 0; (at = text.find(from, done)) != std::string::npos;) {
		replaced.append(text, done, at - done).append(to);
		done = at + from.size();
	}
	if (!done)
		return text;
	return replaced.append(text, done);
}

/* As exec takes them. They point into @strings. */
inline std::vector<char *> pointers_to(const std::vector<std::string> &strings)
{
	std::vector<char *> pointers;

	pointers.reserve(strings.size() + 1);
	for (const std::string &each : strings)
		pointers.push_back(const_cast<char *>(each.c_str()));
	pointers.push_back(nullptr);
	return pointers;
}

} // namespace crashgen
