// SPDX-License-Identifier: MIT
/* Ends a check at the first promise that it finds broken. */
#pragma once

#include "file_system.h"
#include "record/subject.h"

#include <exception>

namespace crashgen::fs {

struct Broken : std::exception {
	Violation violation;

	Broken(std::string rule, std::string expected, std::string found)
		: violation{std::move(rule), std::move(expected), std::move(found)}
	{
	}
	const char *what() const noexcept override { return violation.found.c_str(); }
};

/* Passes on the result of a call that has no reason to fail. */
template <typename Result>
Result must(Result result, const char *call, const std::string &path)
{
	if (result < 0)
		throw Broken("usable", std::string(call) + " " + show_path(path) + " succeeds",
			     std::string(call) + " " + show_path(path) + " gives " +
				     result_name(result));
	return result;
}

} // namespace crashgen::fs
