// SPDX-License-Identifier: MIT
/* What any recorder gives the search. */
#pragma once

#include "engine/search/judge.h"
#include "engine/trace/trace.h"

namespace crashgen {

struct Run {
	Trace calls;
	bool has_threads = false;
	bool has_later_cut = false; /* the next schedule cuts a call short at another place */
	bool setup_varies = false;  /* if not, every schedule gives the same first image */
	std::optional<Violation> violation; /* of a run that went wrong with no crash */
	std::optional<uint32_t> fault_site;
};

/* What a recorder of binaries leaves. */
struct RecordedFiles {
	std::string trace;
	std::string image;      /* before the run */
	std::string last_image; /* after it, if that is known */
};

} // namespace crashgen
