// SPDX-License-Identifier: MIT
#include "fs/content.h"
#include "fs/difference.h"

#include <algorithm>
#include <gtest/gtest.h>
#include <random>

namespace crashgen::fs {
namespace {

using Bytes = std::vector<uint8_t>;

Content content_of(const Bytes &bytes)
{
	Content content;

	content.add(bytes.data(), bytes.size());
	return content;
}

/* Stretches of written data, zeros, poison and junk. */
Bytes random_bytes(std::mt19937 &random, size_t size)
{
	Bytes bytes(size);

	for (int i = 0; i < 6; i++) {
		const size_t at = random() % size,
			     len = std::min<size_t>(size - at, 1 << random() % 15);

		if (random() % 3)
			fill_pattern(&bytes[at], len, at, random() % pattern_count);
		else
			std::fill_n(&bytes[at], len, random() % 2 ? poison : random());
	}
	return bytes;
}

TEST(Content, AWriteIsOneRunThatNamesIt)
{
	Bytes bytes(20000);

	for (uint32_t pattern = 0; pattern < pattern_count; pattern += 37) {
		Content content(pattern);

		fill_pattern(bytes.data(), bytes.size(), pattern, pattern);
		content.add(bytes.data(), bytes.size());
		EXPECT_EQ(content.run_at(pattern).length, bytes.size());
		EXPECT_EQ(content.run_at(pattern).pattern(), pattern);
	}
}

TEST(Content, EveryByteDiffersFromZeroPoisonAndRecentWrites)
{
	for (uint32_t pattern = 0; pattern + 62 < pattern_count; pattern++) {
		uint8_t old[2], later[2];

		fill_pattern(old, 2, pattern, pattern);
		for (uint32_t gap = 1; gap <= 62; gap++) {
			fill_pattern(later, 2, pattern, pattern + gap);
			for (int i = 0; i < 2; i++)
				ASSERT_TRUE(later[i] && later[i] != poison && later[i] != old[i]);
		}
	}
}

TEST(Content, DataThatMovedByPagesLooksDifferent)
{
	Bytes here(64), there(64);

	fill_pattern(here.data(), 64, 0, 5);
	for (uint64_t pages = 1; pages < 8191; pages++) {
		fill_pattern(there.data(), 64, pages * 4096, 5);
		ASSERT_NE(here, there);
	}
}

TEST(Content, RunsDependOnTheBytesAloneAndOnEachOfThem)
{
	std::mt19937 random(1); /* NOLINT(bugprone-random-generator-seed): it must repeat */

	for (int round = 0; round < 500; round++) {
		Bytes bytes = random_bytes(random, 1 + random() % 20000);
		const Content whole = content_of(bytes);
		Content pieces;
		Writer out;

		for (size_t at = 0, len = 0; at < bytes.size(); at += len) {
			len = std::min<size_t>(bytes.size() - at, 1 << random() % 12);
			if (std::all_of(&bytes[at], &bytes[at] + len,
					[](uint8_t byte) { return !byte; }))
				pieces.add_zeros(len);
			else
				pieces.add(&bytes[at], len);
		}
		ASSERT_EQ(pieces, whole);

		whole.write(out);

		const std::string encoded = out.take();
		Reader in(encoded);

		ASSERT_EQ(Content::read(in), whole);
		bytes[random() % bytes.size()] ^= 1 << random() % 8;
		ASSERT_NE(content_of(bytes), whole);
	}
}

TEST(Content, MovedDataIsShortAndStillExact)
{
	std::mt19937_64 random(1); /* NOLINT(bugprone-random-generator-seed): it must repeat */
	const auto content_of = [&](const std::vector<uint8_t> &bytes, uint64_t from) {
		Content content(from);

		for (size_t at = from, n = 0; at < bytes.size(); at += n)
			content.add(&bytes[at],
				    n = std::min<size_t>(1 + random() % 900, bytes.size() - at));
		return content;
	};

	for (uint32_t round = 0; round < 100; round++) {
		std::vector<uint8_t> bytes(20000);
		const size_t cut = random() % 9000, flipped = 9000 + random() % 11000;
		Writer out;

		fill_pattern(bytes.data(), cut, random() % 3 * 4096, round);
		fill_pattern(&bytes[cut], bytes.size() - cut, cut + (1 + random() % 5000) * 4096,
			     round + 1);

		const Content moved = content_of(bytes, 0);

		moved.write(out);

		const std::string encoded = out.take();
		Reader in(encoded);

		ASSERT_LT(encoded.size(), 100U);
		ASSERT_EQ(Content::read(in), moved);
		ASSERT_EQ(content_of(bytes, 0), moved);
		for (size_t at = cut; at < cut + 20; at++)
			ASSERT_EQ(moved.run_at(at).byte_at(at), bytes[at]);
		ASSERT_FALSE(content_of(bytes, 8999).first_foreign(moved, moved));
		bytes[flipped] ^= 1 + random() % 63;
		ASSERT_NE(content_of(bytes, 0), moved);
		ASSERT_EQ(
			content_of(bytes, 8999).first_foreign(moved, moved).value_or(Range{}).begin,
			flipped);
	}
}

TEST(Content, ItsTailIsTheContentOfTheLastBytes)
{
	std::vector<uint8_t> bytes(400, poison);
	Content whole;

	fill_pattern(bytes.data(), 100, 0, 7);
	fill_pattern(&bytes[300], 100, 300, 70);
	whole.add(bytes.data(), bytes.size());
	for (const size_t from : {0, 51, 100, 200, 333, 400}) {
		Content tail(from);

		tail.add(bytes.data() + from, bytes.size() - from);
		EXPECT_EQ(whole.from(from), tail) << from;
		EXPECT_EQ(whole.from(from).size(), bytes.size());
	}
}

TEST(Content, FindsTheFirstByteThatIsNeitherOldNorNew)
{
	std::mt19937 random(2); /* NOLINT(bugprone-random-generator-seed): it must repeat */
	int clean = 0;

	for (int round = 0; round < 2000; round++) {
		const Bytes next = random_bytes(random, 300),
			    old = random_bytes(random, 1 + random() % 300);
		Bytes found = next;
		size_t first = 0;

		for (size_t i = 0; i < old.size(); i++)
			found[i] = random() % 4 ? found[i] : old[i];
		if (round % 2)
			found[random() % found.size()] = random();
		while (first < found.size() && (found[first] == next[first] ||
						(first < old.size() && found[first] == old[first])))
			first++;

		const auto range =
			content_of(found).first_foreign(content_of(next), content_of(old));

		ASSERT_EQ(range ? range->begin : found.size(), first);
		clean += !range;
	}
	EXPECT_LT(clean, 1100);
}

TEST(Content, TwoReadsThatDifferInOneByteAreNeverDescribedAlike)
{
	for (unsigned int byte = 2; byte < 256; byte++) {
		const StepResult expected{1, content_of({1}), {}, ""};
		const StepResult found{1, content_of({static_cast<uint8_t>(byte)}), {}, ""};
		const Violation said = result_difference("read", expected, found, {});

		EXPECT_EQ(said.expected.find(said.found.substr(said.found.find("data"))),
			  std::string::npos)
			<< said.found;
	}
}

} // namespace
} // namespace crashgen::fs
