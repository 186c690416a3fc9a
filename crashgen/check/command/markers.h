// SPDX-License-Identifier: MIT
/* How a checker is told of the markers that came before a crash. */
#pragma once

#include <array>

#include "engine/trace/trace.h"

namespace crashgen::command {

/* CTFS_MARKERS has the newest markers that fit in this. Linux allows a variable 128 KiB. */
constexpr size_t max_marker_variable = 100000;

/* A line for each marker of @trace. */
std::string marker_lines(const Trace &trace);

/* setenv() would keep every value that it was ever given. @entry is NAME=VALUE. */
void set_variable(const std::string &entry);

class Markers {
public:
	using Variables = std::array<std::string, 4>; /* each is NAME=VALUE */

	explicit Markers(std::string lines = "");

	const std::string &lines() const { return lines_; }
	bool empty() const { return lines_.empty(); }

	/* These are of the first @count. */
	std::string_view first_lines(size_t count) const
	{
		return {lines_.data(), starts_.at(count)};
	}
	Variables variables(size_t count) const;
	/* Puts the first @count in this process's environment, and in the new file @path. */
	Variables tell(size_t count, const std::string &path) const;

private:
	std::string lines_;
	std::vector<size_t> starts_{0}; /* of each line, and then the end */
};

} // namespace crashgen::command
