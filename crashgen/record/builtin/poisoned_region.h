// SPDX-License-Identifier: MIT
/*
 * The memory of an image, which starts as poison and costs only as much as has been written.
 *
 * Its first few megabytes, which are all that most images have, are plain memory. The rest maps one
 * small file of poison over and over, privately. A store copies the page, and dropping the copy
 * brings the poison back.
 *
 * Private memory cannot be mapped at a second address. So a stretch that must be is moved into a
 * shared file for that while.
 */
#pragma once

#include <optional>
#include <set>

#include "record/builtin/region.h"
#include "support/posix.h"

namespace crashgen {

class PoisonedRegion : public Region {
public:
	static constexpr size_t plain_size = 8 << 20;

	using Region::Region;

	/* As resize(), but that new bytes are poison. */
	void fit(size_t size);

	/* Frees the stretches that hold only poison. Returns the first byte that is not poison. */
	std::optional<size_t> shed();

	/* Gives a file that is the range's memory, at the same offsets, until unshare() or fit().
	 */
	int share(size_t offset, size_t length);
	void unshare();

private:
	void map_private(size_t at);

	Descriptor poison_;
	Descriptor shared_;
	std::set<size_t> shared_stretches_;
	size_t poisoned_end_ = plain_size; /* of the file's mappings */
};

} // namespace crashgen
