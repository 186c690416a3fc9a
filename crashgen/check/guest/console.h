// SPDX-License-Identifier: MIT
/*
 * What a guest's kernel says. Each line of its console begins with a level, as in "<3>text". The
 * guest is set to panic at an oops, a WARN() and a task that stays blocked, and QEMU then exits, so
 * the console tells which of them it was. Other errors are only printed.
 */
#pragma once

#include <string_view>

#include "engine/search/judge.h"

namespace crashgen::guest {

constexpr const char *rule_of_oops = "oops";
constexpr const char *rule_of_warning = "warning";

/* Why the kernel panicked, or nothing if it did not. */
std::optional<Violation> cause_of_panic(std::string_view console);

/* The lines of the level "error" or worse, without their levels. */
std::vector<std::string> errors_in(std::string_view console);

/* @line without its numbers, so that it is the same for each occasion. */
std::string wording_of(std::string_view line);

Violation complaint_of(const std::string &error);

/* For the user: with no levels, and with the middle left out if it is long. */
std::string readable(std::string_view console);

/* After a failed mount @text has the kernel's log, whose graver lines the console has @shown. */
std::string without_lines(std::string_view text, const std::string &shown);

} // namespace crashgen::guest
