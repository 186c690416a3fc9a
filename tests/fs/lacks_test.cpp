// SPDX-License-Identifier: MIT
/* A peer that lacks a call, or answers otherwise than Linux. */
#include "stand_in.h"

#include <gtest/gtest.h>

namespace crashgen::fs {
namespace {

class LacksTest : public testing::Test {
protected:
	/* The cause of the difference from Linux, or else what is lacking. */
	std::string outcome(std::vector<std::string> calls, const StandIn::Quirk &quirk,
			    bool is_peer = true)
	{
		calls.insert(calls.begin(), {"create :/f 420", "append :/f 9000"});

		StandIn target(calls, quirk, is_peer);
		std::string names;

		if (const auto violation = target.consult(Guarantee::sync))
			return violation->rule + " " + violation->cause;
		for (const std::string &name : target.contract->lacks.calls)
			names += name + "; ";
		return names + (target.contract->lacks.leave_nothing ? "nothing is left" : "");
	}

	static StandIn::Quirk giving(Op op, int64_t result)
	{
		return [=](Step &step) {
			return step.op == op ? std::optional(result) : std::nullopt;
		};
	}
};

TEST_F(LacksTest, ALackingCallIsNamedOnceAndTheRestRuns)
{
	for (const int error : {EOPNOTSUPP, ENOSYS, EINVAL})
		EXPECT_EQ(outcome({"---", "fallocate :/f 0 4096 8", "append :/f 1",
				   "fallocate :/f 0 4096 8", "fallocate :/f 0 5 3"},
				  giving(Op::fallocate, -error)),
			  "fallocate collapse-range; fallocate punch-hole; ");
}

TEST_F(LacksTest, ARunWithNothingElseSaysSo)
{
	EXPECT_EQ(outcome({"---", "link :/f :/g", "sync"}, giving(Op::link, -EPERM)),
		  "link; nothing is left");
}

TEST_F(LacksTest, WhatLinuxRefusesTooIsNotLacking)
{
	EXPECT_EQ(outcome({"---", "fallocate :/f 1 5 8"}, {}), "");
}

TEST_F(LacksTest, APeerMayKeepTimesInWholeSecondsButNotInOthers)
{
	const std::vector<std::string> calls = {"---", "utimens :/f 1000500000000 2000250000000"};
	const auto adding = [](time_t seconds) {
		return [=](Step &step) {
			for (timespec &time : step.times)
				time = {time.tv_sec + seconds, 0};
			return std::nullopt;
		};
	};

	EXPECT_EQ(outcome(calls, {}), "");
	EXPECT_EQ(outcome(calls, adding(0)), "times finer than a second; ");
	EXPECT_EQ(outcome(calls, adding(1)), "result utimens|times");
	EXPECT_EQ(outcome(calls, adding(0), false), "result ");
}

TEST_F(LacksTest, APeerMayLetAnInsertPassTheSizeLimitAsExt4Does)
{
	const std::vector<std::string> calls = {"limit 100", "---", "fallocate :/f 0 4096 32"};
	const auto unlimited = [](Step &step) {
		return step.op == Op::limit ? std::optional<int64_t>(0) : std::nullopt;
	};

	EXPECT_EQ(outcome(calls, {}), "");
	EXPECT_EQ(outcome(calls, unlimited), "");
	EXPECT_EQ(outcome(calls, unlimited, false), "result ");
}

TEST_F(LacksTest, OnlyAPeerMayLackACall)
{
	EXPECT_EQ(outcome({"---", "link :/f :/g"}, giving(Op::link, -ENOSYS), false), "result ");
}

TEST_F(LacksTest, EinvalFromAPlainCallOrFromOneThatWorksIsADifference)
{
	const auto fussy = [](Step &step) {
		return step.offset == 4096 && !step.opens() ? std::optional<int64_t>(-EINVAL)
							    : std::nullopt;
	};

	EXPECT_EQ(outcome({"---", "truncate :/f 4096"}, fussy), "result truncate|0 EINVAL ");
	EXPECT_EQ(outcome({"---", "fallocate :/f 0 9 3", "fallocate :/f 4096 9 3"}, fussy),
		  "result fallocate punch-hole|0 EINVAL ");
}

TEST_F(LacksTest, ALackingCallMustLeaveTheTreeAlone)
{
	StandIn target({"create :/f 420", "---", "link :/f :/g"}, {}, true);

	target.history.stages[0].lanes[0][0].result.value = -EOPNOTSUPP;
	EXPECT_EQ(target.consult(Guarantee::fsync).value_or(Violation{}).cause, "link|names");
}

TEST_F(LacksTest, AWrongSizeOfASymbolicLinkIsNamed)
{
	StandIn target({"---", "symlink :abc :/s"}, {}, true);

	target.trees[1].entries[1].attributes.size++;
	target.history.stages[0].tree = target.trees[1];

	const Violation violation = target.consult(Guarantee::sync).value_or(Violation{});

	EXPECT_EQ(violation.expected, "/s is a symbolic link to abc (st_size 3)");
	EXPECT_EQ(violation.found, "/s is a symbolic link to abc (st_size 4)");
	/* A file with a wrong size is another bug. */
	EXPECT_EQ(violation.cause, "symlink|link size");
}

TEST_F(LacksTest, OneDifferenceHasOneCauseInAnyFormOfTheCallAndInTheSetUp)
{
	const auto one_more = [](Step &step) {
		step.offset += step.truncates();
		return std::nullopt;
	};

	EXPECT_EQ(outcome({"---", "truncate :/f 10"}, one_more), "result truncate|size");
	EXPECT_EQ(outcome({"open :a :/f 2 0", "---", "ftruncate :a 20000"}, one_more),
		  "result truncate|size");
	EXPECT_EQ(outcome({"truncate :/f 10", "chmod :/f 0", "---", "mkdir :/d 493"}, one_more),
		  "result truncate|size");
}

} // namespace
} // namespace crashgen::fs
