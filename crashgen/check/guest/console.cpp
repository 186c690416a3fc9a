// SPDX-License-Identifier: MIT
#include "check/guest/console.h"

#include <syslog.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace crashgen::guest {
namespace {

struct ConsoleLine {
	int level;
	std::string_view text;
};

/* A line with no level is the rest of one that has been printed, or a program's. */
std::vector<ConsoleLine> lines_of(std::string_view console)
{
	std::vector<ConsoleLine> lines;

	while (!console.empty()) {
		std::string_view text = console.substr(0, console.find_first_of("\r\n"));
		const char *end = text.data() + text.size();
		int priority = LOG_INFO;

		console.remove_prefix(std::min(text.size() + 1, console.size()));
		if (text.substr(0, 1) == "<") {
			const char *close = std::from_chars(text.data() + 1, end, priority).ptr;

			if (close != end && *close == '>')
				text.remove_prefix(close + 1 - text.data());
		}
		if (!text.empty())
			lines.push_back({LOG_PRI(priority), text});
	}
	return lines;
}

struct Sign {
	std::string_view text;
	const char *rule;
	const char *expected;
};

constexpr const char *no_oops = "the kernel does not oops";

/* The first line that has one of these began the trouble. */
constexpr std::array<Sign, 10> signs = {{
	{"WARNING: ", rule_of_warning, "the kernel gives no warning"},
	{"blocked for more than", "hang", "it ends"},
	{"soft lockup", "hang", "it ends"},
	{"BUG: ", rule_of_oops, no_oops},
	{"kernel BUG at", rule_of_oops, no_oops},
	{"general protection fault", rule_of_oops, no_oops},
	{"divide error", rule_of_oops, no_oops},
	{"invalid opcode", rule_of_oops, no_oops},
	{"Oops", rule_of_oops, no_oops},
	{"Kernel panic", rule_of_oops, no_oops},
}};

bool has(std::string_view text, std::string_view part)
{
	return text.find(part) != std::string_view::npos;
}

/* From "RIP: 0010:name+0x1c/0x90 [module]", the name. */
std::string faulting_function(const std::vector<ConsoleLine> &lines)
{
	constexpr std::string_view lead = "RIP: 0010:";

	for (const ConsoleLine &line : lines) {
		if (const size_t at = line.text.find(lead); at != std::string_view::npos) {
			const std::string_view place = line.text.substr(at + lead.size());

			return std::string(place.substr(0, place.find('+')));
		}
	}
	return "";
}

} // namespace

std::optional<Violation> cause_of_panic(std::string_view console)
{
	const std::vector<ConsoleLine> lines = lines_of(console);

	if (!has(console, "Kernel panic"))
		return std::nullopt;
	for (const ConsoleLine &line : lines) {
		for (const Sign &sign : signs) {
			if (!has(line.text, sign.text))
				continue;

			Violation cause{sign.rule, sign.expected, std::string(line.text)};
			const std::string function = faulting_function(lines);

			if (cause.rule == rule_of_oops && !function.empty() &&
			    !has(line.text, "Kernel panic"))
				cause.found += ", in " + function;
			cause.symptom = wording_of(cause.found);
			return cause;
		}
	}
	return std::nullopt;
}

std::vector<std::string> errors_in(std::string_view console)
{
	std::vector<std::string> errors;

	for (const ConsoleLine &line : lines_of(console))
		if (line.level <= LOG_ERR)
			errors.emplace_back(line.text);
	return errors;
}

std::string wording_of(std::string_view line)
{
	const auto is_digit = [](unsigned char letter) { return std::isdigit(letter); };
	const auto is_in_word = [](unsigned char letter) {
		return std::isalnum(letter) || letter == '_';
	};
	std::string wording;

	for (const char *at = line.begin(); at != line.end();) {
		const char *end = std::max(std::find_if_not(at, line.end(), is_in_word), at + 1);
		const std::string_view word(at, end - at);
		const bool is_hex = word.find_first_not_of("0123456789abcdefx") == word.npos;

		wording +=
			is_hex && (std::any_of(at, end, is_digit) || word.size() >= 8) ? "N" : word;
		at = end;
	}
	return wording;
}

Violation complaint_of(const std::string &error)
{
	return {rule_of_warning, "the kernel reports no error", error, std::nullopt,
		wording_of(error)};
}

std::string readable(std::string_view console)
{
	constexpr size_t first = 80, last = 20, widest = 400;
	const std::vector<ConsoleLine> lines = lines_of(console);
	std::string text;

	for (size_t i = 0; i < lines.size(); i++) {
		if (i < first || i + last >= lines.size())
			text.append(lines[i].text.substr(0, widest)).push_back('\n');
		else if (i == first)
			text += "... " + std::to_string(lines.size() - first - last) +
				" more lines\n";
	}
	return text;
}

std::string without_lines(std::string_view text, const std::string &shown)
{
	const std::string lines = '\n' + shown;
	std::string rest;

	while (!text.empty()) {
		const std::string line(
			text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1));

		text.remove_prefix(line.size());
		if (line.back() != '\n' || !has(lines, '\n' + line))
			rest += line;
	}
	return rest;
}

} // namespace crashgen::guest
