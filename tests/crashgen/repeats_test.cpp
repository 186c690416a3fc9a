// SPDX-License-Identifier: MIT
/* Calls that repeat one already searched, in one run and across many. */
#include "engine/search/repeats.h"

#include <gtest/gtest.h>

#include "program.h"

namespace crashgen::test {
namespace {

constexpr uint64_t entry_at = 0, tail_at = 256, side_at = 320, mended_at = 384;

/* Its events have the sites of real code, from @first_site: the same in each call. */
class Calls : public Program {
public:
	explicit Calls(uint32_t first_site = 0) : first_site_(first_site) {}

	Calls &call(const std::string &text)
	{
		add(Kind::call_begin, ++calls_, text.size(), text.data());
		return *this;
	}

	/* It flushes only the line in which the entry begins. */
	Calls &entry(uint64_t at = entry_at, uint64_t length = 16)
	{
		fill(Kind::store, at, length, calls_).clwb(at).fence();
		return at_sites(3, 10);
	}

	Calls &commit()
	{
		persist(tail_at, calls_);
		return at_sites(3, 20);
	}

	Calls &unflushed()
	{
		store(side_at, calls_);
		return at_sites(1, 30);
	}

	Calls &done()
	{
		end(calls_);
		return *this;
	}

	Calls &append(const std::string &text = "append /a 16")
	{
		return call(text).entry().commit().done();
	}

private:
	Calls &at_sites(size_t events, uint32_t site)
	{
		for (size_t i = trace.events.size() - events; i < trace.events.size(); i++)
			trace.events[i].site = first_site_ + site++;
		return *this;
	}

	uint32_t first_site_;
	uint32_t calls_ = 0;
};

/* Another process gives a line another number: here, a multiple of 100 more. */
struct OneOfMany : Bench, Legend {
	OneOfMany() : Bench(1024)
	{
		checker.look = [](Session &session) {
			const uint64_t tail = session.load(tail_at);

			session.execute(Program().persist(mended_at, 1).trace);
			session.recovered();
			return std::to_string(tail) + " " +
			       std::to_string(session.load(entry_at, 1));
		};
	}

	Site site(uint32_t index) override { return {"fs.c", 1 + index % 100, "", false}; }
	std::string phase(uint8_t) const override { return ""; }

	std::set<uint64_t> surveyed(const Calls &calls, unsigned int depth = 1)
	{
		Signatures fresh;

		Repeats(calls.trace, options.rules, image, *this, wanted, fresh)
			.survey(observer, depth);
		return fresh.surveyed;
	}

	SearchResult searched(const Calls &calls)
	{
		Repeats repeats(calls.trace, options.rules, image, *this, wanted, found);

		options.pace = pace_among_many(repeats);
		return run(calls);
	}

	uint64_t points(unsigned int depth) const
	{
		return total(&Counts::exhaustive_points, depth) +
		       total(&Counts::bounded_points, depth) + total(&Counts::quiet_points, depth) +
		       total(&Counts::repeat_points, depth);
	}

