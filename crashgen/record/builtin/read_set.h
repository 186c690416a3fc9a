// SPDX-License-Identifier: MIT
/* The bytes of an image that some code loaded before it had stored to them, with their values. */
#pragma once

#include <map>

#include "engine/search/checker.h"
#include "record/builtin/region.h"

namespace crashgen {

class ReadSet {
public:
	/* Whether @image has the same values. */
	bool holds_in(const uint8_t *image) const;
	/* The accesses but for those that only repeat earlier ones, which tell a search nothing. */
	const std::vector<Access> &accesses() const { return accesses_; }
	size_t weight() const;

private:
	friend class ReadSetMaker;

	struct Part {
		uint64_t line;
		uint64_t mask;
		Line bytes;
	};

	struct Stretch {
		uint64_t offset;
		uint64_t length;
	};

	std::vector<Access> accesses_;
	std::vector<Part> parts_;
	std::vector<Stretch> stretches_; /* of whole lines */
	std::vector<uint8_t> bytes_;     /* theirs, one after the other */
};

class ReadSetMaker {
public:
	/* By the place of a load in the log, how many of its first bytes are to be left out. */
	using Omissions = std::map<size_t, uint64_t>;

	explicit ReadSetMaker(uint64_t max_image);

	/* Of entries @first to @end of @log. @image is as it was before those accesses. */
	ReadSet make(const Access *log, size_t first, size_t end, const Omissions &omissions,
		     const uint8_t *image, uint64_t image_size);

private:
	struct Masks {
		uint64_t touched;
		uint64_t read;
	};

	Masks &masks_of(uint64_t line) const;
	bool touch(uint64_t begin, uint64_t end, bool is_store);

	Region masks_;                /* for each line; all zeros between uses */
	std::vector<uint64_t> lines_; /* that have been touched, in that order */
};

} // namespace crashgen
