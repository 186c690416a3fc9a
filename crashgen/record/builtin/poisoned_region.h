// SPDX-License-Identifier: MIT
/*
 * The memory of an image, which starts as poison and costs only as much as has been written.
 *
 * Its first few megabytes, which are all that most images have, are plain memory. The rest maps one
 * small file of poison over and over, privately. A store copies the page, and dropping the copy
 * brings the poison back.
 */
#pragma once

#include <optional>

#include "record/builtin/region.h"

namespace crashgen {

class PoisonedRegion : public Region {
public:
	static constexpr size_t plain_size = 8 << 20;

	using Region::Region;

	/* As resize(), but that new bytes are poison. */
	void fit(size_t size);

	/* Frees the stretches that hold only poison. Returns the first byte that is not poison. */
	std::optional<size_t> shed();

private:
	void map_poison(size_t end);

	size_t poisoned_end_ = plain_size; /* of the file's mappings */
};

} // namespace crashgen
