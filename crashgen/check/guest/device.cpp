// SPDX-License-Identifier: MIT
#include "check/guest/device.h"

#include <algorithm>
#include <unordered_map>

#include "support/errors.h"

namespace crashgen::guest {

void Device::Pages::add(uint64_t offset, uint64_t length)
{
	for (uint64_t at = offset / page * page; at < offset + length; at += page) {
		if (!has_.at(at / page)) {
			has_[at / page] = true;
			offsets_.push_back(at);
		}
	}
}

void Device::Pages::clear()
{
	for (const uint64_t offset : offsets_)
		has_[offset / page] = false;
	offsets_.clear();
}

Device::Device(uint8_t *memory, uint64_t size)
	: memory_(memory), size_(size),
	  image_(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS), unlike_image_(size)
{
	invariant(size && size % page == 0);
}

void Device::note_change(uint64_t offset, uint64_t length)
{
	unlike_image_.add(offset, length);
	for (auto &[name, kept] : kept_)
		kept.changed.add(offset, length);
}

void Device::note_store(uint64_t offset)
{
	note_change(offset, 1);
}

void Device::put(const Image &image)
{
	const auto note = [this](uint64_t offset, uint64_t length) { note_change(offset, length); };

	invariant(image.data() == image_.data());
	image.each_written(note);
	for (const uint64_t offset : unlike_image_.offsets())
		std::memcpy(memory_ + offset, image.data() + offset, page);
	unlike_image_.clear();
	/* The search will undo its writes, and tell nobody. */
	image.each_written(note);
}

void Device::take()
{
	for (const uint64_t offset : unlike_image_.offsets())
		std::memcpy(image() + offset, memory_ + offset, page);
	unlike_image_.clear();
}

void Device::replace(const std::function<void(uint8_t *)> &fill)
{
	note_change(0, size_);
	fill(memory_);
	take();
}

std::optional<uint64_t> Device::first_unexplained(const Trace &trace, bool all) const
{
	std::unordered_map<uint64_t, std::vector<uint8_t>> stored;

	for (const Event &event : trace.events) {
		const uint64_t end = is_store(event.kind) ? event.offset + event.length : 0;

		for (uint64_t at = event.offset; at < end; at = at / page * page + page) {
			const uint8_t *before = image() + at / page * page;
			auto &bytes = stored.try_emplace(at / page * page, before, before + page)
					      .first->second;

			std::memcpy(&bytes[at % page], trace.data(event) + (at - event.offset),
				    std::min(end - at, page - at % page));
		}
	}
	for (uint64_t at = 0; at < size_; at += page) {
		if (!all && !unlike_image_.has(at))
			continue;

		const auto found = stored.find(at);
		const uint8_t *rebuilt =
			found == stored.end() ? image() + at : found->second.data();

		if (std::memcmp(rebuilt, memory_ + at, page) != 0)
			return std::mismatch(rebuilt, rebuilt + page, memory_ + at).second -
			       memory_;
	}
	return std::nullopt;
}

void Device::keep(const std::string &name)
{
	Kept kept{{}, {}, Pages(size_)};

	for (uint64_t at = 0; at < size_; at += page) {
		const uint8_t *bytes = memory_ + at;

		kept.fills.push_back(*bytes);
		if (std::memcmp(bytes, bytes + 1, page - 1) != 0)
			kept.mixed.try_emplace(at, bytes, bytes + page);
	}
	kept_.insert_or_assign(name, std::move(kept));
}

bool Device::restore(const std::string &name)
{
	const auto found = kept_.find(name);

	if (found == kept_.end())
		return false;

	Kept &kept = found->second;
	for (const uint64_t offset : kept.changed.offsets()) {
		if (const auto mixed = kept.mixed.find(offset); mixed != kept.mixed.end())
			std::memcpy(memory_ + offset, mixed->second.data(), page);
		else
			std::memset(memory_ + offset, kept.fills[offset / page], page);
		note_change(offset, page);
	}
	kept.changed.clear();
	return true;
}

} // namespace crashgen::guest
