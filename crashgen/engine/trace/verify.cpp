// SPDX-License-Identifier: MIT
#include "engine/trace/verify.h"

#include <cstring>
#include <map>

#include "support/files.h"

namespace crashgen {
namespace {

constexpr uint64_t chunk_size = 65536;
constexpr size_t max_ranges = 64;

void add_byte(Missed &missed, uint64_t at)
{
	std::vector<ByteRange> &ranges = missed.ranges;

	if (missed.bytes++ && at <= ranges.back().offset + ranges.back().length + 7)
		ranges.back().length = at + 1 - ranges.back().offset;
	else if (ranges.size() < max_ranges)
		ranges.push_back({at, 1});
	missed.last = at;
}

} // namespace

Missed missed_by(const Trace &trace, uint64_t image_size, const std::string &first,
		 const std::string &last)
{
	const InputFile before(first);
	const InputFile after(last);
	/* The chunks to compare, each with the stores that touch it, in order. */
	std::map<uint64_t, std::vector<const Event *>> chunks;
	std::vector<uint8_t> expected;
	std::vector<uint8_t> found;
	Missed missed;

	for (const InputFile *file : {&before, &after}) {
		if (file->size() != image_size)
			throw std::runtime_error(
				"the pool or its copy changed its size during the run");
		for_each_data_block(file->fd(), image_size, chunk_size,
				    [&](uint64_t at) { chunks.try_emplace(at); });
	}
	for (const Event &event : trace.events)
		for (uint64_t at = event.offset / chunk_size * chunk_size;
		     is_store(event.kind) && at < event.offset + event.length; at += chunk_size)
			chunks[at].push_back(&event);

	for (const auto &[start, stores] : chunks) {
		const uint64_t end = std::min(start + chunk_size, image_size);

		expected.resize(end - start);
		found.resize(end - start);
		before.read(start, expected.data(), expected.size());
		after.read(start, found.data(), found.size());
		for (const Event *store : stores) {
			const uint64_t from = std::max(start, store->offset);
			const uint64_t to = std::min(end, store->offset + store->length);

			std::memcpy(&expected[from - start],
				    trace.data(*store) + (from - store->offset), to - from);
		}
		if (expected == found)
			continue;
		for (size_t i = 0; i < found.size(); i++)
			if (expected[i] != found[i])
				add_byte(missed, start + i);
	}
	return missed;
}

void verify(const Trace &trace, uint64_t image_size, const std::string &first,
	    const std::string &last, const std::string &suspect)
{
	const Missed missed = missed_by(trace, image_size, first, last);

	if (missed.bytes)
		throw std::runtime_error("the trace does not rebuild the pool: it misses " +
					 std::to_string(missed.bytes) +
					 " of the bytes from offset " +
					 std::to_string(missed.ranges[0].offset) + " to " +
					 std::to_string(missed.last) + "; " + suspect);
}

} // namespace crashgen
