// SPDX-License-Identifier: MIT
/* The search against brute force, on seeded random programs and recoveries. */
#include <gtest/gtest.h>

#include "brute_force.h"
#include "engine/search/repeats.h"
#include "engine/search/replay.h"

namespace crashgen::test {
namespace {

constexpr size_t image_size = 128;
constexpr size_t image_of_sectors = 1088;
constexpr std::array<Domain, 5> domains = {Domain::eadr, Domain::adr, Domain::adr,
					   Domain::weak_clflush, Domain::adr};

/* Few places and few values, so that stores overlap and repeat what is there. */
uint64_t some_place(Random &random, uint64_t unit)
{
	constexpr std::array<uint64_t, 4> lines = {0, 64, 448, 512};
	const uint64_t line = lines[random.below(unit >= sector_size ? 4 : 2)];

	return line + random.below(3) * 8 + (random.below(4) ? 0 : random.below(8));
}

uint64_t some_length(Random &random)
{
	constexpr std::array<uint64_t, 6> lengths = {8, 8, 8, 1, 4, 16};

	return lengths[random.below(lengths.size())];
}

/* One sector or two, or one with a ragged end on either side. */
void add_some_sectors(Program &program, Random &random)
{
	constexpr std::array<std::pair<uint64_t, uint64_t>, 5> ranges = {
		{{0, 512}, {0, 512}, {512, 512}, {0, 1024}, {507, 520}}};
	const auto [at, length] = ranges[random.below(ranges.size())];

	program.fill(Kind::stream, at, length, random.below(3));
}

void add_some_event(Program &program, Random &random, uint64_t unit)
{
	constexpr std::array<Kind, 14> kinds = {
		Kind::store,  Kind::store,  Kind::store, Kind::store,      Kind::store,
		Kind::stream, Kind::stream, Kind::clwb,  Kind::clflushopt, Kind::clflush,
		Kind::fence,  Kind::fence,  Kind::msync, Kind::locked,
	};
	Kind kind = kinds[random.below(kinds.size())];
	uint64_t at = random.below(12) ? some_place(random, unit) : 60;
	uint64_t length = some_length(random);

	program.on(random.below(4) == 0);
	if (unit == large_sector_size && is_store(kind) && !random.below(5))
		program.fill(Kind::stream, 0, large_sector_size, random.below(3));
	else if (unit >= sector_size && is_store(kind) && !random.below(3))
		add_some_sectors(program, random);
	else if (kind == Kind::store && !random.below(6))
		program.string(at, 1 << random.below(4), 2, random.below(3));
	else if (is_store(kind))
		program.fill(kind, at, length, random.below(3));
	else
		program.add(kind, at, length);
}

Program some_program(Random &random, size_t events, uint64_t unit)
{
	Program program;

	for (size_t i = 0; i < events; i++) {
		add_some_event(program, random, unit);
		if (!random.below(6))
			program.add(Kind::marker, 0, 0);
	}
	return program;
}

/* What it does next, and what it observes, depend on all that it has loaded. */
Look some_recovery(uint64_t seed, uint64_t unit)
{
	return [seed, unit](Session &session) {
		uint64_t memory = seed;

		for (int step = 0; step < 9; step++) {
			Random random(step % 2 ? memory : combine(seed, step));

			if (step == 6) {
				session.recovered();
				/* Forgetting makes the second look differ from the first. */
				memory = seed % 2 ? memory : seed;
			}
			if (step < 6 && random.below(3)) {
				Program program;

				add_some_event(program, random, unit);
				session.execute(program.trace);
				continue;
			}

			uint64_t at = some_place(random, unit);
			std::string bytes = session.read(at, some_length(random));
			memory = hash_bytes(memory, bytes.data(), bytes.size());
		}
		return std::to_string(memory);
	};
}

/* An observation, and how many markers came before the first crash. */
using Outcomes = std::set<std::pair<std::string, size_t>>;

void recover_by_force(const Bytes &image, const Look &look, const Rules &rules, unsigned int depth,
		      size_t markers, Outcomes &outcomes)
{
	Session session(image);
	Outcome outcome = session.finish(look(session));
	BruteForce model(outcome.recovery, rules);
	std::set<Bytes> images;

	outcomes.emplace(outcome.observation, markers);
	for (size_t done = 0; depth > 1 && done <= outcome.recovery.events.size(); done++)
		images.merge(model.images(image, done));
	for (const Bytes &next : images)
		recover_by_force(next, look, rules, depth - 1, markers, outcomes);
}

Outcomes by_force(const Trace &trace, const Bytes &first, const Look &look, const Rules &rules,
		  unsigned int depth)
{
	std::map<size_t, std::set<Bytes>> images;
	BruteForce model(trace, rules);
	Outcomes outcomes;
	size_t markers = 0;

	for (size_t done = 0; done <= trace.events.size(); done++) {
		markers += done && is_marker(trace.events[done - 1].kind);
		images[markers].merge(model.images(first, done));
	}
	for (const auto &[count, some] : images)
		for (const Bytes &image : some)
			recover_by_force(image, look, rules, depth, count, outcomes);
	return outcomes;
}

Outcomes by_search(Bench &bench, const Program &program)
{
	Outcomes outcomes;

	bench.checker.rule = [&](const std::string &observation, const Moment &moment) {
		outcomes.emplace(observation, moment.labels);
		return "";
	};
	bench.run(program);
	bench.checker.rule = {};
	EXPECT_EQ(bench.memory, Bytes(bench.memory.size()));
	return outcomes;
}

struct Setting {
	unsigned int depth;
	uint64_t unit = word_size;
};

void PrintTo(const Setting &setting, std::ostream *out)
{
	*out << setting.depth << (setting.unit == large_sector_size ? "-large" : "")
	     << (setting.unit >= sector_size ? "-sectors" : "");
}

struct Case {
	Case(uint64_t seed, Setting setting)
		: random(combine(seed, setting.depth)),
		  bench(setting.unit == word_size ? image_size
						  : std::max(image_of_sectors, setting.unit))
	{
		program = some_program(random, 11 - 2 * setting.depth, setting.unit);
		bench.options.depth = setting.depth;
		bench.options.rules.unit = setting.unit;
		bench.options.budget = 100000;
		bench.options.rules.domain = domains[seed % domains.size()];
		bench.checker.look = some_recovery(random.next(), setting.unit);
	}

