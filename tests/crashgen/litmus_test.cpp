// SPDX-License-Identifier: MIT
/* "10" is x=1, y=0. Each set is derived from the rules in docs/crash-model.md. */
#include <gtest/gtest.h>

#include <sstream>

#include "program.h"

namespace crashgen::test {
namespace {

constexpr uint64_t x = 0;
constexpr uint64_t y = 64;
constexpr uint64_t near = 8; /* a y in the line of x */

using Set = std::set<std::string>;

Set set_of(const std::string &words)
{
	std::istringstream in(words);

	return {std::istream_iterator<std::string>(in), {}};
}

struct Litmus {
	const char *name;
	Program program;
	uint64_t y_at;
	const char *adr_any;
	const char *adr_end;
	const char *eadr_any;
	const char *eadr_end;
	/* With a weak clflush, where that differs from ADR. */
	const char *weak_any = adr_any;
	const char *weak_end = adr_end;
};

void PrintTo(const Litmus &litmus, std::ostream *out)
{
	*out << litmus.name;
}

void expect_sets(const Litmus &litmus, Domain domain, const char *any, const char *end)
{
	for (bool pruned : {true, false}) {
		Program program = litmus.program;
		Bench bench(128);
		Set seen;
		Set seen_at_end;

		bench.options.rules.domain = domain;
		bench.checker.accesses_known = pruned;
		bench.checker.look = [&](Session &session) {
			uint64_t first = session.load(x, 1);

			return std::to_string(first) + std::to_string(session.load(litmus.y_at, 1));
		};
		bench.checker.rule = [&](const std::string &observation, const Moment &moment) {
			seen.insert(observation);
			if (moment.returned)
				seen_at_end.insert(observation);
			return "";
		};
		bench.run(program.end(0));
		EXPECT_EQ(seen, set_of(any));
		EXPECT_EQ(seen_at_end, set_of(end));
		EXPECT_EQ(bench.total(&Counts::bounded_points), 0U);
	}
}

class LitmusTest : public testing::TestWithParam<Litmus> {};

TEST_P(LitmusTest, Adr)
{
	expect_sets(GetParam(), Domain::adr, GetParam().adr_any, GetParam().adr_end);
}

TEST_P(LitmusTest, Eadr)
{
	expect_sets(GetParam(), Domain::eadr, GetParam().eadr_any, GetParam().eadr_end);
}

TEST_P(LitmusTest, WeakClflush)
{
	expect_sets(GetParam(), Domain::weak_clflush, GetParam().weak_any, GetParam().weak_end);
}

using P = Program;
constexpr const char *all = "00 10 01 11";
constexpr const char *in_order = "00 10 11";

std::vector<Litmus> the_twelve()
{
	return {
		{"two_lines", P().store(x, 1).store(y, 1), y, all, all, in_order, "11"},
		{"one_line", P().store(x, 1).store(near, 1), near, in_order, in_order, in_order,
		 "11"},
		{"clflush", P().store(x, 1).clflush(x).store(y, 1), y, in_order, "10 11", in_order,
		 "11", all, all},
		{"clwb_alone", P().store(x, 1).clwb(x).store(y, 1), y, all, all, in_order, "11"},
		{"clwb_fence", P().persist(x, 1).store(y, 1), y, in_order, "10 11", in_order, "11"},
		{"fence_alone", P().store(x, 1).fence().persist(y, 1), y, all, "01 11", in_order,
		 "11"},
		{"store_after_clwb", P().store(x, 1).clwb(x).store(x, 2).fence().store(y, 1), y,
		 "00 10 20 11 21", "10 20 11 21", "00 10 20 21", "21"},
		{"stream_unfenced", P().stream(x, 1).persist(y, 1), y, all, "11", all, "11"},
		{"stream_fenced", P().stream(x, 1).fence().store(y, 1), y, in_order, "10 11",
		 in_order, "11"},
		{"streams_in_one_line", P().stream(x, 1).stream(near, 1).fence(), near, all, "11",
		 all, "11"},
		{"fence_of_another_thread", P().on(1).store(x, 1).clwb(x).on(2).fence().store(y, 1),
		 y, all, all, in_order, "11"},
		{"clflush_of_another_thread", P().on(1).store(x, 1).on(2).clflush(x).store(y, 1), y,
		 in_order, "10 11", in_order, "11", all, all},
	};
}

std::vector<Litmus> same_bytes()
{
	return {
		{"stream_over_store", P().store(x, 1).stream(x, 2).fence(), y, "00 10 20", "20",
		 "00 10 20", "20"},
		{"store_over_stream", P().stream(x, 1).store(x, 2).clflush(x), y, "00 10 20", "20",
		 "00 10 20", "20", "00 10 20", "00 10 20"},
		{"two_streams", P().on(1).stream(x, 1).on(2).stream(x, 2).fence(), y, "00 10 20",
		 "20", "00 10 20", "20"},
		{"stream_beside_older_store", P().store(x, 1).stream(near, 1).fence(), near, all,
		 "01 11", in_order, "11"},
		{"stream_beside_newer_store", P().stream(x, 1).store(near, 1).clflush(x), near, all,
		 "01 11", all, "01 11", all, all},
		{"order_passes_through_a_stream",
		 P().store(x, 1).store(near, 1).stream(near, 2).fence(), near, "00 10 11 12", "12",
		 "00 10 11 12", "12"},
	};
}

std::vector<Litmus> msync()
{
	return {
		{"flushes_and_fences", P().store(x, 1).msync(x, 64).store(y, 1), y, in_order,
		 "10 11", in_order, "11"},
		{"only_its_range", P().store(x, 1).store(y, 1).msync(y, 64), y, all, "01 11",
		 in_order, "11"},
		{"completes_a_clwb", P().store(x, 1).clwb(x).msync(y, 64).store(y, 1), y, in_order,
		 "10 11", in_order, "11"},
		{"completes_a_stream", P().stream(x, 1).msync(y, 64).store(y, 1), y, in_order,
		 "10 11", in_order, "11"},
	};
}

std::vector<Litmus> widths_and_kinds()
{
	return {
		{"a_word_is_atomic", P().fill(Kind::store, x, 8, 1), 7, "00 11", "00 11", "00 11",
		 "11"},
		{"a_wider_store_is_not", P().fill(Kind::store, x, 16, 1), near, all, all, all,
		 "11"},
		{"nor_is_an_unaligned_word", P().fill(Kind::store, x, 9, 1), near, all, all, all,
		 "11"},
		{"bytes_of_a_word_in_order",
		 P().fill(Kind::store, x, 1, 1).fill(Kind::store, 1, 1, 1), 1, in_order, in_order,
		 in_order, "11"},
		{"locked_is_a_fence", P().store(x, 1).clwb(x).add(Kind::locked, 0, 0).store(y, 1),
		 y, in_order, "10 11", in_order, "11"},
		{"clflushopt_needs_a_fence",
		 P().store(x, 1).add(Kind::clflushopt, x, 1).store(y, 1), y, all, all, in_order,
		 "11"},
		{"a_flush_takes_the_whole_line", P().store(x, 1).clwb(63).fence().store(y, 1), y,
		 in_order, "10 11", in_order, "11"},
		{"a_flush_is_no_fence_for_a_stream", P().stream(x, 1).clflush(x).store(y, 1), y,
		 all, all, all, "01 11"},
	};
}

std::vector<Litmus> strings()
{
	return {
		{"bytes_tear", P().string(x, 1, 8, 1), 7, all, all, all, "11"},
		{"two_bytes_hold", P().string(x, 2, 4, 1), 1, "00 11", "00 11", "00 11", "11"},
		{"and_tear_from_the_next", P().string(x, 2, 4, 1), 2, all, all, all, "11"},
		{"four_bytes_hold", P().string(x, 4, 2, 1), 3, "00 11", "00 11", "00 11", "11"},
		{"and_tear_from_the_next_four", P().string(x, 4, 2, 1), 4, all, all, all, "11"},
		{"eight_bytes_hold", P().string(x, 8, 2, 1), 7, "00 11", "00 11", "00 11", "11"},
		{"a_later_store_waits_for_all", P().string(x, 1, 4, 1).store(near, 1), near,
		 in_order, in_order, in_order, "11"},
	};
}

std::vector<Litmus> clflush()
{
	return {
		{"then_a_fence", P().store(x, 1).clflush(x).fence().store(y, 1), y, in_order,
		 "10 11", in_order, "11"},
		{"then_a_lock", P().store(x, 1).clflush(x).add(Kind::locked, 0, 0).store(y, 1), y,
		 in_order, "10 11", in_order, "11"},
		{"then_another", P().store(x, 1).clflush(x).store(y, 1).clflush(y).fence(), y,
		 in_order, "11", in_order, "11", all, "11"},
		{"then_a_fence_of_another_thread",
		 P().on(1).store(x, 1).clflush(x).on(2).fence().store(y, 1), y, in_order, "10 11",
		 in_order, "11", all, all},
	};
}

std::string name_of(const testing::TestParamInfo<Litmus> &info)
{
	return info.param.name;
}

INSTANTIATE_TEST_SUITE_P(Twelve, LitmusTest, testing::ValuesIn(the_twelve()), name_of);
INSTANTIATE_TEST_SUITE_P(SameBytes, LitmusTest, testing::ValuesIn(same_bytes()), name_of);
INSTANTIATE_TEST_SUITE_P(Msync, LitmusTest, testing::ValuesIn(msync()), name_of);
INSTANTIATE_TEST_SUITE_P(Strings, LitmusTest, testing::ValuesIn(strings()), name_of);
INSTANTIATE_TEST_SUITE_P(Clflush, LitmusTest, testing::ValuesIn(clflush()), name_of);
INSTANTIATE_TEST_SUITE_P(More, LitmusTest, testing::ValuesIn(widths_and_kinds()), name_of);

} // namespace
} // namespace crashgen::test
