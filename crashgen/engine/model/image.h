// SPDX-License-Identifier: MIT
/* One image that stands for every crash state in turn: apply a delta, check, undo. */
#pragma once

#include <cstring>
#include <optional>
#include <vector>

#include "engine/model/line.h"
#include "engine/trace/trace.h"

namespace crashgen {

/* 128 bits that depend on the bytes of an image, not on the writes that led to them. */
struct Digest {
	uint64_t low = 0;
	uint64_t high = 0;

	bool operator==(const Digest &other) const
	{
		return low == other.low && high == other.high;
	}
};

struct DigestHash {
	size_t operator()(const Digest &digest) const { return digest.low ^ digest.high; }
};

class Image {
public:
	/*
	 * @memory is the caller's, and reaches to the end of the last line. Images that share a
	 * cache must have the same @origin only if they start from the same bytes.
	 */
	Image(uint8_t *memory, uint64_t size, Digest origin = {})
		: memory_(memory), size_(size), digest_(origin)
	{
	}

	const uint8_t *data() const { return memory_; }
	uint64_t size() const { return size_; }
	Digest digest() const { return digest_; }

	/* Near where an undo found a byte changed since its write, if so: a checker did that. */
	std::optional<uint64_t> stray() const { return stray_; }

	Line read(uint64_t line) const
	{
		Line bytes;

		std::memcpy(bytes.data(), memory_ + line, line_size);
		return bytes;
	}

	void write(uint64_t line, const Line &bytes);
	/* Applies every store, as if all of them were durable. */
	void apply(const Trace &trace);

	/* Calls @visit with the offset and length of each range that may not be as it was at first.
	 */
	template <typename Visit>
	void each_written(Visit visit) const
	{
		for (const Saved &saved : journal_)
			visit(saved.first, saved.lines * uint64_t{line_size});
	}

	/* When it ends, it undoes the writes that were made while it lived. */
	class Scope {
	public:
		explicit Scope(Image &image)
			: image_(image), depth_(image.journal_.size()), digest_(image.digest_)
		{
			image.sealed_ = depth_;
		}
		Scope(const Scope &) = delete;
		Scope &operator=(const Scope &) = delete;
		~Scope();

	private:
		Image &image_;
		size_t depth_;
		Digest digest_;
	};

private:
	/*
	 * Writes to lines that follow each other. Large ones go over free space, where all bytes
	 * are alike, and such lines are not copied.
	 */
	struct Saved {
		uint64_t first;
		uint64_t after; /* the sum of the new lines' checksums */
		uint8_t lines;
		bool copied;  /* to @copies_ */
		uint8_t fill; /* if not, each of the old bytes */
	};

	void save(uint64_t line, const Line &old, const Line &bytes);
	void undo_last();

	uint8_t *memory_;
	uint64_t size_;
	Digest digest_;
	std::vector<Saved> journal_;
	std::vector<Line> copies_;
	size_t sealed_ = 0; /* entries of the journal that no later write may join */
	std::optional<uint64_t> stray_;
};

} // namespace crashgen
