// SPDX-License-Identifier: MIT
#include "canonical.h"
#include "fs/extension.h"

#include <gtest/gtest.h>
#include <random>

namespace crashgen::fs {
namespace {

constexpr uint64_t mib = 1 << 20;

Extensions extensions_for(const std::vector<std::string> &calls)
{
	return Extensions(Workload::parse(canonical(calls)));
}

/* How many of the ways must show a byte of @stale as zero. */
size_t ways_over(const Extensions &extensions, uint64_t size, uint64_t turn, Range stale,
		 bool keeps = false)
{
	std::set<Way> ways;

	for (const Growth &growth : extensions.of(size, turn, keeps)) {
		const uint64_t zeros_end = growth.size - (growth.way == Way::write);

		EXPECT_GT(zeros_end, size);
		if (size < stale.end && zeros_end > stale.begin)
			ways.insert(growth.way);
		size = growth.size;
	}
	return ways.size();
}

TEST(Extensions, EveryWayMeetsAShortTail)
{
	const Extensions extensions = extensions_for({"append :/f 5000", "---", "truncate :/f 50"});

	for (uint64_t size = 1; size < 2 * page_size; size++) {
		const uint64_t left = page_size - size % page_size;

		for (uint64_t turn = 0; turn < 3 && left < page_size; turn++)
			ASSERT_EQ(ways_over(extensions, size, turn,
					    {size, size + std::min<uint64_t>(left, 4)}),
				  std::min<uint64_t>(left, 3))
				<< size;
	}
}

TEST(Extensions, EveryWayMeetsAWriteBehindAGap)
{
	std::mt19937_64 random(1); /* NOLINT(bugprone-random-generator-seed): it must repeat */

	for (uint64_t turn = 0; turn < 300; turn++) {
		const uint64_t size = 2 * mib + 1 + random() % mib;
		const uint64_t offset = size + 8 + random() % (mib - 100);
		const Extensions extensions =
			extensions_for({"---", "write :/f " + std::to_string(offset) + " 4"});

		ASSERT_EQ(ways_over(extensions, size, turn, {offset, offset + 4}), 3U)
			<< size << " " << offset;
	}
}

TEST(Extensions, EveryWayMeetsThePagesThatFallocateKept)
{
	const Extensions extensions =
		extensions_for({"fallocate :/f 5242880 8192 1", "---", "chmod :/f 0"});

	for (const uint64_t size : {uint64_t{0}, uint64_t{100}, page_size, 3 * mib})
		for (uint64_t turn = 0; turn < 3; turn++)
			EXPECT_EQ(
				ways_over(extensions, size, turn, {5 * mib, 5 * mib + 8192}, true),
				3U)
				<< size;
}

TEST(Extensions, TheyEndAtTheFurthestByteOrTheNextHugePage)
{
	const auto end = [](const std::vector<std::string> &calls) {
		return extensions_for(calls).of(2 * mib + 5, 0).back().size;
	};

	EXPECT_EQ(end({"append :/f 3145728", "---", "chmod :/f 0"}), 2 * mib + page_size);
	EXPECT_EQ(end({"---", "append :/f 1048570"}), 3 * mib);
	EXPECT_EQ(end({"---", "write :/f 3145700 10"}), 3 * mib);
	EXPECT_EQ(end({"append :/f 3145728", "---", "truncate :/f 0"}), 3 * mib);
	EXPECT_EQ(end({"---", "write :/f 9000000 10"}), 4 * mib);
}

} // namespace
} // namespace crashgen::fs
