// SPDX-License-Identifier: MIT
#include "targets/pswap/page_array.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

namespace crashgen::fs {
namespace {

TEST(PageArray, BehavesLikeAPlainArray)
{
	std::mt19937 random(1); /* NOLINT(bugprone-random-generator-seed): it must repeat */
	std::vector<uint64_t> plain(64);
	PageArray pages;

	for (size_t round = 0; round < 3000; round++) {
		const uint64_t count = random() % 9, a = random() % 24, b = 32 + random() % 24;
		PageArray expected;
		Writer out;

		if (round % 4 == 0) {
			for (uint64_t page = a; page < a + count; page++)
				pages.set(page, plain[page] = PageArray::stamp(round, page));
		} else if (round % 4 == 1) {
			pages.release(b, count);
			std::fill_n(&plain[b], count, 0);
		} else {
			round % 2 ? pages.swap(a, b, count) : pages.swap(b, a, count);
			std::swap_ranges(&plain[a], &plain[a + count], &plain[b]);
		}
		for (uint64_t page = 0; page < plain.size(); page++)
			if (plain[page])
				expected.set(page, plain[page]);
		pages.write(out);

		const std::string encoded = out.take();
		Reader in(encoded);

		ASSERT_EQ(PageArray::read(in).first_difference(expected), std::nullopt);
		expected.set(a, PageArray::damaged);
		ASSERT_EQ(pages.first_difference(expected), a);
	}
}

} // namespace
} // namespace crashgen::fs
