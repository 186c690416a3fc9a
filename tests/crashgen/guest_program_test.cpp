// SPDX-License-Identifier: MIT
/* A program on a file system, with no guest: copies, the diary, damage and the judge of a dump. */
#include <gtest/gtest.h>

#include <set>

#include "engine/trace/digest.h"
#include "support/errors.h"
#include "targets/guest/program/copy_judge.h"
#include "targets/guest/program/damage.h"
#include "targets/guest/program/holds.h"

namespace crashgen::program {
namespace {

std::vector<Record> file_with(const std::string &name, const std::string &bytes)
{
	return {{COPY_FILE, 0644, name}, {COPY_BLOCK, 0, bytes}, {COPY_END, bytes.size(), ""}};
}

std::string random_copy(Random &random)
{
	std::string copy;

	for (uint64_t left = random.below(40); left; left--)
		copy += copy_of(file_with("/" + std::to_string(left),
					  std::string(1 + random.below(2) * (COPY_BLOCK_BYTES - 1),
						      static_cast<char>('a' + random.below(3)))));
	return copy;
}

/* A run whose directory has one file, which the dump prints. Each boundary follows one store. */
struct Story {
	Trace trace;
	Diary diary;

	Story() { diary.copies.add(copy_of(file_with("/f", "start"))); }

	void halt(bool is_sync, const std::string &held, std::vector<uint32_t> threads = {1})
	{
		diary.last_copy = diary.copies.add(copy_of(file_with("/f", held)));
		diary.halts.push_back({is_sync, std::move(threads), diary.last_copy});
		trace.add({Kind::store, 0, 0, 0, 0, 1}, "x");
		trace.add({Kind::marker, 0, 0, 0, 0, held.size()}, held.data());
	}

	CopyJudge judge() const
	{
		return {trace, diary, [](const std::string &copy) {
				return dump::Reference{records_of(copy).at(1).bytes, ""};
			}};
	}
};

Moment after_halts(size_t count)
{
	Moment moment;

	moment.events = 2 * count;
	return moment;
}

TEST(GuestProgram, CopiesComeBackWholeFromAKeptTraceAndInPackets)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		std::vector<std::string> given;
		Random random(seed);
		Diary diary, again;
		Trace trace;

		for (uint32_t number = 0; number < 6; number++) {
			given.push_back(number == 4 ? given[1] : random_copy(random));
			diary.halts.push_back(
				{number < 2, {number, 9}, diary.copies.add(given.back())});
			trace.add({Kind::marker, 0, 0, 0, 0, 1}, "m");
		}
		diary.last_copy = 2;
		diary.spares_command = seed % 2;
		diary.attach_to(trace);
		again.detach_from(trace);

		ASSERT_EQ(trace.events.size(), given.size());
		EXPECT_EQ(again.last_copy, 2U);
		EXPECT_EQ(again.spares_command, diary.spares_command);
		EXPECT_EQ(again.halts[4].copy, again.halts[1].copy);
		EXPECT_EQ(again.marker_lines({"s", "s", "a", "b"}), "a\nb\n");
		for (size_t i = 0; i < given.size(); i++) {
			std::string_view rest = given[i];
			std::string sent;

			EXPECT_EQ(again.halts[i].threads, diary.halts[i].threads);
			EXPECT_EQ(again.copies.at(again.halts[i].copy.value_or(99)), given[i]);
			for (std::string_view packet;
			     !(packet = take_records(rest, 9000)).empty();) {
				EXPECT_LE(packet.size(), 9000U);
				sent += copy_of(records_of(packet));
			}
			EXPECT_EQ(sent, given[i]);
		}
	}
}

