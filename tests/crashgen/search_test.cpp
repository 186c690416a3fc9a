// SPDX-License-Identifier: MIT
/* Pruning, nested crashes, the cache, the bounded order and shrinking, each on a small case. */
#include <gtest/gtest.h>

#include "engine/search/explain.h"
#include "engine/search/sampler.h"
#include "program.h"

namespace crashgen::test {
namespace {

constexpr uint64_t size_word = 0;
constexpr uint64_t other_word = 64;
constexpr uint64_t data = 4096;

/* A file: a size word, and that many bytes, which must all be 7. */
void check_a_file(Bench &bench)
{
	bench.checker.look = [](Session &session) {
		uint64_t size = session.load(size_word);

		if (!size)
			return "empty";
		return session.read(data, size) == std::string(size, 7) ? "whole" : "torn";
	};
	bench.checker.rule = [](const std::string &observation, const Moment &moment) {
		if (observation == "torn")
			return "contents";
		return observation == "empty" && moment.returned ? "durability" : "";
	};
}

struct EventNumbers final : Legend {
	Site site(uint32_t index) override { return {"event", index + 1, "f"}; }
	std::string phase(uint8_t) const override { return "call"; }
};

Failure examine(Bench &bench, const Program &program, const Finding &finding)
{
	Replayer replayer(program.trace, bench.options.rules, bench.image, bench.observer,
			  finding.state[0].point);
	std::optional<Replay> replay = replayer.replay(finding.state);
	EventNumbers legend;

	if (!replay)
		throw std::logic_error("no such state");
	return explain(replayer, shrink(replayer, *replay), legend);
}

TEST(Search, DataBehindACommitWordCollapsesToOneState)
{
	Bench bench(8192);

	check_a_file(bench);
	auto result = bench.run(Program()
					.begin(1)
					.fill(Kind::stream, data, 4096, 7)
					.fence()
					.persist(size_word, 4096)
					.end(1));
	EXPECT_TRUE(result.findings.empty());
	EXPECT_EQ(bench.total(&Counts::exhaustive_points), 2U);
	EXPECT_EQ(bench.total(&Counts::bounded_points), 0U);
	EXPECT_EQ(bench.total(&Counts::quiet_points), 2U);
	EXPECT_EQ(bench.total(&Counts::states_pruned), 512U);
	EXPECT_EQ(bench.total(&Counts::states_checked), 3U);
	EXPECT_EQ(bench.total(&Counts::states_cached), 2U);
	EXPECT_EQ(bench.checker.checks, 3U);
}

TEST(Search, ACachedImageIsJudgedAgainAfterTheReturn)
{
	Bench bench(8192);

	check_a_file(bench);
	auto result = bench.run(Program().begin(1).fence().end(1));
	ASSERT_EQ(result.findings.size(), 1U);
	EXPECT_EQ(result.findings[0].violation.rule, "durability");
	EXPECT_EQ(bench.checker.checks, 1U);
}

TEST(Search, ASizeWordIsNotCrowdedOutByTwoMiBOfData)
{
	constexpr uint64_t length = 2 << 20;
	Program program;
	Bench bench(data + length);

	check_a_file(bench);
	bench.options.budget = 3;
	program.begin(1).fill(Kind::stream, data, length, 7).persist(size_word, length).end(1);
	auto result = bench.run(program);
	ASSERT_EQ(result.findings.size(), 1U);
	EXPECT_EQ(bench.total(&Counts::bounded_points), 1U);

	Failure failure = examine(bench, program, result.findings[0]);
	const CrashNote &crash = failure.crashes.at(0);
	EXPECT_EQ(failure.cause, "contents|event:5|event:2");
	EXPECT_EQ(crash.where, "before the fence at event:5");
	ASSERT_EQ(crash.lost.size(), 1U);
	EXPECT_EQ(crash.lost[0].what, "64 of 2097152 bytes at 0x1000");
	ASSERT_EQ(crash.durable.size(), 1U);
	EXPECT_EQ(crash.durable[0].what, "8 bytes at 0x0 = 2097152");

	std::vector<std::pair<Kind, Fate>> timeline;
	timeline.reserve(crash.timeline.size());
	for (const EventNote &event : crash.timeline)
		timeline.emplace_back(event.kind, event.fate);
	EXPECT_EQ(timeline, (decltype(timeline){{Kind::call_begin, Fate::none},
						{Kind::stream, Fate::torn},
						{Kind::store, Fate::kept},
						{Kind::clwb, Fate::none}}));
}

TEST(Search, ShrinkingLeavesOnlyTheStoresThatMustBeLost)
{
	Program program;
	Bench bench(4096);

	for (uint64_t line = 0; line < 40; line++)
		program.store(line * 64, 1);
	bench.checker.look = [](Session &session) {
		return session.load(7 * 64) + session.load(31 * 64) ? "" : "both lost";
	};
	bench.checker.rule = [](const std::string &observation, const Moment &) {
		return observation;
	};

	auto result = bench.run(program);
	ASSERT_EQ(result.findings.size(), 1U);
	EXPECT_EQ(result.findings[0].state[0].lost.size(), 40U);
	EXPECT_EQ(format_state(examine(bench, program, result.findings[0]).state),
		  "0:7@448+8,31@1984+8");
}

TEST(Search, APointIsExhaustiveExactlyWhenItsStatesFitTheBudget)
{
	for (uint64_t budget : {31, 32}) {
		Bench bench(64);

		bench.options.budget = budget;
		bench.checker.look = [](Session &session) { return session.read(0, 40); };
		bench.run(Program().fill(Kind::store, 0, 40, 1));
		EXPECT_EQ(bench.total(&Counts::exhaustive_points), budget == 32);
		EXPECT_EQ(bench.total(&Counts::bounded_points), budget == 31);
		EXPECT_LE(bench.checker.checks, budget);
	}
}

/*
 * Recovery sets a flag and blindly overwrites a word that was in flight. A second recovery that
 * finds the flag trusts the word, and so can be the first to read what the first crash left in it.
 */
TEST(Search, AUnitStaysUndecidedUntilItIsDurablyOverwritten)
{
	for (bool fenced : {false, true}) {
		std::set<std::string> seen;
		Bench bench(128);

		bench.checker.look = [&](Session &session) {
			Program repair;

			repair.store(other_word, 2).clwb(other_word);
			if (fenced)
				repair.fence();
			if (!session.load(size_word))
				session.execute(repair.persist(size_word, 1).trace);
			session.recovered();
			return std::to_string(session.load(other_word));
		};
		bench.checker.rule = [&](const std::string &observation, const Moment &) {
			seen.insert(observation);
			return "";
		};
		bench.run(Program().store(other_word, 1));
		EXPECT_EQ(seen, (fenced ? std::set<std::string>{"2"}
					: std::set<std::string>{"0", "1", "2"}));
		EXPECT_GT(bench.total(&Counts::states_checked, 2), 0U);
	}
}

TEST(Search, TheAuditShowsALoadThatWasNotReported)
{
	Bench bench(64);

	bench.options.audit = 16;
	bench.checker.look = [](Session &session) { return std::to_string(session.peek(0)); };
	EXPECT_THROW(bench.run(Program().store(0, 1)), std::runtime_error);
	EXPECT_EQ(bench.memory, Bytes(64));
}

TEST(Search, ADroppedFenceOrdersNothing)
{
	Program program;
	Bench bench(8192);

	check_a_file(bench);
	program.begin(1).fill(Kind::stream, data, 8, 7).fence().persist(size_word, 8).end(1);
	EXPECT_TRUE(bench.run(program).findings.empty());
	bench.options.rules.dropped = [](const Event &event) { return event.site == 2; };
	EXPECT_EQ(bench.run(program).findings.size(), 1U);
}

/* Which of the bytes at @places each image at the end of @program has stored, as "101". */
std::set<std::string> kept_of(const Program &program, uint64_t unit,
			      const std::vector<uint64_t> &places)
{
	std::set<std::string> seen;
	Bench bench(large_sector_size);

	bench.options.rules.unit = unit;
	bench.checker.look = [&](Session &session) {
		std::string bytes;

		for (const uint64_t at : places)
			bytes += std::to_string(session.load(at, 1));
		return *seen.insert(bytes).first;
	};
	bench.run(program);
	return seen;
}

TEST(Sectors, OnlyAWholeAlignedSectorOfOneStreamingStoreIsOneUnit)
{
	using Seen = std::set<std::string>;
	const Seen torn{"00", "01", "10", "11"}, whole{"00", "11"};
	const auto stream = [](uint64_t at, uint64_t length) {
		return Program().fill(Kind::stream, at, length, 1);
	};

	EXPECT_EQ(kept_of(stream(512, 512), sector_size, {512, 1023}), whole);
	EXPECT_EQ(kept_of(stream(500, 600), sector_size, {512, 1023}), whole);
	EXPECT_EQ(kept_of(stream(512, 512), word_size, {512, 1023}), torn);
	EXPECT_EQ(kept_of(stream(512, 1024), sector_size, {1023, 1024}), torn);
	EXPECT_EQ(kept_of(stream(0, 4096), sector_size, {1535, 1536}), torn);
	EXPECT_EQ(kept_of(stream(0, 4096), large_sector_size, {0, 4095}), whole);
	EXPECT_EQ(kept_of(stream(512, 1024), large_sector_size, {512, 1023}), whole);
	EXPECT_EQ(kept_of(stream(512, 1024), large_sector_size, {1023, 1024}), torn);
	EXPECT_EQ(kept_of(stream(520, 512), sector_size, {520, 528}), torn);
	EXPECT_EQ(kept_of(stream(512, 511), sector_size, {512, 520}), torn);
	EXPECT_EQ(
		kept_of(stream(512, 256).fill(Kind::stream, 768, 256, 1), sector_size, {512, 768}),
		torn);
	EXPECT_EQ(kept_of(Program().fill(Kind::store, 512, 512, 1), sector_size, {512, 576}), torn);
}

TEST(Sectors, AStoreThatIsNoWriteToADiskTearsByWords)
{
	Bench bench(sector_size);

	bench.options.rules.unit = sector_size;
	bench.options.rules.tears = [](const Event &) { return true; };
	bench.checker.look = [](Session &session) {
		return std::to_string(session.load(0) + session.load(8));
	};
	bench.run(Program().fill(Kind::stream, 0, sector_size, 1));
	EXPECT_EQ(bench.checker.checks, 4U);
}

TEST(Sectors, TheSamplerSpendsItsBudgetOnStatesThatDifferAndTearsNoSector)
{
	constexpr uint64_t size = 64 * sector_size;
	Bench bench(size);

	bench.options.rules.unit = sector_size;
	bench.options.budget = 64;
	bench.checker.look = [](Session &session) {
		const std::string bytes = session.read(0, size);

		for (uint64_t at = 0; at < size; at++)
			if (bytes[at] != bytes[at - at % sector_size])
				return "torn";
		return "";
	};
	bench.checker.rule = [](const std::string &seen, const Moment &) { return seen; };
	EXPECT_TRUE(bench.run(Program().fill(Kind::stream, 0, size, 1)).findings.empty());
	EXPECT_EQ(bench.total(&Counts::bounded_points), 1U);
	EXPECT_EQ(bench.checker.checks, 64U);
}

TEST(Sectors, AFailureShrinksToTheOneSectorThatItLacks)
{
	constexpr uint64_t size = 40 * sector_size, needed = 23 * sector_size;
	const Program program = Program().fill(Kind::stream, 0, size, 1).stream(size, 1);
	Bench bench(size + line_size);

	bench.options.rules.unit = sector_size;
	bench.checker.look = [](Session &session) {
		return session.load(size) && !session.load(needed + 100) ? "lacks" : "";
	};
	bench.checker.rule = [](const std::string &seen, const Moment &) { return seen; };

	const State state = bench.run(program).findings.at(0).state;
	Replayer replayer(program.trace, bench.options.rules, bench.image, bench.observer,
			  state[0].point);
	const std::optional<Replay> replay = replayer.replay(state);

	if (!replay)
		FAIL();
	EXPECT_EQ(format_state(shrink(replayer, *replay).state),
		  "0:0@" + std::to_string(needed) + "+512");
}

/* For each state sampled, how many words of each store it keeps. */
std::vector<std::vector<unsigned int>> samples(const Program &program, uint64_t budget,
					       uint64_t seed)
{
	std::vector<std::vector<unsigned int>> states;
	InFlight in_flight;
	Random random(seed);

	for (uint32_t i = 0; i < program.trace.events.size(); i++)
		in_flight.add(program.trace, i, 0);
	in_flight.sort();
	sample(in_flight, budget, random, [&] {
		states.emplace_back(program.trace.events.size());
		for (const Fragment &fragment : in_flight.fragments()) {
			EXPECT_EQ(fragment.open(), 0U);
			states.back()[fragment.store] += count_words(fragment.kept);
		}
		return true;
	});
	return states;
}

TEST(Sampler, GoesFromWholeStoresToLinesToWordsWithSmallAndRecentOnesFirst)
{
	using Kept = std::vector<unsigned int>;

	Program program = Program().store(0, 1).store(64, 1).fill(Kind::stream, data, 4096, 7);
	std::vector<Kept> states = samples(program, 200, 1);
	const std::vector<Kept> first = {
		{0, 0, 0},   {1, 1, 512},              /* none and all */
		{0, 1, 0},   {1, 0, 0},   {0, 0, 512}, /* each alone */
		{1, 0, 512}, {0, 1, 512}, {1, 1, 0},   /* all but each */
		{1, 1, 0},   {0, 1, 512}, {1, 0, 512}, /* pairs */
	};

	ASSERT_EQ(states.size(), 200U);
	EXPECT_EQ(std::vector<Kept>(states.begin(), states.begin() + 11), first);

	auto at = states.begin();
	for (const Kept &later : {Kept{0, 0, 8}, {1, 1, 504}, {0, 0, 1}, {1, 1, 511}}) {
		at = std::find(at, states.end(), later);
		ASSERT_NE(at, states.end());
	}
	EXPECT_EQ(states, samples(program, 200, 1));
	EXPECT_NE(states, samples(program, 200, 2));
}

TEST(Sampler, KeepsEachLineWithoutEachOtherInThirtyTwoStates)
{
	for (uint64_t lines : {2, 3, 9, 34, 35, 36, 200}) {
		Program program;

		for (uint64_t line = 0; line < lines; line++)
			program.store(line * 64, 1);
		for (uint64_t seed = 0; seed < 4; seed++) {
			std::set<std::pair<uint64_t, uint64_t>> shown;

			for (const std::vector<unsigned int> &kept : samples(program, 32, seed))
				for (uint64_t pair = 0; pair < lines * lines; pair++)
					if (kept[pair / lines] && !kept[pair % lines])
						shown.emplace(pair / lines, pair % lines);
			EXPECT_EQ(shown.size(), lines * (lines - 1)) << lines << " lines, " << seed;
		}
	}
}

/* Here the search spends a part of the budget before it finds that there are too many states. */
TEST(Sampler, DoesSoAtPointsThatAreOnlyJustTooLarge)
{
	for (uint64_t seed = 0; seed < 300; seed++) {
		Random random(seed);
		Bytes last(2 + random.below(6));
		std::set<std::pair<size_t, size_t>> shown;
		Program program;
		Bench bench(last.size() * 64);

		for (size_t line = 0; line < last.size(); line++)
			for (uint64_t stores = 1 + random.below(1 + seed % 8); stores; stores--)
				program.store(line * 64, ++last[line]);
		bench.checker.look = [&](Session &image) {
			for (size_t kept = 0; kept < last.size(); kept++)
				for (size_t lost = 0; lost < last.size(); lost++)
					if (image.peek(kept * 64) == last[kept] &&
					    !image.peek(lost * 64))
						shown.emplace(kept, lost);
			return "";
		};
		bench.checker.accesses_known = false;
		bench.options.budget = 32;
		bench.run(program);
		EXPECT_EQ(shown.size(), last.size() * (last.size() - 1)) << "seed " << seed;
	}
}

/* It takes one store kept and all the rest lost, which no random state is likely to be. */
TEST(Sampler, TriesOtherStoresAloneAtEachPointOfALoop)
{
	constexpr uint64_t lines = 40;
	std::set<uint64_t> alone;
	Program program;
	Bench bench(lines * 64);

	for (uint64_t round = 1; round <= 100; round++) {
		for (uint64_t line = 0; line < lines; line++)
			program.store(line * 64, round);
		program.clwb(0, lines * 64).fence();
	}
	bench.checker.look = [&](Session &image) {
		Bytes rounds;

		for (uint64_t line = 0; line < lines; line++)
			rounds.push_back(image.peek(line * 64));
		auto newest = std::max_element(rounds.begin(), rounds.end());
		if (std::count(rounds.begin(), rounds.end(), *newest) == 1)
			alone.insert(newest - rounds.begin());
		return "";
	};
	bench.checker.accesses_known = false;
	bench.options.budget = 32;
	bench.run(program);
	EXPECT_EQ(alone.size(), lines);
}

TEST(Sampler, TearsAWordInTheMiddleOfALongString)
{
	for (uint64_t seed = 0; seed < 20; seed++) {
		Bench bench(4096);

		bench.checker.look = [](Session &image) {
			return image.load(2048) + 1 > 1 ? "torn" : "";
		};
		bench.checker.rule = [](const std::string &seen, const Moment &) { return seen; };
		bench.checker.accesses_known = false;
		bench.options.budget = 32;
		bench.options.seed = seed;
		EXPECT_EQ(bench.run(Program().string(0, 1, 4096, 0xff)).findings.size(), 1U)
			<< seed;
	}
}

TEST(Search, AStringThatIsNotAlignedTearsBetweenItsElementsAndAtEachWord)
{
	Bench bench(64);

	bench.checker.look = [](Session &session) { return session.read(0, 64); };
	bench.run(Program().string(4, 8, 2, 1));
	EXPECT_EQ(bench.checker.checks, 16U);
}

TEST(Image, ItsDigestDependsOnItsBytesAlone)
{
	Bench bench(256);
	Image &image = bench.image;
	std::map<Bytes, Digest> digests;
	std::set<std::pair<uint64_t, uint64_t>> distinct;
	Random random(1);

	for (int i = 0; i < 5000; i++) {
		image.apply(Program().store(random.below(4) * 56, random.below(3) << 62).trace);
		ASSERT_EQ(digests.try_emplace(bench.memory, image.digest()).first->second,
			  image.digest());
		distinct.emplace(image.digest().low, image.digest().high);
	}
	EXPECT_EQ(digests.size(), 81U);
	EXPECT_EQ(distinct.size(), 81U);
}

/* If each store and each flush were to walk the whole line, this would not end. */
TEST(Search, SamplesALineWithManyStoresInFlight)
{
	Program program;
	Bench bench(64);

	for (uint64_t value = 1; value <= 200000; value++)
		program.store(value % 8 * 8, value).clwb(0);
	program.fence();
	bench.checker.look = [](Session &) { return ""; };
	bench.checker.accesses_known = false;
	bench.options.budget = 4;
	bench.run(program);
	EXPECT_EQ(bench.total(&Counts::bounded_points), 1U);
	EXPECT_EQ(bench.total(&Counts::quiet_points), 1U);
	EXPECT_EQ(bench.checker.checks, 4U);
}

TEST(Search, TriesBackgroundStoresLast)
{
	for (bool told : {false, true}) {
		Program program;
		Bench bench(8192);

		program.store(0, 1).store(64, 1).store(128, 1);
		for (uint64_t line = 3; line < 100; line++)
			program.store(line * 64, 1);
		bench.checker.look = [](Session &image) {
			unsigned int others = 0;

			for (uint64_t line = 1; line < 100; line++)
				others += image.peek(line * 64);
			return !image.peek(0) && others == 99 ? "torn" : "";
		};
		bench.checker.rule = [](const std::string &seen, const Moment &) { return seen; };
		bench.checker.accesses_known = false;
		bench.options.budget = 14;
		if (told)
			bench.options.is_background = [](uint32_t store) { return store >= 3; };
		EXPECT_EQ(bench.run(program).findings.size(), told ? 1U : 0U);
	}
}

} // namespace
} // namespace crashgen::test
