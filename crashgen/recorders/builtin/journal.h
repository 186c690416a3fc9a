// SPDX-License-Identifier: MIT
/* What the hooked stores overwrote, so that they can be undone without a copy of the image. */
#ifndef CRASHGEN_RECORDERS_BUILTIN_JOURNAL_H
#define CRASHGEN_RECORDERS_BUILTIN_JOURNAL_H

#include <cstring>
#include <vector>

#include "recorders/builtin/region.h"

namespace crashgen {

class Journal {
public:
	static constexpr size_t capacity = 4ULL << 30;

	Journal() : memory_(capacity, 0) {}

	size_t bytes() const { return used_; }

	/* The caller keeps bytes() well below the capacity. */
	void save(uint8_t *at, size_t length)
	{
		size_t end = used_ + padded(length) + sizeof(Footer);
		Footer footer = {at, length};

		if (end > memory_.size())
			memory_.resize((end + step) / step * step);
		copy(memory_.data() + used_, at, length);
		std::memcpy(memory_.data() + end - sizeof(footer), &footer, sizeof(footer));
		used_ = end;
	}

	void undo_last()
	{
		Footer footer = footer_before(used_);

		used_ -= padded(footer.length) + sizeof(footer);
		copy(footer.at, memory_.data() + used_, footer.length);
	}

	/* Calls @visit(at, length) for each store, newest first. */
	template <typename Visit>
	void for_each(Visit visit) const
	{
		for (size_t end = used_; end;) {
			Footer footer = footer_before(end);

			visit(footer.at, footer.length);
			end -= padded(footer.length) + sizeof(footer);
		}
	}

	/* Back to when bytes() was @bytes. */
	void undo_to(size_t bytes)
	{
		while (used_ > bytes)
			undo_last();
	}

private:
	static constexpr size_t step = 1 << 20;

	struct Footer {
		uint8_t *at;
		size_t length;
	};

	Footer footer_before(size_t end) const
	{
		Footer footer{};

		std::memcpy(&footer, memory_.data() + end - sizeof(footer), sizeof(footer));
		return footer;
	}

	static size_t padded(size_t length) { return (length + 7) & ~size_t{7}; }

	/* Most stores are one word, for which a call costs more than the copy. */
	static void copy(uint8_t *to, const uint8_t *from, size_t length)
	{
		if (length == 8)
			std::memcpy(to, from, 8);
		else
			std::memcpy(to, from, length);
	}

	Region memory_;
	size_t used_ = 0;
};

} // namespace crashgen

#endif
