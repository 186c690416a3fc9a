// SPDX-License-Identifier: MIT
/*
 * A target's fsck, run on this machine, where it is a hundred times faster than in the guest.
 *
 * What it reads counts as loaded by the check. And a program that would read the same bytes as in
 * an earlier run would do the same, so the reads of a few clean runs are kept, and a device that
 * agrees with one of them needs no run at all.
 */
#pragma once

#include "agent.h"

#include <list>

namespace crashgen::guest {

class HostFsck {
public:
	static constexpr std::string_view placeholder = "{image}";

	/* A word of @command holds the placeholder. */
	explicit HostFsck(Strings command) : command_(std::move(command)) {}

	/* The device's first problem. With @tells, all that fsck printed then goes to the finding.
	 */
	std::optional<std::string> check(Link &link, bool tells);

private:
	struct Read {
		uint64_t offset;
		std::string bytes;
	};
	using Reads = std::vector<Read>;

	bool is_known_clean(Link &link);

	Strings command_;
	std::list<Reads> clean_; /* the one that was last of use comes first */
};

/* What a fsck that has @finished holds against the image, on one line. */
std::optional<std::string> fsck_problem(const Finished &finished);

} // namespace crashgen::guest
