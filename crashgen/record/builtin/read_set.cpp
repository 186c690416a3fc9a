// SPDX-License-Identifier: MIT
#include "record/builtin/read_set.h"

#include <utility>

namespace crashgen {

bool ReadSet::holds_in(const uint8_t *image) const
{
	const uint8_t *bytes = bytes_.data();

	for (const Part &part : parts_) {
		Line now;

		std::memcpy(now.data(), image + part.line, line_size);
		if (differing_bytes(now, part.bytes) & part.mask)
			return false;
	}
	for (const Stretch &stretch : stretches_) {
		if (std::memcmp(image + stretch.offset, bytes, stretch.length) != 0)
			return false;
		bytes += stretch.length;
	}
	return true;
}

size_t ReadSet::weight() const
{
	return accesses_.size() * sizeof(Access) + parts_.size() * sizeof(Part) +
	       stretches_.size() * sizeof(Stretch) + bytes_.size();
}

ReadSetMaker::ReadSetMaker(uint64_t max_image) : masks_(max_image / line_size * sizeof(Masks), 0) {}

ReadSetMaker::Masks &ReadSetMaker::masks_of(uint64_t line) const
{
	return reinterpret_cast<Masks *>(masks_.data())[line / line_size];
}

/* Returns whether any of the bytes had not been touched before. */
bool ReadSetMaker::touch(uint64_t begin, uint64_t end, bool is_store)
{
	uint64_t any = 0;

	for (uint64_t line = line_of(begin); line < end; line += line_size) {
		Masks &masks = masks_of(line);
		const uint64_t fresh = bytes_in(line, begin, end) & ~masks.touched;

		if (!masks.touched)
			lines_.push_back(line);
		masks.touched |= fresh;
		masks.read |= is_store ? 0 : fresh;
		any |= fresh;
	}
	return any;
}

ReadSet ReadSetMaker::make(const Access *log, size_t first, size_t end, const Omissions &omissions,
			   const uint8_t *image, uint64_t image_size)
{
	constexpr uint64_t step = 1 << 20;
	auto omission = omissions.begin();
	size_t whole_lines = 0;
	ReadSet set;

	masks_.resize(std::max(masks_.size(),
			       (image_size / line_size * sizeof(Masks) + step) / step * step));
	set.accesses_.reserve(end - first);
	for (size_t i = first; i < end; i++) {
		const Access access = log[i];
		const bool omits = omission != omissions.end() && omission->first == i;
		const uint64_t begin = access.offset() + (omits ? omission++->second : 0);
		const uint64_t stop = access.offset() + access.length();

		if ((begin < stop && touch(begin, stop, access.is_store())) || omits)
			set.accesses_.push_back(access);
	}

	for (const uint64_t line : lines_) {
		const uint64_t read = std::exchange(masks_of(line), {}).read;
		std::vector<ReadSet::Stretch> &stretches = set.stretches_;

		if (read == whole_line) {
			if (stretches.empty() ||
			    stretches.back().offset + stretches.back().length != line)
				stretches.push_back({line, 0});
			stretches.back().length += line_size;
			whole_lines++;
		} else if (read) {
			set.parts_.push_back({line, read, {}});
			std::memcpy(set.parts_.back().bytes.data(), image + line, line_size);
		}
	}
	lines_.clear();
	set.bytes_.reserve(whole_lines * line_size);
	for (const auto [offset, length] : set.stretches_)
		set.bytes_.insert(set.bytes_.end(), image + offset, image + offset + length);
	return set;
}

} // namespace crashgen
