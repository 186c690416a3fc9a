// SPDX-License-Identifier: MIT
/*
 * Where in the image the bytes of each file came from, so that one run of the checks can serve
 * images that differ only in those bytes (see record/sharing.h).
 *
 * The checks do two things with a file's bytes. They put them in the tree, and the probe reads them
 * again and requires the same. Say that both readings were copies of the same bytes of the image,
 * and that nothing was stored to those. Then the probe would be content whatever they held, and the
 * tree of another image is this one with that image's bytes in it. Of any other file nothing is
 * promised, and its bytes must be equal like all else that the checks load.
 */
#pragma once

#include "record/sharing.h"
#include "tree.h"

#include <map>

namespace crashgen::fs {

class Origins {
public:
	explicit Origins(Sharing &sharing) : sharing_(sharing) {}

	/* A reading goes from @offset to the file's end. A path's first one is the tree's. */
	void begin_reading(const std::string &path, uint64_t offset);
	/* As pread() in that reading, but that @bytes is pointed at what was read. */
	int64_t read(FileSystem &fs, int fd, size_t len, uint64_t offset, const uint8_t *&bytes);

	/* For checks that have read @tree, and have ended with no promise broken. */
	Sharing::Recipe recipe(Tree tree);

private:
	/* A file is zeros between its extents. */
	struct Extent {
		uint64_t offset; /* in the file */
		uint64_t from;   /* in the image */
		uint64_t length;

		bool operator==(const Extent &other) const
		{
			return offset == other.offset && from == other.from &&
			       length == other.length;
		}
	};

	struct Reading {
		uint64_t offset = 0;
		bool known = true;
		std::vector<Sharing::Copy> copies; /* @to is in the file */

		std::vector<Extent> extents(Range range) const;
	};

	bool is_only_copied(const std::vector<Reading> &readings, uint64_t size) const;
	static Content content_of(const std::vector<Extent> &extents, uint64_t size,
				  const uint8_t *image);

	Sharing &sharing_;
	std::map<std::string, std::vector<Reading>> readings_;
	Reading *reading_ = nullptr;
};

} // namespace crashgen::fs
