// SPDX-License-Identifier: MIT
#include "support/addr2line.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <utility>

namespace crashgen {
namespace {

/* Well within the limit on the arguments of a program. */
constexpr size_t batch_size = 2048;

std::string hex(uint32_t address)
{
	std::ostringstream text;

	text << "0x" << std::hex << address;
	return text.str();
}

/* What the program printed; nothing if it could not be started. */
std::string output_of(std::vector<std::string> command)
{
	std::vector<char *> arguments;
	posix_spawn_file_actions_t actions;
	std::array<int, 2> ends{};
	std::array<char, 4096> buffer{};
	std::string output;
	pid_t child = 0;

	arguments.reserve(command.size() + 1);
	for (std::string &word : command)
		arguments.push_back(word.data());
	arguments.push_back(nullptr);
	if (pipe2(ends.data(), O_CLOEXEC))
		return output;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
	posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
	int error =
		posix_spawnp(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	for (ssize_t count = 0; (count = read(ends[0], buffer.data(), buffer.size())) != 0;) {
		if (count > 0)
			output.append(buffer.data(), count);
		else if (errno != EINTR)
			break;
	}
	close(ends[0]);
	while (!error && waitpid(child, nullptr, 0) < 0 && errno == EINTR)
		;
	return output;
}

/* An address on a line of its own, then pairs of lines: "function", "file:line (remark)". */
void parse(const std::string &output, std::map<uint32_t, std::vector<Site>> &lines)
{
	std::istringstream in(output);
	std::string function;
	std::string place;
	uint32_t address = 0;

	while (std::getline(in, function)) {
		if (function.rfind("0x", 0) == 0) {
			address =
				static_cast<uint32_t>(std::strtoul(function.c_str(), nullptr, 16));
			continue;
		}
		std::getline(in, place);

		size_t colon = place.rfind(':');
		if (colon == std::string::npos || place[0] == '?') {
			if (function != "??" && lines[address].empty())
				lines[address].push_back({hex(address), 0, function});
			continue;
		}
		auto line = static_cast<uint32_t>(std::strtoul(&place[colon + 1], nullptr, 10));
		lines[address].push_back({place.substr(0, colon), line, function});
	}
}

} // namespace

std::map<uint32_t, std::vector<Site>> addr2line(const std::string &path,
						const std::set<uint32_t> &addresses,
						const std::string &program,
						const std::string &section)
{
	std::map<uint32_t, std::vector<Site>> lines;

	for (auto next = addresses.begin(); next != addresses.end();) {
		std::vector<std::string> command = {program, "-a", "-C", "-f", "-i", "-e", path};

		if (!section.empty())
			command.insert(command.end(), {"-j", section});
		for (; next != addresses.end() && command.size() < batch_size; ++next)
			command.push_back(hex(*next));

		std::string output = output_of(command);
		if (output.empty() && std::exchange(command[0], "addr2line") != "addr2line")
			output = output_of(command);
		parse(output, lines);
	}
	for (uint32_t address : addresses)
		if (lines[address].empty())
			lines[address].push_back({hex(address), 0, "an unknown function"});
	return lines;
}

} // namespace crashgen
