// SPDX-License-Identifier: MIT
#include "engine/search/recall.h"

#include <algorithm>
#include <cstring>

namespace crashgen {
namespace {

constexpr size_t most_bytes = 128 << 20;
constexpr size_t most_bytes_of_one = 8 << 20;
constexpr size_t any_markers = SIZE_MAX;

} // namespace

/* A byte that the check had stored to is compared too, which can only lose a match. */
std::optional<Recall::Difference> Recall::Node::compare(const Image &image, size_t &at) const
{
	for (size_t left = pieces.size(); left--; at++) {
		if (at >= pieces.size())
			at = 0;

		const auto [load, saw] = pieces[at];
		const uint8_t *holds = image.data() + load.offset();
		if (std::memcmp(holds, saw, load.length()) != 0) {
			holds = std::mismatch(holds, holds + load.length(), saw).first;
			return Difference(holds - image.data(), *holds);
		}
	}
	return std::nullopt;
}

Recall::Piece Recall::piece_of(const Image &image, uint64_t offset, uint64_t length)
{
	const uint64_t within = offset % sizeof(Block), start = offset - within;
	const Block *&copy = last_copies_[start];

	if (!copy || std::memcmp(copy->data() + within, image.data() + offset, length) != 0) {
		Block &block = blocks_.emplace_back();

		/* The image's memory reaches to the end of its last line. */
		std::memcpy(block.data(), image.data() + start,
			    std::min<uint64_t>(sizeof(Block),
					       line_of(image.size() + line_size - 1) - start));
		bytes_ += sizeof(Block);
		copy = &block;
	}
	return {Access::load(offset, length), copy->data() + within};
}

/* A child loaded what its parent did up to their difference, so its comparison begins there. */
std::pair<size_t, std::optional<Recall::Difference>> Recall::descend(size_t node,
								     const Image &image) const
{
	for (size_t at = 0;;) {
		const std::optional<Difference> difference = nodes_[node].compare(image, at);
		const std::map<Difference, size_t> &children = nodes_[node].children;
		const auto child = difference ? children.find(*difference) : children.end();

		if (child == children.end())
			return {node, difference};
		node = child->second;
	}
}

std::shared_ptr<const Outcome> Recall::find(const Image &image, size_t markers) const
{
	for (const size_t key : {any_markers, markers}) {
		const auto root = roots_.find(key);

		if (root == roots_.end())
			continue;
		if (const auto [node, difference] = descend(root->second, image); !difference)
			return nodes_[node].outcome;
	}
	return nullptr;
}

void Recall::add(const Image &image, size_t markers, std::shared_ptr<const Outcome> outcome)
{
	const size_t key = outcome->ignored_markers ? any_markers : markers;
	size_t loaded = 0;
	Node node;

	for (const Access access : outcome->accesses)
		loaded += access.is_store() ? 0 : access.length();
	if (!outcome->accesses_known || loaded > most_bytes_of_one)
		return;
	if (bytes_ > most_bytes)
		clear();
	node.pieces.reserve(outcome->accesses.size() + loaded / sizeof(Block));
	for (const Access access : outcome->accesses) {
		const uint64_t end = access.offset() + (access.is_store() ? 0 : access.length());

		for (uint64_t at = access.offset(); at < end;
		     at += node.pieces.back().load.length())
			node.pieces.push_back(piece_of(
				image, at, std::min(end - at, sizeof(Block) - at % sizeof(Block))));
		/* Its loads are too far apart to be held. */
		if (bytes_ > 2 * most_bytes)
			return clear();
	}
	bytes_ += node.pieces.size() * sizeof(Piece) + weight(*outcome);
	node.outcome = std::move(outcome);

	if (const auto [root, is_new] = roots_.try_emplace(key, nodes_.size()); !is_new) {
		const auto [parent, difference] = descend(root->second, image);

		if (!difference)
			return;
		nodes_[parent].children.emplace(*difference, nodes_.size());
	}
	nodes_.push_back(std::move(node));
}

void Recall::clear()
{
	*this = {};
}

} // namespace crashgen
