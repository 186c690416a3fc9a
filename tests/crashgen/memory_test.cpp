// SPDX-License-Identifier: MIT
/* The compact forms in which large workloads are held must lose nothing. */
#include "engine/model/image.h"
#include "engine/trace/digest.h"
#include "record/builtin/journal.h"
#include "record/builtin/poisoned_region.h"
#include "record/subject.h"

#include <gtest/gtest.h>

namespace crashgen {
namespace {

constexpr size_t mib = 1 << 20;

void scribble_and_undo(Image &image, Random &random, unsigned int depth)
{
	const std::vector<uint8_t> before(image.data(), image.data() + image.size());
	{
		const Image::Scope scope(image);
		uint64_t line = 0;

		for (int i = 0; i < 200; i++) {
			Line bytes;

			bytes.fill(random.below(2));
			bytes[random.below(line_size)] += !random.below(8);
			image.write(line, bytes);
			line = (line + (random.below(50) ? 1 : random.next()) * line_size) %
			       image.size();
			if (depth && !random.below(40))
				scribble_and_undo(image, random, depth - 1);
		}
	}
	ASSERT_TRUE(std::equal(before.begin(), before.end(), image.data()));
}

TEST(Memory, ScopesUndoAnyWritesAndSeeAStrayByte)
{
	std::vector<uint8_t> memory(128 * line_size, poison);
	Image image(memory.data(), memory.size());
	Random random(1);

	scribble_and_undo(image, random, 2);
	EXPECT_FALSE(image.stray());
	{
		const Image::Scope scope(image);

		for (uint64_t line = 0; line < memory.size(); line += line_size)
			image.write(line, Line{});
		memory[5000] = 0x80;
	}
	EXPECT_EQ(image.stray(), 4096);
}

TEST(Memory, TheJournalCopiesOnlyBytesThatDiffer)
{
	std::vector<uint8_t> memory(mib, poison);
	Journal journal;

	memory.back() = 1;

	const std::vector<uint8_t> before = memory;

	journal.save(memory.data(), mib - 1);
	std::fill_n(memory.begin(), mib - 1, 0);
	EXPECT_LT(journal.bytes(), 100);
	journal.save(memory.data(), mib);
	std::fill_n(memory.begin(), mib, 7);
	journal.undo_to(0);
	EXPECT_TRUE(memory == before);
}

TEST(Memory, ALargeImageIsPoisonButForWhatWasStored)
{
	PoisonedRegion image(64 * mib, 0);

	image.fit(21 * mib);
	EXPECT_FALSE(image.shed());
	image.data()[21 * mib - 1] = image.data()[13 * mib + 5] = image.data()[3 * mib] = 0;
	image.fit(mib);
	image.fit(41 * mib);
	EXPECT_FALSE(image.shed());
	for (const size_t at : {41 * mib - 1, 13 * mib + 5, size_t{9}}) {
		image.data()[at] = 0;
		EXPECT_EQ(image.shed(), at);
	}
	EXPECT_EQ(image.data()[41 * mib - 1], 0);
}

} // namespace
} // namespace crashgen
