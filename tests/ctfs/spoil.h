// SPDX-License-Identifier: MIT
/*
 * An image in which a test can spoil pages. In a guest that is its PM block device, and the page
 * goes on the device's list of bad blocks. Anywhere else it is a file, and each mapping of the page
 * in this program raises SIGBUS, as on DAX.
 */
#pragma once

#include "child.h"

class SpoiltImage : public ImageFile {
public:
	static constexpr uint64_t size = 12 * MiB;

	explicit SpoiltImage(uint32_t log_slots = 0, const std::string &under = in_memory());
	~SpoiltImage();

	/* Unless it is @listed, only an access finds it. A device lists all. */
	void spoil(uint64_t offset, bool listed = true);
	/* As it lies, with no page spoilt. */
	std::string save();
	void restore(const std::string &bytes);

	/* What fsck says, a line a problem. */
	std::string problems();
};