	RepeatOptions wanted;
	Signatures found;
};

size_t distinct(const Calls &calls, size_t context = 0)
{
	OneOfMany bench;

	bench.wanted.context = context;
	return bench.surveyed(calls).size();
}

TEST(RepeatedCalls, OneIsSearchedAndTheOthersAreCountedApartAndCheckedAfterTheirReturn)
{
	const Calls calls = Calls().append().append("append /b 16").append();
	OneOfMany skipping, whole;
	std::set<size_t> returns;

	skipping.checker.rule = [&](const std::string &, const Moment &moment) {
		EXPECT_TRUE(moment.running.empty() || !moment.returned);
		returns.insert(moment.returned);
		return "";
	};
	skipping.searched(calls);
	whole.run(calls);
	EXPECT_EQ(returns, (std::set<size_t>{0, 1, 2, 3}));
	EXPECT_EQ(std::pair(skipping.found.calls, skipping.found.repeated_calls),
		  std::pair(3UL, 2UL));
	EXPECT_EQ(skipping.total(&Counts::exhaustive_points, 1), 2U);
	EXPECT_EQ(skipping.total(&Counts::repeat_points, 1), 4U);
	EXPECT_EQ(skipping.points(1), whole.points(1));
}

TEST(RepeatedCalls, ASignatureHoldsAllThatCanChangeWhatACrashLeaves)
{
	const auto then = [] { return Calls().append().call("append /a 16"); };

	EXPECT_EQ(distinct(then().entry(64).commit().done()), 1U);
	EXPECT_EQ(distinct(then().commit().entry().done()), 2U);
	EXPECT_EQ(distinct(then().entry(entry_at, 64).commit().done()), 2U);
	EXPECT_EQ(distinct(then().entry(3).commit().done()), 2U);
	/* Only what stays in flight tells these two apart. */
	EXPECT_EQ(distinct(Calls().call("a").entry(8).done().call("a").entry(56).done()), 2U);
	EXPECT_EQ(distinct(Calls().append().call("touch /a").unflushed().done().append()), 3U);
}

TEST(RepeatedCalls, ASignatureHoldsTheOutlineOfItsCallAndOfThoseInItsContext)
{
	EXPECT_EQ(distinct(Calls().append("write /a 16").append("write /d/b 24")), 1U);
	EXPECT_EQ(distinct(Calls().append("write /a 16").append("append /a 16")), 2U);
	EXPECT_EQ(
		distinct(
			Calls().append("write /a 16").append("write /a 17").append("write /a 16k")),
		3U);
	EXPECT_EQ(distinct(Calls().append("rename /a /b").append("rename /a /d/b")), 2U);

	const auto synced = [](const char *change) {
		OneOfMany bench;

		bench.wanted.context = 1;
		return bench.surveyed(Calls().call(change).done().append("fsync /a"));
	};
	EXPECT_EQ(synced("create /b"), synced("create /c"));
	EXPECT_NE(synced("create /a"), synced("create /c"));
	EXPECT_EQ(distinct(Calls().append("a").append("sync").append("b").append("sync"), 1), 4U);
}

TEST(RepeatedCalls, WhatOneProcessSurveyedItSearchesAndAnotherSkips)
{
	OneOfMany first, second, other_mode;

	second.wanted.known = other_mode.wanted.known = first.surveyed(Calls().append(), 2);
	other_mode.wanted.mode = "strict";
	first.searched(Calls().append());
	second.searched(Calls(700).append());
	other_mode.searched(Calls().append());

	EXPECT_GT(first.found.searched.size(), 1U);
	EXPECT_EQ(first.found.searched, second.wanted.known);
	EXPECT_EQ(second.found.skipped, second.wanted.known);
	EXPECT_TRUE(second.found.searched.empty());
	EXPECT_EQ(second.checker.checks, 2U);
	EXPECT_EQ(second.total(&Counts::exhaustive_points), 0U);
	EXPECT_EQ(second.total(&Counts::repeat_points, 2), second.points(2));
	EXPECT_TRUE(other_mode.found.skipped.empty());
}

TEST(RepeatedCalls, ACallThatFailsIsNamedAndOneThatIsNotReachedIsNotSearched)
{
	const Calls calls =
		Calls().append().call("link /a /b").commit().entry().done().append("mkdir /d");

	for (const auto when_full : {Quota::WhenFull::end_point, Quota::WhenFull::stop}) {
		OneOfMany bench;

		bench.options.depth = 1;
		bench.options.quota = {1, when_full};
		bench.checker.rule = [](const std::string &seen, const Moment &) {
			return seen == "2 1" ? "order" : "";
		};
		EXPECT_EQ(bench.searched(calls).stop, Stop::quota);
		EXPECT_EQ(bench.found.searched.size(), 2U);
		ASSERT_EQ(bench.found.failed.size(), 1U);
		EXPECT_EQ(bench.found.failed.begin()->second, 2U);
	}
}

TEST(RepeatedCalls, AnUpdateThatIsLostAfterARepeatReturnsIsFound)
{
	const Calls calls = Calls().call("chmod /a").unflushed().done();
	OneOfMany bench;

	bench.wanted.known = bench.surveyed(calls);
	bench.checker.look = [](Session &session) { return session.load(side_at) ? "" : "lost"; };
	bench.checker.rule = [](const std::string &seen, const Moment &) { return seen; };
	EXPECT_EQ(bench.searched(calls).findings.size(), 1U);
	EXPECT_EQ(bench.found.skipped, bench.wanted.known);
	EXPECT_TRUE(bench.found.failed.empty());
	EXPECT_EQ(bench.total(&Counts::exhaustive_points), 0U);
}

TEST(RepeatedCalls, ABugAtEveryPointHidesNoOtherThatBreaksTheSameRule)
{
	for (const bool by_kind : {false, true}) {
		OneOfMany bench;

		bench.options.quota.by_kind = by_kind;
		bench.checker.look = [](Session &session) {
			return session.load(tail_at) ? "tail is stale" : "size is wrong";
		};
		bench.checker.rule = [](const std::string &, const Moment &) { return "contents"; };
		/* Each symptom, inside the call and outside it. */
		EXPECT_EQ(bench.searched(Calls().append()).findings.size(), by_kind ? 4U : 1U);
	}
}

TEST(RepeatedCalls, NoneIsSkippedBesideAThread)
{
	Calls calls = Calls().append().append();
	OneOfMany bench;

	calls.on(1);
	bench.searched(calls.append());
	EXPECT_EQ(bench.total(&Counts::repeat_points, 1), 0U);
}

} // namespace
} // namespace crashgen::test
