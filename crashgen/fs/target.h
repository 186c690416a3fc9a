// SPDX-License-Identifier: MIT
/*
 * A target is a file system under test. It says how it is formatted, recovered and checked, and
 * offers its calls as a FileSystem. All the rest of a crash test is the same for every target:
 * make_file_subject() adds it.
 */
#pragma once

#include "file_system.h"
#include "record/subject.h"

namespace crashgen::fs {

/* From statfs. */
struct Space {
	uint64_t available_blocks = 0, free_blocks = 0, free_inodes = 0;
	uint64_t slack = 0;  /* the blocks that any call may need for the target's own records */
	bool shared = false; /* others take space too, so a fall in it proves no leak */

	/* Whether a call that touches this many blocks may give ENOSPC. */
	bool is_short_of(uint64_t blocks) const
	{
		return !free_inodes || available_blocks < blocks + blocks / 64 + slack;
	}
};

struct FsckReport {
	std::optional<std::string> problem; /* the first */
	uint64_t orphans = 0; /* files with no name, which is right while they are open */
};

class Target {
public:
	/* Why it could not be mounted, or nothing. */
	using Refusal = std::optional<std::string>;

	virtual ~Target() = default;

	/* Makes and mounts an empty file system. Its root is @owner's and has mode 0755. */
	virtual Refusal format(Machine &machine, const Identity &owner) = 0;
	/* Forgets all that was open, and mounts what a crash has left. */
	virtual Refusal recover(Machine &machine) = 0;

	/* These are for a target that is mounted. They may throw Broken. */
	virtual FileSystem &files() = 0;
	virtual Space space() = 0;
	virtual FsckReport fsck() { return {}; }
	/* Makes later calls as another user. If a target cannot, its files() say heeds_modes(). */
	virtual void act_for(const Identity &) {}
	/* Moves the target's clock, if the test controls it. */
	virtual void tick() {}
};

} // namespace crashgen::fs
