// SPDX-License-Identifier: MIT
/* A file system that is linked into the agent, so that a recovery costs a fork and no exec. */
#pragma once

#include "fs/file_system.h"

#include <memory>

namespace crashgen::guest {

class LinkedSystem {
public:
	virtual ~LinkedSystem() = default;

	/* Null if it cannot, with minus an errno in @error and maybe words in @why. */
	virtual std::unique_ptr<fs::FileSystem>
	mount(const std::string &device, const std::string &mode, int &error, std::string &why) = 0;
	/* The fsck of that mount. Gives the number of files with no name, or -1 and a @problem. */
	virtual int64_t check(std::string &problem) = 0;
};

/* Only the agent of targets/ctfs/ defines it. */
__attribute__((weak)) LinkedSystem &linked_system();

} // namespace crashgen::guest
