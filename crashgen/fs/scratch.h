// SPDX-License-Identifier: MIT
/* A temporary directory that does not outlive its process, however that ends. */
#pragma once

#include "support/posix.h"

namespace crashgen::fs {

/*
 * No handler runs after SIGKILL, so a janitor process, in a session of its own, waits for the owner
 * to go and then removes the directory. It lies under TMPDIR, or else /dev/shm or /tmp, and only
 * its owner can enter it. The process has no umask while it exists.
 */
class Scratch {
public:
	Scratch();
	Scratch(const Scratch &) = delete;
	Scratch &operator=(const Scratch &) = delete;
	~Scratch();

	const std::string &path() const { return path_; }

private:
	std::string path_;
	mode_t umask_ = 0;
};

/* Removes a tree of any depth and any modes. It follows no symbolic link. */
void remove_tree(const std::string &path);

/* A failure of the oracle's directory is the host's trouble, and must not pass for a result. */
constexpr const char *scratch_failed =
	"the oracle's temporary directory failed (TMPDIR chooses another)";

/* Linux writes short only when it runs out of room. */
int64_t whole(int64_t written, size_t len);

} // namespace crashgen::fs
