// SPDX-License-Identifier: MIT
#include "model/image.h"

#include "trace/digest.h"

namespace crashgen {

/*
 * The digest is the sum of each word times a key for its offset, so a write costs only the words
 * that it changes. For keys that behave as random, two given images collide once in 2^64.
 */
void Image::write(uint64_t line, const Line &bytes)
{
	__extension__ using Wide = unsigned __int128;

	const Line old = read(line);
	Wide sum = static_cast<Wide>(digest_.high) << 64 | digest_.low;
	uint64_t changed = word_bits(differing_bytes(old, bytes));

	if (!changed)
		return;
	for (; changed; changed &= changed - 1) {
		unsigned int at = first_byte(changed);
		Wide key = mix(line + at + golden);
		uint64_t before = 0;
		uint64_t after = 0;

		std::memcpy(&before, &old[at], 8);
		std::memcpy(&after, &bytes[at], 8);
		sum += key * after - key * before;
	}
	digest_ = {static_cast<uint64_t>(sum), static_cast<uint64_t>(sum >> 64)};
	journal_.push_back({line, old, bytes});
	std::memcpy(memory_ + line, bytes.data(), line_size);
}

void Image::apply(const Trace &trace)
{
	for (const Event &event : trace.events) {
		if (!is_store(event.kind))
			continue;

		uint64_t end = event.offset + event.length;
		for (uint64_t at = event.offset; at < end; at = line_of(at) + line_size) {
			Line bytes = read(line_of(at));

			std::memcpy(&bytes[at % line_size], trace.data(event) + (at - event.offset),
				    std::min(end, line_of(at) + line_size) - at);
			write(line_of(at), bytes);
		}
	}
}

Image::Scope::~Scope()
{
	for (; image_.journal_.size() > depth_; image_.journal_.pop_back()) {
		const Saved &saved = image_.journal_.back();

		if (uint64_t changed = differing_bytes(image_.read(saved.line), saved.after))
			image_.stray_ = saved.line + first_byte(changed);
		std::memcpy(image_.memory_ + saved.line, saved.before.data(), line_size);
	}
	image_.digest_ = digest_;
}

} // namespace crashgen
