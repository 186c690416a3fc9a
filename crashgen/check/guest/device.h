// SPDX-License-Identifier: MIT
/*
 * The guest's device, and the search's image of it. They are two pieces of memory, since the guest
 * stores to one and the search must be able to undo its own writes to the other.
 *
 * A device has thousands of pages and a crash state changes a few. So this keeps the set of pages
 * in which the two may differ, and only those are copied before a check.
 */
#pragma once

#include <functional>
#include <map>
#include <string>

#include "engine/model/image.h"
#include "support/posix.h"

namespace crashgen::guest {

class Device {
public:
	static constexpr uint64_t page = 4096;

	/* @memory is the device, and holds zeros. @size is a multiple of a page. */
	Device(uint8_t *memory, uint64_t size);

	uint64_t size() const { return size_; }
	/* For an Image. */
	uint8_t *image() const { return image_.data(); }

	/* The guest has stored to the page at @offset. */
	void note_store(uint64_t offset);

	/* Makes the device equal to @image, which is of image(). */
	void put(const Image &image);
	/* Makes image() equal to the device. No Image of it may be alive. */
	void take();
	/* The same, with both set by @fill(memory). */
	void replace(const std::function<void(uint8_t *)> &fill);

	/*
	 * The first byte at which the device is not image() with the stores of @trace. It looks at
	 * the pages that were stored to, or at @all.
	 */
	std::optional<uint64_t> first_unexplained(const Trace &trace, bool all) const;

	/* Keeps what the device holds, to be put back by restore(), which says whether it could. */
	void keep(const std::string &name);
	bool restore(const std::string &name);

private:
	class Pages {
	public:
		explicit Pages(uint64_t size) : has_(size / page) {}
		void add(uint64_t offset, uint64_t length = 1);
		bool has(uint64_t offset) const { return has_[offset / page]; }
		const std::vector<uint64_t> &offsets() const { return offsets_; }
		void clear();

	private:
		std::vector<bool> has_;
		std::vector<uint64_t> offsets_;
	};

	struct Kept {
		std::vector<uint8_t> fills;                     /* by page, its first byte */
		std::map<uint64_t, std::vector<uint8_t>> mixed; /* the pages that have others too */
		Pages changed;                                  /* on the device since */
	};

	void note_change(uint64_t offset, uint64_t length);

	uint8_t *memory_;
	uint64_t size_;
	Mapping image_;
	Pages unlike_image_;
	std::map<std::string, Kept> kept_;
};

} // namespace crashgen::guest
