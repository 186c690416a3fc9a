// SPDX-License-Identifier: MIT
/* Points 1 to 4, on trees made by hand. A second Linux directory stands in for the target. */
#include "canonical.h"
#include "fs/linux_fs.h"
#include "fs/oracle.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace crashgen::fs {
namespace {

class ContractTest : public testing::Test {
protected:
	/* Makes the calls in the order given. Those of two threads overlap, unless @in_turn. */
	void perform(const std::vector<std::string> &calls, bool in_turn = false)
	{
		workload = Workload::parse(canonical(calls));

		Stepper stepper(fs, workload.times);
		uint64_t clock = 0;

		history.stages.emplace_back();
		for (const Call &call : workload.calls) {
			auto &lane =
				call.number ? history.stages[0].lanes[call.thread] : history.setup;

			if (call.number)
				trees.push_back(read_tree(fs, workload.times));
			for (Step step : call.steps) {
				stepper.aim(step);
				clock += 2 * (in_turn || !call.thread);
				lane.push_back({step, &call, stepper.run(step), clock, clock + 1});
			}
		}
		history.stages[0].tree = trees.emplace_back(read_tree(fs, workload.times));
	}

	std::string consult(Guarantee guarantee)
	{
		contract = std::make_unique<Contract>(workload.writers);
		return show(consult_linux(history, workload, guarantee, *contract));
	}

	/* In @markers, n is the start of call n and -n its return. */
	std::string judge(const Tree &tree, const std::vector<int> &markers)
	{
		const size_t setup = workload.calls.size() - workload.calls.back().number;
		Moment moment;

		for (const int marker : markers) {
			const uint32_t call = std::abs(marker);

			moment.markers.push_back(
				{call, workload.calls[setup + call - 1].thread, marker < 0});
			if (marker > 0 && !std::count(markers.begin(), markers.end(), -marker))
				moment.running.push_back(call);
		}
		return show(contract->judge(tree.encode(), moment));
	}

	static std::string show(const std::optional<Violation> &violation)
	{
		return violation ? violation->rule + ": " + violation->expected + " | " +
					   violation->found
				 : "legal";
	}

	static std::string rule(const std::string &shown)
	{
		return shown.substr(0, shown.find(':'));
	}

	/* The first tree, with its one file made of stretches: a length, and a pattern or a byte.
	 */
	static constexpr int zeros = -1, poisoned = -2;
	Tree with_file(const std::vector<std::pair<uint64_t, int>> &stretches)
	{
		Tree tree = trees[0];
		Entry &file = tree.entries.at(1);

		file.content = Content();
		for (const auto &[length, what] : stretches) {
			std::vector<uint8_t> bytes(length, what == zeros ? 0 : poison);

			if (what >= 0)
				fill_pattern(bytes.data(), length, file.content.size(), what);
			file.content.add(bytes.data(), length);
		}
		file.attributes.size = file.content.size();
		return tree;
	}

