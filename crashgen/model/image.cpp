// SPDX-License-Identifier: MIT
#include "model/image.h"

#include "trace/digest.h"

namespace crashgen {
namespace {

/* The digest of an image is a sum over its words, so a write costs only the words it changes. */
Digest digest_word(uint64_t offset, uint64_t word)
{
	uint64_t place = mix(offset + golden);

	return {mix(word ^ place), mix(word * golden + (place >> 32 | place << 32))};
}

} // namespace

void Image::write(uint64_t line, const Line &bytes)
{
	Line old = read(line);

	if (!differing_bytes(old, bytes))
		return;
	for (unsigned int at = 0; at < line_size; at += 8) {
		uint64_t before = 0;
		uint64_t after = 0;

		std::memcpy(&before, &old[at], 8);
		std::memcpy(&after, &bytes[at], 8);
		if (before == after)
			continue;

		Digest gone = digest_word(line + at, before);
		Digest come = digest_word(line + at, after);
		digest_.low += come.low - gone.low;
		digest_.high += come.high - gone.high;
	}
	journal_.push_back({line, old});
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

		std::memcpy(image_.memory_ + saved.line, saved.bytes.data(), line_size);
	}
	image_.digest_ = digest_;
}

} // namespace crashgen
