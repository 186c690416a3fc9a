// SPDX-License-Identifier: MIT
/* To start BusyBox costs a guest more than to mount, so a plain command becomes its system call. */
#pragma once

#include "support/json.h"

#include <optional>

namespace crashgen::guest {

struct PlainMount {
	std::string source, dir, type, options;

	/* Of `mount -t TYPE [-o OPTIONS] SOURCE DIR`, if all the options are the file system's own.
	 */
	static std::optional<PlainMount> of(const json::Strings &command);
};

inline bool is_plain_unmount(const json::Strings &command)
{
	return command.size() == 2 && command[0] == "umount" && command[1][0] == '/' &&
	       command[1].compare(0, 5, "/dev/") != 0;
}

} // namespace crashgen::guest
