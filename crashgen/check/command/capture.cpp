// SPDX-License-Identifier: MIT
#include "check/command/capture.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <cstring>
#include <filesystem>
#include <sstream>

namespace crashgen::command {
namespace {

constexpr size_t max_tail = 4096;

std::string expectation_of(Role role)
{
	return std::string("the ") + name_of(role) + " exits with 0";
}

bool read_some(const Descriptor &pipe, std::string &text)
{
	std::array<char, 65536> chunk; /* NOLINT(cppcoreguidelines-pro-type-member-init) */
	const ssize_t count = read(pipe.get(), chunk.data(), chunk.size());

	if (count > 0)
		text.append(chunk.data(), count);
	return count > 0;
}

} // namespace

const char *name_of(Role role)
{
	return role == Role::dump ? "dump" : "checker";
}

const char *option_of(Role role)
{
	return role == Role::dump ? "--dump" : "--check";
}

Capture::Pipe::Pipe()
{
	std::array<int, 2> ends{};

	must(pipe2(ends.data(), O_CLOEXEC), "pipe");
	out = Descriptor(ends[0]);
	in = Descriptor(ends[1]);
	must(fcntl(out.get(), F_SETFL, O_NONBLOCK), "fcntl");
}

Capture::Capture(Role role) : role_(role) {}

std::array<pollfd, 2> Capture::watched() const
{
	return {{{tail_.out.get(), POLLIN, 0}, {dump_.out.get(), POLLIN, 0}}};
}

bool Capture::pump()
{
	auto &[tail, dump] = printed_;
	const bool tail_grew = read_some(tail_.out, tail);
	const bool dump_grew = role_ == Role::dump && read_some(dump_.out, dump);

	tail.erase(0, tail.size() - std::min(tail.size(), max_tail));
	if (overflowed())
		dump.resize(max_dump + 1);
	return tail_grew || dump_grew;
}

Printed Capture::take()
{
	while (pump())
		;
	return std::exchange(printed_, {});
}

Ending ending_of(int status, Printed printed)
{
	if (printed.dump.size() > max_dump)
		return {"overflow",
			"it printed more than the limit of " + std::to_string(max_dump >> 20) +
				" MiB",
			std::move(printed.tail), ""};
	if (WIFSIGNALED(status))
		return {"fault",
			"it was killed by signal " + std::to_string(WTERMSIG(status)) + " (" +
				strsignal(WTERMSIG(status)) + ")",
			std::move(printed.tail), ""};
	if (WEXITSTATUS(status))
		return {"check", "it exited with " + std::to_string(WEXITSTATUS(status)),
			std::move(printed.tail), ""};
	return {"", "", "", std::move(printed.dump)};
}

Ending ending_of_hang(double timeout, Printed printed)
{
	std::ostringstream found;

	found << "it was still running after " << timeout << " s, and was killed with its children";
	return {"hang", found.str(), std::move(printed.tail), ""};
}

void hide_copy(Ending &ending, const std::string &path)
{
	if (ending.output.empty() && ending.dump.empty())
		return;

	/* A command may resolve the links in the path, or name the folder that the copy is in. */
	std::error_code ignored;
	const std::filesystem::path given = path;
	for (const auto &copy : {std::filesystem::weakly_canonical(given, ignored), given}) {
		if (copy.empty())
			continue;
		for (std::string *text : {&ending.output, &ending.dump})
			*text = replace_all(replace_all(std::move(*text), copy, "{}"),
					    copy.parent_path(), "{}/..");
	}
}

Outcome outcome_of(Ending ending, Role role)
{
	Outcome outcome;

	outcome.output = std::move(ending.output);
	if (ending.rule.empty())
		outcome.observation = std::move(ending.dump);
	else if (ending.rule == "check" && role == Role::checker)
		outcome.observation = ending.found;
	else
		outcome.fault = {ending.rule, expectation_of(role), ending.found};
	if (ending.rule == "hang")
		outcome.cost = Outcome::Cost::timeout;
	return outcome;
}

std::optional<Violation> ExitJudge::judge(const std::string &observation, const Moment &)
{
	if (observation.empty())
		return std::nullopt;
	return Violation{"check", expectation_of(Role::checker), observation};
}

} // namespace crashgen::command
