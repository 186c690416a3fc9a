// SPDX-License-Identifier: MIT
/*
 * The calls by which the probe extends a file.
 *
 * A file can grow in three ways, and each must hide the stale bytes past its old end. Once one of
 * them has zeroed a byte, the others cannot be tested on it, so each gets its own part of the tail.
 * Where stale bytes can begin (at the end of the file, and at the offset of each crashed write or
 * keep-size behind it), each way takes a byte. Where the workload's own data may lie, each takes a
 * third. What lies further is taken by one way, which differs from tree to tree.
 *
 * The file grows by the longest crashed write, or to the furthest byte that the workload can have
 * left past an end, and on to the end of that page. It stops at the next 2 MiB boundary, unless a
 * write could cross that or the file has kept pages further on.
 */
#pragma once

#include "workload.h"

#include <set>

namespace crashgen::fs {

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
	explicit Extensions(const Workload &workload);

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

} // namespace crashgen::fs