	Outcomes legal() const
	{
		return by_force(program.trace, Bytes(bench.memory.size()), bench.checker.look,
				bench.options.rules, bench.options.depth);
	}

	Random random;
	Program program;
	Bench bench;
};

class AtDepth : public testing::TestWithParam<Setting> {
protected:
	static uint64_t seeds()
	{
		return PROPERTY_SEEDS / (GetParam().depth < 3 ? 1 : 2) /
		       (GetParam().unit == word_size ? 1 : 2);
	}
};

TEST_P(AtDepth, PrunedSearchReachesExactlyTheOutcomesOfBruteForce)
{
	uint64_t pruned = 0;
	uint64_t deepest = 0;

	for (uint64_t seed = 0; seed < seeds(); seed++) {
		Case test(seed, GetParam());

		test.bench.options.audit = 1;
		ASSERT_EQ(by_search(test.bench, test.program), test.legal()) << "seed " << seed;
		ASSERT_EQ(test.bench.total(&Counts::bounded_points), 0U);
		pruned += test.bench.total(&Counts::states_pruned);
		deepest += test.bench.total(&Counts::states_checked, GetParam().depth);
	}
	EXPECT_GT(pruned, seeds());
	/* With sectors the places are twice as many, so a load meets a store less often. */
	EXPECT_GT(deepest, seeds() / (GetParam().unit == word_size ? 2 : 4));
}

TEST_P(AtDepth, BoundedSearchShowsOnlyLegalStatesAndKeepsToItsBudget)
{
	uint64_t bounded = 0;

	for (uint64_t seed = 0; seed < std::max<uint64_t>(seeds() / 4, 60); seed++) {
		Case test(seed, GetParam());
		const Bench &bench = test.bench;

		test.bench.options.budget = 1 + seed % 5;
		Outcomes found = by_search(test.bench, test.program);
		Outcomes legal = test.legal();
		ASSERT_TRUE(std::includes(legal.begin(), legal.end(), found.begin(), found.end()))
			<< seed;
		ASSERT_TRUE(bench.total(&Counts::bounded_points) || found == legal) << seed;
		ASSERT_LE(bench.total(&Counts::states_checked) +
				  bench.total(&Counts::states_cached),
			  bench.total(&Counts::quiet_points) +
				  bench.options.budget * (bench.total(&Counts::bounded_points) +
							  bench.total(&Counts::exhaustive_points)));
		bounded += bench.total(&Counts::bounded_points);
	}
	EXPECT_GT(bounded, 5U);
}

TEST_P(AtDepth, EachFindingReplaysFromItsNameAndStillFailsWhenShrunk)
{
	uint64_t deepest = 0;

	/* Few programs fail only at the last depth, so a short run may need more seeds for one. */
	for (uint64_t seed = 0; seed < seeds() * (deepest ? 1 : 20); seed++) {
		Case test(seed, GetParam());
		Bench &bench = test.bench;

		bench.options.budget = seed % 4 ? 1000 : 3;
		bench.checker.rule = [](const std::string &observation, const Moment &) {
			return std::stoull(observation) % 11 ? "" : "rule";
		};
		for (const Finding &finding : bench.run(test.program).findings) {
			Replayer replayer(test.program.trace, bench.options.rules, bench.image,
					  bench.observer, finding.state[0].point);
			auto replay = replayer.replay(parse_state(format_state(finding.state)));

			if (!replay)
				FAIL() << "seed " << seed;
			ASSERT_TRUE(replay->exact) << "seed " << seed;
			ASSERT_EQ(replay->outcome->observation, finding.violation.found) << seed;
			ASSERT_TRUE(replayer.breaks(shrink(replayer, *replay).state, "rule"))
				<< seed;
			deepest += finding.state.size() == GetParam().depth;
		}
	}
	EXPECT_GT(deepest, 0U);
}

TEST_P(AtDepth, ASearchInStagesLosesNoOutcomeIfItsAllowancesAreAmple)
{
	constexpr uint64_t ample = 1000000 * second_of_work;

	for (uint64_t seed = 0; seed < seeds() / 4; seed++) {
		Case whole(seed, GetParam()), staged(seed, GetParam());
		Pace &pace = staged.bench.options.pace.emplace();

		for (Event &event : staged.program.trace.events)
			event.site %= 2;
		pace.fit_budget = true;
		pace.allowances = {0, ample, ample, ample, 0, ample, ample};
		if (seed % 2)
			pace.deadline = Pace::Clock::now() + std::chrono::hours(100);
		ASSERT_EQ(by_search(staged.bench, staged.program),
			  by_search(whole.bench, whole.program))
			<< "seed " << seed;
		ASSERT_EQ(staged.bench.total(&Counts::exhaustive_points, 1),
			  whole.bench.total(&Counts::exhaustive_points, 1));
		ASSERT_EQ(staged.bench.total(&Counts::repeat_points), 0U) << "seed " << seed;
	}
}

struct NumberedSites final : Legend {
	Site site(uint32_t index) override { return {"fs.c", 1 + index, "", false}; }
	std::string phase(uint8_t) const override { return ""; }
};

TEST_P(AtDepth, ARunAmongManyShowsOnlyLegalStatesAndAllOfThemIfItCountsNoRepeat)
{
	uint64_t whole = 0, with_repeats = 0;

	for (uint64_t seed = 0; seed < seeds() / 4; seed++) {
		Case each(seed, GetParam()), some(seed, GetParam());
		Bench &bench = some.bench;
		const RepeatOptions wanted;
		Signatures signatures;
		NumberedSites sites;
		Repeats repeats(some.program.trace, bench.options.rules, bench.image, sites, wanted,
				signatures);

		bench.options.pace = pace_among_many(repeats);

		const Outcomes legal = by_search(each.bench, each.program),
			       found = by_search(bench, some.program);
		ASSERT_TRUE(std::includes(legal.begin(), legal.end(), found.begin(), found.end()))
			<< seed;
		ASSERT_TRUE(bench.total(&Counts::repeat_points) || found == legal) << seed;
		(bench.total(&Counts::repeat_points) ? with_repeats : whole)++;
	}
	EXPECT_GT(GetParam().depth == 1 ? whole : with_repeats, 0U);
}

/* As a recorded program: it answers late, and the observer may spare it an image. */
class SlowChecker final : public Checker {
public:
	SlowChecker(Checker &inner, size_t slots) : inner_(inner), slots_(slots) {}

