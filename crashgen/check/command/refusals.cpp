// SPDX-License-Identifier: MIT
#include "check/command/refusals.h"

#include <algorithm>
#include <sstream>

#include "support/errors.h"

namespace crashgen::command {
namespace {

using Lines = std::vector<std::string>;

constexpr size_t lines_shown = 15;
constexpr size_t lines_before_difference = 3;
constexpr size_t widest = 200;

Lines lines_of(const std::string &text)
{
	std::istringstream in(text);
	Lines lines;

	for (std::string line; std::getline(in, line);)
		lines.push_back(line);
	return lines;
}

/* A long line is shown from byte @column on. */
std::string quote(const Lines &lines, size_t first, size_t column = 0)
{
	std::string shown;

	for (size_t i = first; i < std::min(lines.size(), first + lines_shown); i++) {
		const size_t from = lines[i].size() > std::max(widest, column) ? column : 0;

		shown += (from ? "\n  ..." : "\n  ") + lines[i].substr(from, widest) +
			 (lines[i].size() - from > widest ? "..." : "");
	}
	return shown;
}

template <typename Items>
size_t first_difference(const Items &a, const Items &b)
{
	return std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin();
}

/* Its output is shown from a little before where it parts from that of @other. */
std::string describe(const Ending &ending, const Ending &other)
{
	if (!ending.rule.empty())
		return ending.found + last_lines(ending.output);
	if (ending.dump.empty())
		return "it exited with 0, and printed nothing";

	const Lines ours = lines_of(ending.dump), theirs = lines_of(other.dump);
	const size_t line = first_difference(ours, theirs);
	const size_t first = line - std::min(line, lines_before_difference);
	const size_t column = line < std::min(ours.size(), theirs.size())
				      ? first_difference(ours[line], theirs[line])
				      : 0;

	return "it exited with 0, and printed" +
	       (first ? ", from line " + std::to_string(first + 1) : "") +
	       quote(ours, first, column - std::min(column, widest / 2));
}

} // namespace

std::string last_lines(const std::string &output)
{
	const Lines lines = lines_of(output);

	return quote(lines, lines.size() - std::min(lines.size(), lines_shown));
}

std::string unrepeatable(Role role)
{
	return std::string(role == Role::dump ? "it prints something else of" : "it rejects") +
	       " an image that it has just run on. If it goes on to change the data, call "
	       "ctfs_marker(\"recovered\") first";
}

void refuse_failing(Role role, const Ending &on_first_image, const std::string &advice)
{
	throw BadInput(std::string("the ") + name_of(role) +
		       " fails on the untouched image, before any crash: " + on_first_image.found +
		       last_lines(on_first_image.output) + advice);
}

void refuse_varying(Role role, const std::string &image, const Ending &one, const Ending &other)
{
	throw BadInput(std::string("the ") + name_of(role) + "'s output varies: it ran twice on " +
		       image + ". The first time " + describe(one, other) + "\nThe second time " +
		       describe(other, one) +
		       "\nIt must answer from the image alone. Print times, addresses and the like "
		       "to standard error, which is not compared");
}

void refuse_unlike_copy(const Ending &of_original, const Ending &of_copy)
{
	throw BadInput("the dump prints one thing of the directory, and another of a copy with the "
		       "same names and bytes. On the directory " +
		       describe(of_original, of_copy) + "\nOn the copy " +
		       describe(of_copy, of_original) +
		       "\nSort the names that it lists, and print no inode, time or count of "
		       "blocks or links");
}

} // namespace crashgen::command
