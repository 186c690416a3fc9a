// SPDX-License-Identifier: MIT
/*
 * The calls by which the probe extends a file. There are three ways to do so, and each must hide
 * what lay past the end. A byte that one way has zeroed tells nothing of the others, so they share
 * the stale bytes out.
 */
#ifndef CRASHGEN_SUBJECTS_EXTENSION_H
#define CRASHGEN_SUBJECTS_EXTENSION_H

#include "workload.h"

#include <set>

namespace crashgen::subjects {

/* A write has a gap before its one byte, so it comes last where stale bytes are few. */
enum class Way : uint8_t {
	truncate,
	allocate,
	write
};

struct Growth {
	Way way;
	uint64_t size;
};

/* Where a workload can leave stale bytes, in any of its files and under any schedule. */
class Extensions {
public:
	Extensions(const Workload &workload, const Script &script);

	/*
	 * For a file of @size bytes, in order. @turn chooses which way takes which part. @keeps is
	 * whether the file has pages past its end.
	 */
	std::vector<Growth> of(uint64_t size, uint64_t turn, bool keeps = false) const;

private:
	uint64_t longest_write_ = 0; /* of the calls that are crashed */
	uint64_t reach_ = 0;         /* of bytes behind a gap, or cut off */
	uint64_t kept_ = 0;          /* of the pages that fallocate can leave past an end */
	std::set<uint64_t> starts_;  /* of those, and of the crashed writes that name an offset */
};

} // namespace crashgen::subjects

#endif
