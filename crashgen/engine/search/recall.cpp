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
std::optional<Recall::Difference> Recall::Node::compare(const Image &image) const
{
	const uint8_t *saw = loaded.data();

	for (const Access access : outcome->accesses) {
		if (access.is_store())
			continue;

		const uint8_t *holds = image.data() + access.offset();
		if (std::memcmp(holds, saw, access.length()) != 0) {
			holds = std::mismatch(holds, holds + access.length(), saw).first;
			return Difference(holds - image.data(), *holds);
		}
		saw += access.length();
	}
	return std::nullopt;
}

std::pair<size_t, std::optional<Recall::Difference>> Recall::descend(size_t node,
								     const Image &image) const
{
	for (;;) {
		const std::optional<Difference> difference = nodes_[node].compare(image);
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
	bytes_ += loaded + weight(*outcome);
	node.loaded.reserve(loaded);
	for (const Access access : outcome->accesses)
		if (!access.is_store())
			node.loaded.insert(node.loaded.end(), image.data() + access.offset(),
					   image.data() + access.offset() + access.length());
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
