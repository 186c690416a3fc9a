// SPDX-License-Identifier: MIT
/* A folder of the file system under test, which is to get the workload's calls and no others. */
#pragma once

#include "fs/directory.h"

namespace crashgen::guest {

class MountedFiles : public fs::Directory {
public:
	using Directory::Directory;

protected:
	int64_t copy_to_mapping(int fd, uint8_t *to, const void *buf, off_t offset, off_t len,
				mode_t mode) override;
};

} // namespace crashgen::guest
