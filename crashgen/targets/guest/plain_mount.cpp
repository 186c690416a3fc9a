// SPDX-License-Identifier: MIT
#include "plain_mount.h"

#include <set>
#include <sstream>

namespace crashgen::guest {
namespace {

/* Whether mount(8) makes a flag of it, or acts on it itself. */
bool is_general(std::string option)
{
	static const std::set<std::string> general = {
		"_netdev",  "async",       "atime",       "auto",    "bind",   "comment",
		"defaults", "dev",         "diratime",    "dirsync", "exec",   "fail",
		"lazytime", "loop",        "loud",        "mand",    "move",   "offset",
		"private",  "rbind",       "relatime",    "remount", "ro",     "rprivate",
		"rshared",  "rslave",      "runbindable", "rw",      "shared", "silent",
		"slave",    "strictatime", "suid",        "sw",      "swap",   "symfollow",
		"sync",     "unbindable",  "union",       "user",    "users"};

	option = option.substr(0, option.find('='));
	return general.count(option) || !option.compare(0, 5, "make-") ||
	       (!option.compare(0, 2, "no") && general.count(option.substr(2)));
}

} // namespace

std::optional<PlainMount> PlainMount::of(const json::Strings &command)
{
	PlainMount mount;
	json::Strings operands;

	if (command.empty() || command[0] != "mount")
		return std::nullopt;
	for (size_t i = 1; i < command.size(); i++) {
		const bool has_value = i + 1 < command.size();

		if (command[i] == "-t" && has_value)
			mount.type = command[++i];
		else if (command[i] == "-o" && has_value)
			mount.options += (mount.options.empty() ? "" : ",") + command[++i];
		else if (command[i][0] == '/')
			operands.push_back(command[i]);
		else
			return std::nullopt;
	}
	/* A source that is a file needs a loop device. */
	if (operands.size() != 2 || operands[0].compare(0, 5, "/dev/") || mount.type.empty() ||
	    mount.type == "auto" || mount.type.find_first_of(",.") != std::string::npos)
		return std::nullopt;

	std::istringstream options(mount.options);

	for (std::string option; std::getline(options, option, ',');)
		if (is_general(option))
			return std::nullopt;
	mount.source = operands[0];
	mount.dir = operands[1];
	return mount;
}

} // namespace crashgen::guest
