// SPDX-License-Identifier: MIT
/* What the hooked stores overwrote, so that they can be undone without a copy of the image. */
#pragma once

#include <cstring>
#include <vector>

#include "record/builtin/region.h"

namespace crashgen {

/* Whether the bytes are all alike, as free space is, and are too many to be worth a copy. */
inline bool is_uniform(const uint8_t *bytes, size_t length)
{
	return length >= 4096 && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

class Journal {
public:
	static constexpr size_t capacity = 4ULL << 30;

	Journal() : memory_(capacity, 0) {}

	size_t bytes() const { return used_; }

	/* The caller keeps bytes() well below the capacity. */
	void save(uint8_t *at, size_t length)
	{
		const bool alike = is_uniform(at, length);
		const Footer footer = {at, static_cast<uint32_t>(length), alike ? *at : -1};
		const size_t end = used_ + footer.entry_size();

		if (end > memory_.size())
			memory_.resize((end + step) / step * step);
		if (!alike)
			copy(memory_.data() + used_, at, length);
		std::memcpy(memory_.data() + end - sizeof(footer), &footer, sizeof(footer));
		used_ = end;
	}

	void undo_last()
	{
		Footer footer = footer_before(used_);

		used_ -= footer.entry_size();
		if (footer.fill < 0)
			copy(footer.at, memory_.data() + used_, footer.length);
		else
			std::memset(footer.at, footer.fill, footer.length);
	}

	/* Calls @visit(at, length) for each store since bytes() was @since, newest first. */
	template <typename Visit>
	void for_each(Visit visit, size_t since = 0) const
	{
		for (size_t end = used_; end > since;) {
			Footer footer = footer_before(end);

			visit(footer.at, footer.length);
			end -= footer.entry_size();
		}
	}

	/* Back to when bytes() was @bytes. */
	void undo_to(size_t bytes)
	{
		while (used_ > bytes)
			undo_last();
	}

	/* Gives back the memory that a large run has left unused. */
	void shrink()
	{
		if (const size_t enough = (used_ / step + 8) * step; memory_.size() > enough)
			memory_.resize(enough);
	}

private:
	static constexpr size_t step = 1 << 20;

	struct Footer {
		uint8_t *at;
		uint32_t length;
		int32_t fill; /* each of the old bytes; -1 if they lie before the footer */

		size_t entry_size() const
		{
			return (fill < 0 ? (length + size_t{7}) / 8 * 8 : 0) + sizeof(Footer);
		}
	};

	Footer footer_before(size_t end) const
	{
		Footer footer{};

		std::memcpy(&footer, memory_.data() + end - sizeof(footer), sizeof(footer));
		return footer;
	}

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
