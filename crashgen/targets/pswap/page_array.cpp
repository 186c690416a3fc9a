// SPDX-License-Identifier: MIT
#include "page_array.h"

#include <algorithm>

namespace crashgen::fs {

void PageArray::release(uint64_t page, uint64_t count)
{
	stamps_.erase(stamps_.lower_bound(page), stamps_.lower_bound(page + count));
}

void PageArray::swap(uint64_t a, uint64_t b, uint64_t count)
{
	std::map<uint64_t, uint64_t> moved;

	for (const auto &[from, to] : {std::pair{a, b}, std::pair{b, a}}) {
		for (auto it = stamps_.lower_bound(from);
		     it != stamps_.end() && it->first < from + count; it = stamps_.erase(it))
			moved.emplace(it->first - from + to, it->second);
	}
	stamps_.merge(moved);
}

void PageArray::write(Writer &out) const
{
	for (auto it = stamps_.begin(); it != stamps_.end();) {
		const auto [page, first] = *it;
		uint64_t count = 0;

		for (; it != stamps_.end() && it->first == page + count &&
		       it->second == first + count;
		     ++it)
			count++;
		out.number(count);
		out.number(page);
		out.number(first);
	}
	out.number(0);
}

PageArray PageArray::read(Reader &in)
{
	PageArray array;

	while (const uint64_t count = in.number()) {
		const uint64_t page = in.number(), first = in.number();

		for (uint64_t i = 0; i < count; i++)
			array.set(page + i, first + i);
	}
	return array;
}

std::optional<uint64_t> PageArray::first_difference(const PageArray &other) const
{
	const auto [mine, theirs] = std::mismatch(stamps_.begin(), stamps_.end(),
						  other.stamps_.begin(), other.stamps_.end());

	if (mine == stamps_.end())
		return theirs == other.stamps_.end() ? std::nullopt : std::optional(theirs->first);
	return theirs == other.stamps_.end() ? mine->first : std::min(mine->first, theirs->first);
}

std::string PageArray::describe(uint64_t page) const
{
	const std::string name = "page " + std::to_string(page);
	const auto found = stamps_.find(page);

	if (found == stamps_.end())
		return name + " is a hole";
	if (found->second == poison * 0x0101010101010101ULL)
		return name + " holds free-space poison";
	if (found->second == damaged || !(found->second >> 32))
		return name + " holds bytes that were never written to it";
	return name + " has the data backed at page " + std::to_string(found->second & UINT32_MAX);
}

} // namespace crashgen::fs
