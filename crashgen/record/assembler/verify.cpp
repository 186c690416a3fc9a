// SPDX-License-Identifier: MIT
#include "record/assembler/verify.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "record/assembler/file.h"

namespace crashgen {
namespace {

constexpr uint64_t chunk_size = 65536;

/* The chunks to compare, each with the stores that touch it, in order. */
using Chunks = std::map<uint64_t, std::vector<const Event *>>;

void add_data(Chunks &chunks, const InputFile &file)
{
	for (off_t end = 0;;) {
		off_t start = lseek(file.fd(), end, SEEK_DATA);

		if (start < 0 && errno == ENXIO)
			return;
		end = start < 0 ? start : lseek(file.fd(), start, SEEK_HOLE);
		if (end < 0)
			file.fail(errno);
		for (uint64_t at = start / chunk_size; at <= (end - 1) / chunk_size; at++)
			chunks.try_emplace(at);
	}
}

void add_stores(Chunks &chunks, const Trace &trace)
{
	for (const Event &event : trace.events) {
		if (!is_store(event.kind))
			continue;
		for (uint64_t at = event.offset / chunk_size;
		     at * chunk_size < event.offset + event.length; at++)
			chunks[at].push_back(&event);
	}
}

struct Differences {
	uint64_t count = 0;
	uint64_t first = 0;
	uint64_t last = 0;

	void add(uint64_t start, const std::vector<uint8_t> &one, const std::vector<uint8_t> &other)
	{
		if (one == other)
			return;
		for (size_t i = 0; i < one.size(); i++) {
			if (one[i] == other[i])
				continue;
			last = start + i;
			if (!count++)
				first = last;
		}
	}
};

} // namespace

void verify(const Recording &recording, const std::string &before, const std::string &after)
{
	InputFile first(before);
	InputFile last(after);
	std::vector<uint8_t> expected;
	std::vector<uint8_t> found;
	Differences differences;
	Chunks chunks;

	if (first.size() != recording.image_size || last.size() != recording.image_size)
		throw std::runtime_error("the pool or its copy changed its size during the run");
	add_data(chunks, first);
	add_data(chunks, last);
	add_stores(chunks, recording.trace);
	for (const auto &[index, stores] : chunks) {
		uint64_t start = index * chunk_size;
		uint64_t end = std::min(start + chunk_size, recording.image_size);

		expected.resize(end - start);
		found.resize(end - start);
		first.read(start, expected.data(), expected.size());
		last.read(start, found.data(), found.size());
		for (const Event *store : stores) {
			uint64_t from = std::max(start, store->offset);
			uint64_t to = std::min(end, store->offset + store->length);

			std::memcpy(&expected[from - start],
				    recording.trace.data(*store) + (from - store->offset),
				    to - from);
		}
		differences.add(start, expected, found);
	}
	if (differences.count)
		throw std::runtime_error("the trace does not rebuild the pool: it misses " +
					 std::to_string(differences.count) +
					 " of the bytes from offset " +
					 std::to_string(differences.first) + " to " +
					 std::to_string(differences.last) +
					 "; something that the recorder cannot see wrote them, "
					 "such as a process that "
					 "the program did not start, or asynchronous I/O");
}

} // namespace crashgen