	size_t slots() const override { return slots_; }
	bool has_room() const override { return held_.size() < slots_; }

	void submit(const Image &image, size_t markers, Manner manner,
		    std::shared_ptr<Check> check) override
	{
		const auto answer = std::make_shared<Check>();

		inner_.submit(image, markers, manner, answer);
		held_.emplace_back(std::move(check), answer->outcome);
		most_held = std::max(most_held, held_.size());
		runs++;
	}

	void collect() override
	{
		held_.back().first->outcome = held_.back().second;
		held_.pop_back();
	}

	size_t runs = 0;
	size_t most_held = 0;

private:
	Checker &inner_;
	size_t slots_;
	std::vector<std::pair<std::shared_ptr<Check>, std::shared_ptr<const Outcome>>> held_;
};

TEST_P(AtDepth, RecalledAndForeseenAnswersChangeNothing)
{
	size_t states = 0, runs = 0, most_held = 0;

	for (uint64_t seed = 0; seed < seeds() / 2 * (most_held == 3 ? 1 : 20); seed++) {
		Case test(seed, GetParam());
		Bench &bench = test.bench;

		bench.options.budget = seed % 3 ? 100000 : 4;

		const Outcomes expected = by_search(bench, test.program);
		for (const size_t slots : {1, 3}) {
			SlowChecker slow(bench.checker, slots);
			Observer observer(slow, bench.checker);
			Coverage coverage;
			Outcomes found;
			uint64_t checked = 0;

			bench.checker.rule = [&](const std::string &seen, const Moment &moment) {
				found.emplace(seen, moment.labels);
				return "";
			};
			search(test.program.trace, bench.image, observer, bench.options, coverage);
			for (const auto &[key, counts] : coverage.counts)
				checked += counts.states_checked;
			ASSERT_EQ(found, expected) << "seed " << seed;
			ASSERT_EQ(checked, bench.total(&Counts::states_checked)) << "seed " << seed;
			states += slots == 1 ? checked : 0;
			runs += slots == 1 ? slow.runs : 0;
			most_held = std::max(most_held, slow.most_held);
		}
	}
	EXPECT_LT(runs, states);
	EXPECT_EQ(most_held, 3U);
}

INSTANTIATE_TEST_SUITE_P(Property, AtDepth,
			 testing::Values(Setting{1}, Setting{2}, Setting{3},
					 Setting{1, sector_size}, Setting{2, sector_size},
					 Setting{3, sector_size}, Setting{2, large_sector_size}));

TEST(Property, WhatIsInFlightAtAPointDoesNotDependOnWhichOthersWereLookedAt)
{
	const auto describe = [](Model &model, const Image &image) {
		std::string text = std::to_string(model.fragments_in_flight());

		for (const Fragment &fragment : model.in_flight().fragments())
			text += " " + std::to_string(fragment.store) + "@" +
				std::to_string(fragment.line) + ":" +
				std::to_string(fragment.bytes);
		return text + " " + std::to_string(image.digest().low);
	};

	for (uint64_t seed = 0; seed < PROPERTY_SEEDS / 2; seed++) {
		Random random(seed);
		const Rules rules{domains[seed % domains.size()],
				  {},
				  false,
				  seed % 3 ? word_size : sector_size};
		const uint64_t stride = seed % 3 ? image_size : sector_size;
		Program program = some_program(random, 150, rules.unit);
		Bench always(8 * stride), seldom(8 * stride);

		for (Event &event : program.trace.events)
			event.offset += random.below(4) * stride;

		Model watched(program.trace, rules, always.image);
		Model unwatched(program.trace, rules, seldom.image);
		while (watched.next()) {
			const std::string expected = describe(watched, always.image);

			ASSERT_TRUE(unwatched.next());
			if (!random.below(12)) {
				ASSERT_EQ(describe(unwatched, seldom.image), expected) << seed;
			}
		}
	}
}

TEST(Property, AnAccessKeepsItsPlaceInAnImageOfAnySize)
{
	for (const uint64_t offset : {0ULL, (1ULL << 31) - 1, 1ULL << 31, (1ULL << 46) - 1}) {
		const Access access = Access::store(offset, Access::longest_far);

		EXPECT_EQ(std::tuple(access.offset(), access.length(), access.is_store()),
			  std::tuple(offset, Access::longest_far, true));
	}
}

TEST(Property, ACheckerThatHidesItsLoadsIsShownEveryLegalImage)
{
	for (uint64_t seed = 0; seed < PROPERTY_SEEDS / 2; seed++) {
		Case test(seed, {1});

		test.bench.checker.accesses_known = false;
		test.bench.checker.look = [](Session &session) {
			return session.read(0, image_size);
		};
		ASSERT_EQ(by_search(test.bench, test.program), test.legal()) << "seed " << seed;
	}
}

/* Holds a batch of images, and answers them in an order of its own. One image in 5 fails. */
class BatchChecker final : public Checker, public Judge {
public:
	explicit BatchChecker(size_t room) : room_(room), random_(room) {}

