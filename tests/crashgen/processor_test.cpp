// SPDX-License-Identifier: MIT
/* The instructions that the built-in recorder sees, the real routines, and the window. */
#include <gtest/gtest.h>

#include "record/builtin/recorder.h"
#include "toy_paths.h"

extern "C" {
#include "toy.h"
}

namespace crashgen::test {
namespace {

constexpr uint64_t page = 4096;

using Seen = std::tuple<Kind, uint64_t, uint64_t>;
using Events = std::vector<Seen>;

struct OneCall final : Subject {
	std::function<void()> set_up, call;

	uint64_t image_size() const override { return 0; }

	std::optional<Violation> run(Machine &machine) override
	{
		set_up();
		machine.begin_call(0, "");
		call();
		return std::nullopt;
	}

	void recover(Machine &) override { call(); }
	std::string observe(Machine &) override { return ""; }
	std::optional<Violation> judge(const std::string &, const Moment &) override
	{
		return std::nullopt;
	}
};

class ProcessorTest : public testing::Test {
protected:
	ProcessorTest()
	{
		recorder.prepare(TOY_IMAGE_SIZE, 5);
		for (size_t i = 0; i < bytes.size(); i++)
			bytes[i] = static_cast<uint8_t>(i % 199 + 1);
	}

	static Events events_of(const Trace &trace)
	{
		Events events;

		for (const Event &event : trace.events)
			if (!is_marker(event.kind))
				events.emplace_back(event.kind, event.offset, event.length);
		return events;
	}

	/* The recorder throws unless the trace rebuilds the image. */
	Events record(std::function<void()> body, std::function<void()> set_up = [] {})
	{
		subject.set_up = std::move(set_up);
		subject.call = std::move(body);
		last = recorder.run(subject, 0);
		recorder.finish();
		return events_of(last.calls);
	}

	void call(toy_routine routine, uint8_t *to = nullptr, size_t length = 0)
	{
		library.function<decltype(toy_call)>("toy_call")(routine, to, bytes.data(), length);
	}

	std::string chosen(const char *what) { return library.function<const char *()>(what)(); }