TEST(GuestProgram, GarbledCopiesAndDiariesAreRefused)
{
	const std::string copy = copy_of(file_with("/f", "bytes"));
	Trace plain;

	EXPECT_THROW(Copies().add(copy.substr(0, copy.size() - 1)), std::runtime_error);
	EXPECT_THROW(Copies().add(copy.substr(0, sizeof(copy_record) + 1)), std::runtime_error);
	EXPECT_THROW(Copies().add(std::string(sizeof(copy_record), 0)), std::runtime_error);
	EXPECT_THROW(Diary().detach_from(plain), BadInput);
}

TEST(GuestProgram, AStateMustPrintTheSyncBeforeItOrTheOneAfter)
{
	Story story;

	for (const char *held : {"one", "two", "three"})
		story.halt(true, held);

	CopyJudge judge = story.judge();
	EXPECT_FALSE(judge.judge("two", after_halts(2)));
	EXPECT_FALSE(judge.judge("three", after_halts(2)));
	EXPECT_TRUE(judge.judge("three", after_halts(1)));
	EXPECT_EQ(judge.judge("torn", after_halts(0)).value_or(Violation()).expected,
		  "the dump prints what it does at the start of the run or at sync 1 (one)");
	EXPECT_EQ(judge.judge("one", after_halts(2)).value_or(Violation()).found,
		  "it printed what it does at sync 1 (one), which is older");
}

TEST(GuestProgram, MarkersOverruleSyncs)
{
	Story story;

	story.halt(true, "half");
	story.halt(false, "whole");

	CopyJudge judge = story.judge();
	EXPECT_TRUE(judge.judge("half", after_halts(1)));
	EXPECT_FALSE(judge.judge("start", after_halts(1)));
	EXPECT_TRUE(judge.judge("start", after_halts(2)));
	story.diary.halts[1].copy.reset();
	EXPECT_THROW(story.judge(), BadInput);
}

TEST(GuestProgram, OnlyThreadsThatMakeBoundariesLeaveAStateUndecided)
{
	Story story;

	story.halt(false, "one", {1, 7});
	story.halt(false, "two", {1, 7});
	story.halt(false, "three", {2, 1});

	CopyJudge judge = story.judge();
	judge.begin_search();
	EXPECT_TRUE(judge.judge("torn", after_halts(1)));
	EXPECT_FALSE(judge.judge("torn", after_halts(2)));
	EXPECT_NE(judge.summary().find("\"undecided\": 1, \"pieced\""), std::string::npos)
		<< judge.summary();
}

TEST(GuestProgram, ALongProgramIsHeldEverMoreSeldomAndStillAfterANewCall)
{
	std::vector<int> held;
	Holds holds;

	for (int time = 1; time <= 40; time++)
		if (holds.wants("write {}/log"))
			held.push_back(time);
	EXPECT_EQ(held, (std::vector{1, 2, 3, 4, 8, 16, 32}));
	EXPECT_TRUE(holds.wants("rename"));
	for (int file = 0; file < 100; file++)
		holds.wants("open {}/" + std::to_string(file));
	EXPECT_EQ(holds.held(), Holds::most);
	EXPECT_EQ(holds.calls(), 141U);
}

TEST(GuestProgram, DamageTakesEitherFileAloneAndKeepsEachWithinItsSize)
{
	const std::string copy = copy_of(file_with("/a", std::string(2000, 'a'))) +
				 copy_of(file_with("/b", std::string(2000, 'b')));
	std::set<std::string> names_left, copies;

	for (unsigned int round = 0; round < damaged_copies; round++) {
		std::string names;
		uint64_t end = 0;

		for (const Record &record :
		     records_of(*copies.insert(damaged(copy, round)).first)) {
			names += record.kind == COPY_FILE ? record.bytes : "";
			EXPECT_TRUE(record.kind != COPY_END || end <= record.number);
			end = record.kind == COPY_BLOCK ? record.number + record.bytes.size() : 0;
		}
		names_left.insert(names);
	}
	EXPECT_EQ(names_left, (std::set<std::string>{"", "/a", "/a/b", "/b"}));
	EXPECT_GT(copies.size(), damaged_copies / 2);
}

} // namespace
} // namespace crashgen::program
