// SPDX-License-Identifier: MIT
#include "origins.h"

#include "broken.h"

#include <algorithm>

namespace crashgen::fs {

void Origins::begin_reading(const std::string &path, uint64_t offset)
{
	reading_ = &readings_[path].emplace_back();
	reading_->offset = offset;
}

int64_t Origins::read(FileSystem &fs, int fd, size_t len, uint64_t offset, const uint8_t *&bytes)
{
	int64_t result = 0;

	invariant(len <= Sharing::buffer_size);

	const Sharing::Delivery &delivery =
		sharing_.receive([&](void *buffer) { result = fs.pread(fd, buffer, len, offset); });

	bytes = delivery.bytes;
	reading_->known &= delivery.known == len;
	for (Sharing::Copy copy : delivery.copies) {
		copy.to += offset;
		reading_->copies.push_back(copy);
	}
	return result;
}

/* They are as long as can be, however the copies were cut. */
std::vector<Origins::Extent> Origins::Reading::extents(Range range) const
{
	std::vector<Extent> found;

	for (const Sharing::Copy &copy : copies) {
		const uint64_t begin = std::max(copy.to, range.begin);
		const uint64_t end = std::min(copy.to + copy.length, range.end);
		const uint64_t from = copy.from + (begin - copy.to);

		if (begin >= end)
			continue;
		if (found.empty() || found.back().offset + found.back().length != begin ||
		    found.back().from + found.back().length != from)
			found.push_back({begin, from, 0});
		found.back().length += end - begin;
	}
	return found;
}

bool Origins::is_only_copied(const std::vector<Reading> &readings, uint64_t size) const
{
	const Reading &first = readings.front();
	const std::vector<Extent> extents = first.extents({0, size});
	const auto agrees = [&](const Reading &other) {
		const Range both = {other.offset, size};

		return other.known && other.extents(both) == first.extents(both);
	};
	const auto is_stored_to = [&](const Extent &extent) {
		return sharing_.has_stored_to(extent.from, extent.length);
	};

	return std::all_of(readings.begin(), readings.end(), agrees) &&
	       std::none_of(extents.begin(), extents.end(), is_stored_to);
}

Content Origins::content_of(const std::vector<Extent> &extents, uint64_t size, const uint8_t *image)
{
	Content content;

	for (const Extent &extent : extents) {
		content.add_zeros(extent.offset - content.size());
		content.add(image + extent.from, extent.length);
	}
	content.add_zeros(size - content.size());
	return content;
}

Sharing::Recipe Origins::recipe(Tree tree)
{
	std::vector<std::pair<size_t, std::vector<Extent>>> files; /* by their place in the tree */

	for (size_t i = 0; i < tree.entries.size(); i++) {
		Entry &entry = tree.entries[i];
		const auto readings = readings_.find(entry.path);
		const uint64_t size = entry.content.size();

		if (!size || readings == readings_.end() || !is_only_copied(readings->second, size))
			continue;
		/* What the probe reads past the old end, it compares with what it wrote. */
		for (const Reading &reading : readings->second)
			for (const Sharing::Copy &copy : reading.copies)
				if (copy.to < size)
					sharing_.pass_over(copy,
							   std::min(copy.length, size - copy.to));
		files.emplace_back(i, readings->second.front().extents({0, size}));
	}
	return [tree = std::move(tree), files = std::move(files)](const uint8_t *image) mutable {
		for (const auto &[index, extents] : files) {
			Content &content = tree.entries[index].content;

			content = content_of(extents, content.size(), image);
		}
		return observation_of([&](std::string &found) { found = tree.encode(); });
	};
}

} // namespace crashgen::fs
