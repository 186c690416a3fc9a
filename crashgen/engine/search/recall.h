// SPDX-License-Identifier: MIT
/*
 * Answers for images that a checker has never been given.
 *
 * A checker is a function of what it loads. So if an image agrees with an earlier one on every byte
 * that the earlier check loaded before it stored there, its own check would go the same way.
 *
 * The earlier checks form a tree. An image is compared with the root, load by load. The first byte
 * that differs, and its value, lead to a child whose check also saw that, and so on. The tree only
 * finds a candidate quickly: an answer is given for no less than a whole comparison.
 *
 * A kernel's check loads megabytes, nearly all as the last one did. So what was loaded is held in
 * copies of the image's blocks, which the checks share for as long as they agree.
 */
#pragma once

#include <deque>
#include <map>
#include <unordered_map>

#include "engine/search/checker.h"

namespace crashgen {

class Recall {
public:
	/* Null if no earlier check will do. */
	std::shared_ptr<const Outcome> find(const Image &image, size_t markers) const;
	/* @outcome is that of @image, which find() had no answer for. */
	void add(const Image &image, size_t markers, std::shared_ptr<const Outcome> outcome);
	void clear();

private:
	using Difference = std::pair<uint64_t, uint8_t>; /* an offset, and the byte there */

	using Block = std::array<uint8_t, 1024>;

	/* A load, or its part in one block. */
	struct Piece {
		Access load;
		const uint8_t *saw;
	};

	struct Node {
		std::shared_ptr<const Outcome> outcome;
		std::vector<Piece> pieces; /* in order */
		std::map<Difference, size_t> children;

		/* Goes once round, from piece @at, and leaves that where they differ. */
		std::optional<Difference> compare(const Image &image, size_t &at) const;
	};

	Piece piece_of(const Image &image, uint64_t offset, uint64_t length);

	/* The last node on the way of @image, and how they differ if they do. */
	std::pair<size_t, std::optional<Difference>> descend(size_t node, const Image &image) const;

	std::vector<Node> nodes_;
	std::map<size_t, size_t> roots_; /* by the number of markers */
	std::deque<Block> blocks_;
	std::unordered_map<uint64_t, const Block *> last_copies_; /* by offset */
	size_t bytes_ = 0;
};

} // namespace crashgen