	RecordedLibrary library{toy_library()};
	Recorder recorder{library};
	Processor &processor = recorder.processor();
	uint8_t *image = recorder.image();
	std::vector<uint8_t> bytes = std::vector<uint8_t>(4 * page);
	OneCall subject;
	crashgen::Run last;
};

TEST_F(ProcessorTest, EachWayToWriteAnInstructionIsSeenOnce)
{
	const Seen clwb{Kind::clwb, 192, 64}, clflushopt{Kind::clflushopt, 192, 64};
	const Seen clflush{Kind::clflush, 192, 64}, fence{Kind::fence, 0, 0};
	Events ways = {clwb, clflushopt, clflush, clwb, clflushopt, clwb, fence, fence, fence};

	for (uint64_t length : {4, 8, 4, 8, 16, 16})
		ways.emplace_back(Kind::stream, 192, length);
	if (__builtin_cpu_supports("avx2"))
		ways.emplace_back(Kind::stream, 192, 32);
	for (size_t way = 0; way < ways.size(); way++) {
		const auto run = [&] {
			EXPECT_TRUE(library.function<decltype(toy_instruction)>("toy_instruction")(
				image + 192, static_cast<int>(way)));
		};

		SCOPED_TRACE(way);
		ASSERT_EQ(record(run), Events{ways[way]});
		EXPECT_EQ(library.site(last.calls.events.back().site).file,
			  "tests/crashgen/toy_x86.c");
		EXPECT_EQ(events_of(recorder.check(subject, true).recovery), Events{ways[way]});
		EXPECT_EQ(record([] {}, run), Events{});
	}
}

TEST_F(ProcessorTest, EachRealRoutineIsOneEventOfItsKindAtItsCaller)
{
	const std::map<std::string, Kind> flushes = {
		{"clwb", Kind::clwb}, {"clflushopt", Kind::clflushopt}, {"clflush", Kind::clflush}};
	const std::map<std::string, bool> copies = {{"avx512", __builtin_cpu_supports("avx512f")},
						    {"avx2", __builtin_cpu_supports("avx2")},
						    {"sse2", true}};

	for (const auto &flush : flushes) {
		for (const auto &copy : copies) {
			const Events events = record([&] {
				processor.choose(flush.first, copy.first);
				call(TOY_COPY, image + 61, 3 + 2 * page + 5);
				EXPECT_EQ(std::memcmp(image + 61, bytes.data(), 2 * page + 8), 0);
				call(TOY_FLUSH, image + 127, 66);
				call(TOY_DRAIN);
			});

			EXPECT_EQ(events, (Events{{Kind::store, 61, 3},
						  {flush.second, 0, 64},
						  {Kind::stream, 64, 2 * page},
						  {Kind::store, 64 + 2 * page, 5},
						  {flush.second, 64 + 2 * page, 64},
						  {flush.second, 64, 192},
						  {Kind::fence, 0, 0}}));
			EXPECT_EQ(chosen("ctu_copy_name") == copy.first, copy.second);
			for (const Event &event : last.calls.events)
				EXPECT_TRUE(is_marker(event.kind) ||
					    library.site(event.site).function == "toy_call");
		}
	}
	EXPECT_EQ(record([&] { call(TOY_FLUSH, image, 1); }), (Events{{Kind::clwb, 0, 64}}));
}

TEST_F(ProcessorTest, OnADiskOnlyMsyncMakesAStoreDurable)
{
	const Events events = record([&] {
		processor.choose("disk", "");
		call(TOY_COPY, image + page - 1, 65);
		call(TOY_ZERO, image + 5 * page, 64);
		call(TOY_DRAIN);
	});

	EXPECT_EQ(events, (Events{{Kind::store, page - 1, 1},
				  {Kind::store, page, 64},
				  {Kind::store, 5 * page, 64},
				  {Kind::fence, 0, 0},
				  {Kind::msync, 0, 2 * page},
				  {Kind::msync, 5 * page, page}}));
}

TEST_F(ProcessorTest, AFaultInsideARealRoutineLeavesNoStoreBehind)
{
	Region source(page, page);

	source.resize(page);
	record([&] {
		library.function<decltype(toy_call)>("toy_call")(TOY_COPY, image, source.data(),
								 2 * page);
	});
	EXPECT_EQ(last.violation.value_or(Violation{}).rule, "fault");
	record([&] { call(TOY_ZERO, image + TOY_IMAGE_SIZE - 64, 128); });
	EXPECT_EQ(last.violation.value_or(Violation{}).rule, "outside-image");
}

TEST_F(ProcessorTest, AStoreThroughTheWindowIsCutWhereItsPagesPart)
{
	uint8_t *window = nullptr;
	const auto set_up = [&] {
		window = processor.open_window(1ULL << 40, [](uint8_t *) {}) + (1ULL << 39);
		processor.map(window, image + 6 * page, 3 * page);
		processor.map(window + page, image + 2 * page, page);
	};
	const auto through = [&](toy_routine routine, uint64_t at, size_t length) {
		return record([&] { call(routine, window + at, length); }, set_up);
	};

	EXPECT_EQ(through(TOY_WORD, page - 3, 8),
		  (Events{{Kind::store, 7 * page - 3, 3}, {Kind::store, 2 * page, 5}}));
	EXPECT_EQ(through(TOY_COPY, page - 64, page + 128),
		  (Events{{Kind::stream, 7 * page - 64, 64},
			  {Kind::stream, 2 * page, page},
			  {Kind::stream, 8 * page, 64}}));
	EXPECT_EQ(through(TOY_FLUSH, 3 * page - 1, 2), (Events{{Kind::clwb, 9 * page - 64, 64}}));
	EXPECT_FALSE(last.violation);
	EXPECT_EQ(through(TOY_WORD, 3 * page, 8), Events{});
	EXPECT_EQ(last.violation.value_or(Violation{}).rule, "fault");
}

/* The model is a plain table of pages. The image is large enough to have both kinds of memory. */
TEST_F(ProcessorTest, TheWindowActsAsAPageTable)
{
	constexpr uint64_t pages = 12, size = PoisonedRegion::plain_size + (3 << 20);
	Random random(1);

	recorder.prepare(size, 5);
	for (int round = 0; round < 20; round++) {
		std::vector<const uint8_t *> table(pages);
		uint8_t *window = nullptr;
		uint64_t used = 0;
		const auto map = [&](uint64_t first, uint64_t count, bool hole) {
			used += count + random.below(2) * 40;

			const uint8_t *memory = hole ? nullptr : image + size - used * page;

			processor.map(window + first * page, memory, count * page);
			for (uint64_t i = 0; i < count; i++)
				table[first + i] = hole ? nullptr : memory + i * page;
		};
		const auto step = [&] {
			const uint64_t at = random.below(8 * page), length = random.below(3 * page);

			map(random.below(pages - 3), 1 + random.below(4), !random.below(3));
			call(random.below(2) ? TOY_COPY : TOY_MEMCPY, window + at, length);
			ASSERT_EQ(std::memcmp(window + at, bytes.data(), length), 0);
			for (uint64_t i = 0; i < pages; i++)
				ASSERT_EQ(std::memcmp(window + i * page,
						      table[i] ?: std::vector<uint8_t>(page).data(),
						      page),
					  0);
		};

		record(
			[&] {
				for (int i = 0; i < 10; i++)
					step();
			},
			[&] {
				window = processor.open_window(pages * page, [&](uint8_t *hole) {
					map((hole - window) / page, 1, false);
				});
				for (int i = 0; i < 10; i++)
					step();
			});
		ASSERT_FALSE(last.violation) << "round " << round;
	}
}

TEST_F(ProcessorTest, AStoreWithNoHookShowsThroughTheWindowToo)
{
	const auto hidden_store = [&] {
		uint8_t *window = processor.open_window(page, [](uint8_t *) {});

		processor.map(window, image, page);
		*window = 1;
	};

	EXPECT_THROW(record(hidden_store), std::runtime_error);
}

} // namespace
} // namespace crashgen::test
