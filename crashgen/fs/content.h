// SPDX-License-Identifier: MIT
/*
 * The bytes that workloads write, and a file's contents as a few runs.
 *
 * Write number w puts 0x40 | (key(w) ^ noise(offset)) at each offset. Such a byte is never zero or
 * poison, changes if it moves, and differs from that of the writes just before. Taking the noise
 * out again leaves long runs of one value, so a Content is small, and yet it is no hash: it keeps
 * every byte, and says which write each came from.
 *
 * Collapsing or inserting a range moves data, whose noise is then that of another offset. Its first
 * few bytes decode to runs of a byte or two. They are enough to tell which noise it is, and from
 * there on it is one run again.
 */
#pragma once

#include "codec.h"
#include "record/subject.h"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

namespace crashgen::fs {

/* Writes are numbered modulo this. */
constexpr uint32_t pattern_count = 4096;

void fill_pattern(uint8_t *to, size_t len, uint64_t offset, uint32_t pattern);

struct ByteRun {
	uint64_t length;
	uint8_t value[2];   /* at even and at odd offsets, without the noise */
	uint16_t shift = 0; /* added to an offset to find its noise, if the data has moved */

	uint8_t byte_at(uint64_t offset) const;
	bool is_written() const { return (value[0] & 0xc0) == 0x40; }
	/* Which write a written run of two bytes or more belongs to. */
	uint32_t pattern() const;
	/* The same bytes, @by further on in the file. That is an even number. */
	ByteRun moved(int64_t by) const;

	/* Whether the two have the same bytes wherever they meet. */
	bool is_like(const ByteRun &other) const
	{
		return value[0] == other.value[0] && value[1] == other.value[1] &&
		       shift == other.shift;
	}
	bool operator==(const ByteRun &other) const
	{
		return length == other.length && is_like(other);
	}
};

struct Range {
	uint64_t begin, end;
};

/* Equal bytes give equal runs, in whatever pieces they were added. */
class Content {
public:
	/* @offset is where the first byte lies in its file. */
	explicit Content(uint64_t offset = 0) : begin_(offset), end_(offset) {}

	void add(const uint8_t *bytes, size_t len);
	void add_zeros(uint64_t len);

	uint64_t size() const { return end_; }
	/* The bytes from @offset on. */
	Content from(uint64_t offset) const;
	/* Those of the bytes in @range that it has. */
	std::vector<uint8_t> bytes(Range range) const;
	/* The run that holds the byte at @offset, cut to start there. */
	ByteRun run_at(uint64_t offset) const;
	void each_run(const std::function<void(Range, const ByteRun &)> &visit) const;

	/*
	 * The first stretch of bytes that are neither @one's nor @other's at the same offsets. A
	 * content has no byte past its end.
	 */
	std::optional<Range> first_foreign(const Content &one, const Content &other) const;

	bool operator==(const Content &other) const
	{
		return last_ == other.last_ && earlier_ == other.earlier_;
	}
	bool operator!=(const Content &other) const { return !(*this == other); }

	void write(Writer &out) const;
	static Content read(Reader &in);

private:
	class Cursor;

	void begin_run(ByteRun run);
	size_t continue_run(const uint8_t *bytes, size_t len);
	uint16_t next_shift() const;

	std::string earlier_; /* encoded, as a torn write can leave a run for every word */
	ByteRun last_{};      /* of no length if there is none */
	uint64_t recent_ = 0; /* the last 8 bytes added, the latest in the highest place */
	uint64_t begin_, end_;
};

} // namespace crashgen::fs
