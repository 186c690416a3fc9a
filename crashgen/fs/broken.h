// SPDX-License-Identifier: MIT
/* Ends a check at the first promise that it finds broken, and carries that to the judge. */
#pragma once

#include "codec.h"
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
Result usable(Result result, const char *call, const std::string &path)
{
	if (result < 0)
		throw Broken("usable", std::string(call) + " " + show_path(path) + " succeeds",
			     std::string(call) + " " + show_path(path) + " gives " +
				     result_name(result));
	return result;
}

/*
 * An observation is what @check(found) found, unless that could not be read, and then the promise
 * that it saw broken, whatever the moment. Only a judge knows whether what was found is right.
 */
template <typename Check>
std::string observation_of(Check check)
{
	std::string found;
	Writer out;

	try {
		check(found);
		out.text(found);
	} catch (const Broken &broken) {
		const Violation &violation = broken.violation;

		for (const auto &text :
		     {found, violation.rule, violation.expected, violation.found})
			out.text(text);
	}
	return out.take();
}

/* The verdict of @judge(found) comes first, as it is the more telling. */
template <typename Judge>
std::optional<Violation> verdict_on(std::string_view observation, Judge judge)
{
	Reader in(observation);
	const auto next = [&] { return std::string(in.text()); };

	if (const std::string_view found = in.text(); !found.empty())
		if (auto violation = judge(found))
			return violation;
	return in.at_end() ? std::nullopt : std::optional(Violation{next(), next(), next()});
}

} // namespace crashgen::fs
