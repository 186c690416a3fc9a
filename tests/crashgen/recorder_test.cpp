// SPDX-License-Identifier: MIT
/* What the hooks of the built-in recorder see. */
#include <gtest/gtest.h>

#include "record/builtin/recorder.h"
#include "toy_paths.h"

extern "C" {
#include "toy.h"
}

namespace crashgen::test {
namespace {

struct Toucher final : Subject {
	std::function<void(Machine &)> touch;

	uint64_t image_size() const override { return TOY_IMAGE_SIZE; }
	std::optional<Violation> run(Machine &) override { return std::nullopt; }
	void recover(Machine &machine) override { touch(machine); }
	std::string observe(Machine &) override { return ""; }
	std::optional<Violation> judge(const std::string &, const Moment &) override
	{
		return std::nullopt;
	}
};

class RecorderTest : public testing::Test {
protected:
	RecorderTest()
	{
		recorder.prepare(TOY_IMAGE_SIZE, 5);
		recorder.run(subject, 0);
	}

	size_t access(uint64_t offset, int way)
	{
		return library.function<decltype(toy_access)>("toy_access")(
			recorder.image() + offset, way);
	}

	RecordedLibrary library{toy_library()};
	Recorder recorder{library};
	Toucher subject;
};

/* Enough rounds for the marks of the log to wrap around. */
TEST_F(RecorderTest, EachKindOfLoadIsLoggedFirstAndExactly)
{
	for (int round = 0; round < 600; round++) {
		int way = round % 10;
		size_t length = 0;

		subject.touch = [&](Machine &) { length = access(128, way); };
		Outcome outcome = recorder.check(subject, true);
		ASSERT_FALSE(outcome.accesses.empty()) << "way " << way;
		EXPECT_FALSE(outcome.accesses[0].is_store()) << "way " << way;
		EXPECT_EQ(outcome.accesses[0].offset(), 128U) << "way " << way;
		EXPECT_EQ(outcome.accesses[0].length(), length) << "way " << way;
	}
	recorder.finish();
}

TEST_F(RecorderTest, ALoadIsLeftOutOnlyIfAllOfItWasAccessedBefore)
{
	Random random(1);

	for (int round = 0; round < 300; round++) {
		std::vector<bool> touched(256);
		std::vector<bool> logged(256);

		subject.touch = [&](Machine &machine) {
			for (int step = 0; step < 12; step++) {
				std::array<uint8_t, 16> buffer{};
				int way = static_cast<int>(random.below(8));
				uint64_t offset = way < 2 ? 8 * random.below(12) : random.below(96);
				size_t length = 1 + random.below(buffer.size());

				if (way == 7)
					machine.read(buffer.data(), machine.image() + offset,
						     length);
				else if (way != 0 && way != 4)
					length = access(offset, way);
				else
					continue;
				std::fill_n(touched.begin() + offset, length, true);
			}
		};
		for (Access seen : recorder.check(subject, false).accesses)
			std::fill_n(logged.begin() + seen.offset(), seen.length(), true);
		ASSERT_EQ(logged, touched) << "round " << round;
	}
}

TEST_F(RecorderTest, AStoreIsRecordedWithItsValueAndUndone)
{
	subject.touch = [&](Machine &) {
		access(8, 0);
		access(8, 0);
	};

	const Trace trace = recorder.check(subject, true).recovery;
	ASSERT_EQ(trace.events.size(), 2U);
	EXPECT_EQ(*trace.data(trace.events[0]), poison + 1);
	EXPECT_EQ(*trace.data(trace.events[1]), poison + 2);
	EXPECT_EQ(library.phase(trace.events[0].phase), "recovery");
	EXPECT_EQ(library.site(trace.events[0].site).function, "toy_access");
	EXPECT_EQ(recorder.image()[8], poison);
}

} // namespace
} // namespace crashgen::test