	bool reports_loads() const override { return false; }
	bool reads_markers() const override { return true; }
	bool has_room() const override { return held_.size() < room_; }

	void submit(const Image &image, size_t markers, Manner,
		    std::shared_ptr<Check> check) override
	{
		held_.emplace_back(hash_bytes(markers, image.data(), image.size()), check);
		most_held = std::max(most_held, held_.size());
	}

	void collect() override
	{
		std::swap(held_.at(random_.below(held_.size())), held_.back());

		Outcome outcome;
		outcome.observation = held_.back().first % 5 ? "" : "broken";
		if (held_.back().first % 15 == 0)
			outcome.cost = Outcome::Cost::timeout;
		held_.back().second->outcome = std::make_shared<Outcome>(outcome);
		held_.pop_back();
	}

	std::optional<Violation> judge(const std::string &observation, const Moment &) override
	{
		if (observation.empty())
			return std::nullopt;
		return Violation{observation, "", ""};
	}

	size_t most_held = 0;

private:
	size_t room_;
	Random random_;
	std::vector<std::pair<uint64_t, std::shared_ptr<Check>>> held_;
};

TEST(Property, AResultDoesNotDependOnHowManyImagesTheCheckerHolds)
{
	std::set<Stop> stops;
	size_t most_held = 0;

	for (uint64_t seed = 0; seed < PROPERTY_SEEDS / 2; seed++) {
		const auto search_with = [&](size_t room) {
			Case test(seed, {1});
			Bench &bench = test.bench;
			BatchChecker checker(room);
			Observer observer(checker, checker);

			bench.options.budget = seed % 2 ? 1000 : 4;
			bench.options.quota = {2, static_cast<Quota::WhenFull>(seed % 3)};

			const SearchResult result = search(test.program.trace, bench.image,
							   observer, bench.options, bench.coverage);
			std::string text = std::to_string(bench.coverage.failing_states);
			for (const auto count : {&Counts::exhaustive_points,
						 &Counts::bounded_points, &Counts::quiet_points,
						 &Counts::states_checked, &Counts::states_cached})
				text += " " + std::to_string(bench.total(count));
			for (const Finding &finding : result.findings)
				text += " " + format_state(finding.state);
			stops.insert(result.stop);
			most_held = std::max(most_held, checker.most_held);
			return std::pair(text, result.stop);
		};

		ASSERT_EQ(search_with(1), search_with(7)) << "seed " << seed;
	}
	EXPECT_EQ(most_held, 7U);
	EXPECT_EQ(stops, (std::set{Stop::none, Stop::quota, Stop::patience}));
}

} // namespace
} // namespace crashgen::test