	Scratch scratch;
	LinuxFs fs{scratch, User::root};
	Workload workload;
	History history;
	std::unique_ptr<Contract> contract;
	std::vector<Tree> trees; /* after each number of calls */
};

TEST_F(ContractTest, ACallIsAllOrNothingAndDurableOnceItReturns)
{
	perform({"create :/log 420", "append :/log 8192", "---", "append :/log 4096",
		 "unlink :/log"});
	ASSERT_EQ(consult(Guarantee::sync), "legal");

	EXPECT_EQ(judge(trees[0], {1}), "legal");
	EXPECT_EQ(judge(trees[1], {1}), "legal");
	EXPECT_EQ(judge(trees[1], {1, -1}), "legal");
	EXPECT_EQ(judge(trees[0], {1, -1}), "durability: /log is 12288 bytes | /log is 8192 bytes");
	EXPECT_EQ(rule(judge(trees[0], {1, -1, 2})), "atomicity");
	EXPECT_EQ(rule(judge(trees[2], {1})), "atomicity");
	EXPECT_EQ(judge(with_file({{8192, 0}, {100, 1}}), {1}),
		  "atomicity: /log is 8192 or 12288 bytes | /log is 8292 bytes");
	EXPECT_EQ(judge(with_file({{8192, 0}, {64, poisoned}, {4032, 1}}), {1}),
		  "contents: /log is 8192 or 12288 bytes, with the data written | "
		  "/log is 12288 bytes; 8192..8255 hold free-space poison");
}

TEST_F(ContractTest, OnlyASyncOverwriteMayTearAndOnlyWhileItRuns)
{
	perform({"create :/f 420", "append :/f 100", "---", "write :/f 50 100"});

	const Tree torn = with_file({{51, 0}, {1, 1}, {40, 0}, {8, 1}});
	const Tree grown = with_file({{60, 0}, {90, 1}});

	ASSERT_EQ(consult(Guarantee::sync), "legal");
	EXPECT_EQ(judge(torn, {1}), "legal");
	EXPECT_EQ(judge(grown, {1}), "legal");
	EXPECT_NE(judge(grown, {1, -1}), "legal");
	EXPECT_NE(judge(torn, {}), "legal");
	EXPECT_NE(judge(with_file({{50, 0}, {70, 1}}), {1}), "legal");
	EXPECT_EQ(rule(judge(with_file({{49, 0}, {51, 1}}), {1})), "contents");
	EXPECT_EQ(rule(judge(with_file({{50, 0}, {99, 1}, {1, zeros}}), {1})), "contents");
	EXPECT_EQ(rule(judge(with_file({{50, 0}, {8, zeros}, {42, 1}}), {1})), "contents");

	ASSERT_EQ(consult(Guarantee::strict), "legal");
	EXPECT_EQ(rule(judge(torn, {1})), "atomicity");
	EXPECT_EQ(rule(judge(grown, {1})), "atomicity");
}

TEST_F(ContractTest, StoresThroughAMappingAreOldOrNewUntilTheirPagesAreSynced)
{
	perform({"create :/f 420", "append :/f 8192", "open :a :/f 2 420", "---",
		 "store :a 4090 12", "msync :a 0 1", "fsync :a"});

	const Tree first_lost = with_file({{4093, 0}, {9, 1}, {4090, 0}});
	const Tree second_lost = with_file({{4090, 0}, {6, 1}, {4096, 0}});

	ASSERT_EQ(consult(Guarantee::strict), "legal");
	EXPECT_NE(judge(first_lost, {}), "legal");
	EXPECT_EQ(judge(first_lost, {1, -1, 2}), "legal");
	EXPECT_NE(judge(first_lost, {1, -1, 2, -2}), "legal");
	EXPECT_EQ(judge(second_lost, {1, -1, 2, -2, 3}), "legal");
	EXPECT_NE(judge(second_lost, {1, -1, 2, -2, 3, -3}), "legal");
	EXPECT_NE(judge(with_file({{4090, 0}, {1, zeros}, {4101, 0}}), {1, -1}), "legal");
	EXPECT_NE(judge(with_file({{4090, 0}, {13, 1}, {4089, 0}}), {1, -1}), "legal");
}

TEST_F(ContractTest, AWritePastTheEndIsAtomicInSyncToo)
{
	perform({"create :/f 420", "append :/f 100", "---", "write :/f 200 10"});
	ASSERT_EQ(consult(Guarantee::sync), "legal");
	EXPECT_EQ(judge(with_file({{100, 0}, {100, zeros}, {10, 1}}), {1}), "legal");
	EXPECT_NE(judge(with_file({{100, 0}, {110, zeros}}), {1}), "legal");
	EXPECT_NE(judge(with_file({{200, 0}, {10, 1}}), {1}), "legal");
}

TEST_F(ContractTest, HalfARenameNamesBothPaths)
{
	perform({"create :/a 420", "---", "rename :/a :/b"});
	ASSERT_EQ(consult(Guarantee::sync), "legal");
	trees[0].entries.pop_back();
	EXPECT_EQ(
		judge(trees[0], {1}),
		"atomicity: /a is 0 bytes and /b is missing, or /a is missing and /b is 0 bytes | "
		"/a is missing and /b is missing");
}

TEST_F(ContractTest, EveryAttributeCounts)
{
	perform({"create :/a 420", "link :/a :/b", "symlink :a :/c", "---",
		 "utimens :/a 5000000000 6"});
	ASSERT_EQ(consult(Guarantee::sync), "legal");

	const std::vector<std::function<void(std::vector<Entry> &)>> changes = {
		[](auto &e) { e[1].attributes.mode ^= S_ISUID; },
		[](auto &e) { e[1].attributes.uid++; },
		[](auto &e) { e[0].attributes.gid++; },
		[](auto &e) { e[1].attributes.links++; },
		[](auto &e) { e[1].attributes.atime = clock_time; },
		[](auto &e) { e[1].attributes.mtime = clock_time; },
		[](auto &e) { e[2].first_name.clear(); },
		[](auto &e) { e[3].target = "b"; },
	};

	for (const auto &change : changes) {
		Tree tree = trees[1];

		change(tree.entries);
		EXPECT_EQ(rule(judge(tree, {1, -1})), "durability");
	}
}

TEST_F(ContractTest, AnErrnoMustBeThatOfLinux)
{
	perform({"mkdir :/d 493", "mkdir :/d/e 493", "---", "rmdir :/d"});
	history.stages[0].lanes[0][0].result.value = -EEXIST;
	EXPECT_EQ(consult(Guarantee::sync),
		  "result: rmdir gives ENOTEMPTY, as on Linux | it gives EEXIST");
}

TEST_F(ContractTest, ACallThatGaveNoSpaceMustHaveChangedNothing)
{
	perform({"---", "mkdir :/d 493"});
	history.stages[0].lanes[0][0].result.value = -ENOSPC;
	EXPECT_EQ(consult(Guarantee::sync), "result: /d is missing | /d is a directory");

	history.stages[0].tree = trees[0];
	ASSERT_EQ(consult(Guarantee::sync), "legal");
	EXPECT_NE(judge(trees[1], {1}), "legal");
}

TEST_F(ContractTest, ThreadsMayLeaveEitherOrderUntilBothHaveReturned)
{
	perform({"create :/f 420", "---", "1 write :/f 0 10", "2 write :/f 0 20"});
	ASSERT_EQ(consult(Guarantee::strict), "legal");

	const Tree other_order = with_file({{10, 0}, {10, 1}});

	EXPECT_EQ(judge(with_file({{20, 1}}), {1, 2, -1, -2}), "legal");
	EXPECT_EQ(judge(with_file({{10, 0}}), {1, 2}), "legal");
	EXPECT_EQ(judge(other_order, {1, 2, -2}), "legal");
	EXPECT_NE(judge(other_order, {1, 2, -1, -2}), "legal");
	EXPECT_NE(judge(with_file({{10, 0}}), {1, 2, -2}), "legal");
	EXPECT_NE(judge(with_file({{20, 1}}), {1}), "legal");
	EXPECT_NE(judge(with_file({{5, 0}, {15, 1}}), {1, 2}), "legal");
}

TEST_F(ContractTest, ResultsOfThreadsMustFitOneOrder)
{
	perform({"---", "1 mkdir :/d 448", "2 mkdir :/d 493"});
	ASSERT_EQ(consult(Guarantee::sync), "legal");

	Tree loser = trees[2];

	loser.entries[1].attributes.mode = S_IFDIR | 0755;
	EXPECT_EQ(judge(loser, {1, 2}), "legal");
	EXPECT_NE(judge(loser, {1, 2, -1}), "legal");
	EXPECT_NE(judge(loser, {1, 2, -2}), "legal");

	history.stages[0].lanes[2][0].result.value = 0;
	EXPECT_EQ(rule(consult(Guarantee::sync)), "result");
}

TEST_F(ContractTest, ACallThatBeganAfterAnotherEndedComesAfterIt)
{
	perform({"create :/f 420", "---", "1 write :/f 0 10", "2 write :/f 0 20"}, true);
	ASSERT_EQ(consult(Guarantee::strict), "legal");
	history.stages[0].tree = with_file({{10, 0}, {10, 1}});
	EXPECT_NE(consult(Guarantee::strict), "legal");
}

} // namespace
} // namespace crashgen::fs
