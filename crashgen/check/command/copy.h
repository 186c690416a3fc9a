// SPDX-License-Identifier: MIT
/*
 * The file that a checker is given. One file serves state after state: the pages that the last
 * checker changed are found by comparison and written again, with those in which the states differ.
 * If the checker did more than change its bytes or its size, it is made anew.
 */
#pragma once

#include <sys/stat.h>

#include <memory>
#include <optional>

#include "check/command/pool.h"

namespace crashgen::command {

class PrivateCopy {
public:
	/* It lies alone in a new folder under @scratch. It changes @pool to the state in hand. */
	PrivateCopy(Pool &pool, std::string scratch, std::string name);
	PrivateCopy(const PrivateCopy &) = delete;
	PrivateCopy &operator=(const PrivateCopy &) = delete;
	~PrivateCopy() { discard(); }

	/*
	 * Makes it the image whose stored lines are @lines, one after another. The last checker and
	 * all its children must have ended.
	 */
	void become(const uint8_t *lines);

	const std::string &path() const { return path_; }

private:
	/* What must be as it was of a file or a folder. */
	struct Identity {
		struct stat status{};
		ssize_t attributes = 0;

		static std::optional<Identity> of(const std::string &path);
		bool holds(const std::string &path) const;
	};

	void create();
	void discard();
	bool sweep_folder() const;
	bool undo();
	bool saw_writer() const;

	Pool &pool_;
	std::string scratch_;
	std::string name_;
	std::string folder_;
	std::string path_;
	Identity folder_identity_;
	Identity identity_;
	Descriptor file_; /* read-only; it also keeps the inode's number from being used again */
	std::unique_ptr<Mapping> bytes_;
	Descriptor events_; /* of inotify, if it can be had */
};

} // namespace crashgen::command
