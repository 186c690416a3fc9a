// SPDX-License-Identifier: MIT
#include "engine/model/image.h"

#include "engine/trace/digest.h"

namespace crashgen {
namespace {

constexpr uint8_t most_lines = 64;

Line filled_with(uint8_t byte)
{
	Line bytes;

	bytes.fill(byte);
	return bytes;
}

/* The factors are odd, so a change to any one word shows. */
uint64_t checksum(const Line &bytes)
{
	uint64_t sum = 0;

#pragma GCC unroll 8
	for (unsigned int at = 0; at < line_size; at += 8) {
		uint64_t word = 0;

		std::memcpy(&word, &bytes[at], 8);
		sum += word * (mix(at + golden) | 1);
	}
	return sum;
}

} // namespace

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
	save(line, old, bytes);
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

void Image::save(uint64_t line, const Line &old, const Line &bytes)
{
	const bool mixed = differing_bytes(old, filled_with(old[0]));
	const uint8_t fill = mixed ? 0 : old[0];
	const auto leads_here = [&](const Saved &last) {
		return last.first + last.lines * line_size == line && last.lines < most_lines &&
		       last.copied == mixed && last.fill == fill;
	};

	if (mixed)
		copies_.push_back(old);
	if (journal_.size() <= sealed_ || !leads_here(journal_.back()))
		journal_.push_back({line, 0, 0, mixed, fill});
	journal_.back().lines++;
	journal_.back().after += checksum(bytes);
}

void Image::undo_last()
{
	Saved saved = journal_.back();

	journal_.pop_back();
	while (saved.lines--) {
		const uint64_t line = saved.first + saved.lines * line_size;

		saved.after -= checksum(read(line));
		if (saved.copied) {
			std::memcpy(memory_ + line, copies_.back().data(), line_size);
			copies_.pop_back();
		} else {
			std::memset(memory_ + line, saved.fill, line_size);
		}
	}
	if (saved.after)
		stray_ = saved.first;
}

Image::Scope::~Scope()
{
	while (image_.journal_.size() > depth_)
		image_.undo_last();
	image_.sealed_ = depth_;
	image_.digest_ = digest_;
}

} // namespace crashgen
