// SPDX-License-Identifier: MIT
/*
 * What a run says beyond its trace: which of its markers are syncs, and what the directory held at
 * each, as the program saw it. The device cannot tell that, since a file system keeps much in DRAM.
 */
#pragma once

#include <optional>

#include "check/dump/boundaries.h"
#include "copies.h"

namespace crashgen::program {

/* One for each marker of the trace. */
struct Halt {
	bool is_sync = false;
	std::vector<uint32_t> threads; /* its own, and then the others that were alive */
	std::optional<size_t> copy{};
};

struct Diary {
	Copies copies; /* the first is of the start of the run */
	std::vector<Halt> halts;
	size_t last_copy = 0;        /* of its end */
	bool spares_command = false; /* only the mount counts as recovery */

	/* Whether the program has markers of its own, which then overrule its syncs. */
	bool has_markers() const;
	/* A line for each of those among @texts, which are the first markers of the trace. */
	std::string marker_lines(const std::vector<std::string> &texts) const;

	/* A failure keeps its trace, so the diary rides at the end of that. */
	void attach_to(Trace &trace) const;
	/* It must be empty. Throws BadInput. */
	void detach_from(Trace &trace);
};

} // namespace crashgen::program
