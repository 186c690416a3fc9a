// SPDX-License-Identifier: MIT
/* ctk alone: the PPT and pswap, against a plain map of pages. */
#include <map>

#include "ctk/format.h"
#include "rig.h"

namespace {

constexpr uint64_t pmd = 512, pud = 512 * pmd; /* in pages */
constexpr uint64_t flag_at = 900 * GiB;

/* Takes page numbers, where ctk takes addresses. */
struct Space {
	explicit Space(uint64_t size) : image(size)
	{
		const uint8_t uuid[CTK_UUID_SIZE] = {};

		if (ctk_format(image.data, size, uuid) || ctk_open(&k, image.data, size))
			throw std::runtime_error("cannot format");
		state.resize(ctk_state_size(&k) / 8 + 1);
		k.state = reinterpret_cast<ctk_state *>(state.data());
		EXPECT_EQ(ctk_recover(&k), 0);
		EXPECT_EQ(ctk_back(&k, flag_at, 1, CTK_ZERO), 0);
	}

	uint64_t *at(uint64_t number) const
	{
		uint64_t len = 8;

		return static_cast<uint64_t *>(ctk_resolve(&k, number * page, &len));
	}
	uint64_t &flag() const { return *at(flag_at / page); }
	int back(uint64_t first, uint64_t count, unsigned int flags = 0)
	{
		return ctk_back(&k, first * page, count, flags);
	}
	int release(uint64_t first, uint64_t count) { return ctk_release(&k, first * page, count); }
	int64_t swap(uint64_t a, uint64_t b, uint64_t count)
	{
		return ctk_pswap(&k, a * page, b * page, count, flag_at, 0);
	}
	uint64_t free_pages() const { return ctk_free_pages(&k); }
	std::string fault()
	{
		std::vector<uint64_t> scratch(state.size());

		return ctk_check(&k, scratch.data()) ? k.why : "";
	}

	Memory image;
	ctk k = {};
	std::vector<uint64_t> state;
};

#ifdef __SANITIZE_ADDRESS__
extern "C" void ctk_run_free(ctk *k, uint64_t page, uint64_t count);

TEST(Ctk, TheSanitizedBuildAssertsItsInvariants)
{
	Space space(MiB);

	EXPECT_DEATH(ctk_run_free(&space.k, 0, pmd), "block_account.*Assertion");
}
#endif

TEST(Pswap, ThePapersExampleExchangesFourPairs)
{
	const uint64_t count = pud + pmd + 2, a = pud, b = 4 * pud;
	Space space(3 * GiB);

	ASSERT_EQ(count, 262658U);
	ASSERT_EQ(space.back(a, count), 0);
	ASSERT_EQ(space.back(b, count), 0);
	std::vector<uint64_t *> was_a, was_b;
	for (uint64_t i = 0; i < count; i++) {
		was_a.push_back(space.at(a + i));
		was_b.push_back(space.at(b + i));
	}
	const std::vector<uint8_t> before(space.image.data, space.image.data + 2 * MiB);

	EXPECT_EQ(space.swap(a, b, count), 4);

	for (uint64_t i = 0; i < count; i++) {
		ASSERT_EQ(space.at(a + i), was_b[i]);
		ASSERT_EQ(space.at(b + i), was_a[i]);
	}
	/* All tables lie in the first block. Past the log, eight entries and the flag changed. */
	int changed = 0;
	for (uint64_t at = CTK_ROOT_AT; at < before.size(); at += 8)
		changed += memcmp(&before[at], space.image.data + at, 8) != 0;
	EXPECT_EQ(changed, 2 * 4 + 1);
	EXPECT_EQ(space.flag(), 1U);
	EXPECT_EQ(space.fault(), "");
}

TEST(Pswap, PairsDropAtEachLevelOfTheTable)
{
	Space space(3 * GiB);

	ASSERT_EQ(space.back(0, pud, CTK_NO_HUGE), 0);
	ASSERT_EQ(space.back(pud, pud), 0);
	EXPECT_EQ(space.swap(0, pud, pmd - 1), 511);
	EXPECT_EQ(space.swap(0, pud, pmd), 1);
	EXPECT_EQ(space.swap(0, pud, pud - 1), 511 + 511);
	EXPECT_EQ(space.swap(0, pud, pud), 1);
	/* Ranges that are not aligned alike go page by page, through a log of many pages. */
	EXPECT_EQ(space.swap(1, pud, 10 * pmd), 5120);
	EXPECT_EQ(space.fault(), "");
}

TEST(Pswap, RefusesBadArguments)
{
	Space space(4 * MiB);
	ctk *k = &space.k;

	ASSERT_EQ(space.back(0, 8), 0);
	EXPECT_EQ(space.swap(0, 3, 4), -EINVAL);
	EXPECT_EQ(space.swap(3, 0, 4), -EINVAL);
	EXPECT_EQ(space.swap(2, 2, 1), -EINVAL);
	EXPECT_EQ(space.swap(0, k->virtual_size / page - 1, 2), -EINVAL);
	EXPECT_EQ(space.swap(0, 8, UINT64_MAX / page + 2), -EINVAL);
	EXPECT_EQ(ctk_pswap(k, 1, 4 * page, 1, CTK_NO_FLAG, 0), -EINVAL);
	for (uint64_t flag : {flag_at + 4, flag_at + page, k->virtual_size, 8 * KiB, 20 * KiB})
		EXPECT_EQ(ctk_pswap(k, 0, 4 * page, 4, flag, 0), -EFAULT) << flag;
	EXPECT_EQ(space.flag(), 0U);
	EXPECT_EQ(space.swap(0, 4, 4), 4);
}

TEST(Pswap, ExchangesTwoPairsThatDoNotOverlap)
{
	Space space(4 * MiB);
	ctk_swap swaps[] = {{0, 10 * page, 2}, {2 * page, 11 * page, 2}};

	ASSERT_EQ(space.back(0, 4), 0);
	const uint64_t *first = space.at(0), *third = space.at(2);
	EXPECT_EQ(ctk_pswapv(&space.k, swaps, 2, flag_at, 0), -EINVAL);
	swaps[1].b = 13 * page;
	EXPECT_EQ(ctk_pswapv(&space.k, swaps, 2, 3 * page, 0), -EFAULT);
	EXPECT_EQ(ctk_pswapv(&space.k, swaps, 2, flag_at, 0), 4);
	EXPECT_EQ(space.at(10), first);
	EXPECT_EQ(space.at(13), third);
	EXPECT_EQ(space.flag(), 1U);
	EXPECT_EQ(space.fault(), "");
}

TEST(Pswap, WithoutSpaceSwapsNothingAndClearsTheFlag)
{
	Space space(4 * MiB);
	uint64_t backed = 0;

	while (space.back(backed, 1) == 0)
		backed++;
	const uint64_t *first = space.at(0);
	EXPECT_EQ(space.free_pages(), CTK_RESERVE);
	space.flag() = 1;

	EXPECT_EQ(space.swap(0, pud, 4), -ENOSPC);
	EXPECT_EQ(space.swap(0, 401, 400),
		  -ENOSPC); /* it has the tables, but no room for its log */
	EXPECT_EQ(space.flag(), 0U);
	EXPECT_EQ(space.at(0), first);
	EXPECT_EQ(space.fault(), "");
	EXPECT_EQ(ctk_pswap(&space.k, 0, pud * page, 4, flag_at, CTK_USE_RESERVE), 4);
	EXPECT_EQ(space.at(pud), first);
}

TEST(Ppt, ReleasesPartOfAHugePageOnAFullImage)
{
	Space space(4 * MiB);

	ASSERT_EQ(space.back(0, pmd), 0);
	for (uint64_t at = pmd; space.back(at, 1, CTK_USE_RESERVE) == 0;)
		at++;
	const uint64_t free = space.free_pages();
	const uint64_t *kept = space.at(200);

	EXPECT_EQ(space.release(100, 100), 0);
	EXPECT_EQ(space.free_pages(), free + 100 - 1); /* the split takes a table */
	EXPECT_EQ(space.at(199), nullptr);
	EXPECT_EQ(space.at(200), kept);
}

TEST(Ppt, ResolvesWholeRunsAndHoles)
{
	Space space(16 * MiB);
	uint64_t len = GiB;

	ASSERT_EQ(space.back(pmd, 2 * pmd), 0);
	EXPECT_EQ(ctk_resolve(&space.k, 5, &len), nullptr);
	EXPECT_EQ(len, 2 * MiB - 5);
	len = GiB;
	EXPECT_EQ(ctk_resolve(&space.k, 2 * MiB + 5, &len), space.image.data + 2 * MiB + 5);
	EXPECT_EQ(len, 4 * MiB - 5);
}

TEST(Ppt, AnImageOfAnySizeHasAllTheAddresses)
{
	const uint8_t uuid[CTK_UUID_SIZE] = {};
	Memory start(MiB);
	ctk k = {};

	for (uint64_t size : {MiB, 32 * GiB, 16 * TiB}) {
		ASSERT_EQ(ctk_format(start.data, size, uuid), 0);
		ASSERT_EQ(ctk_open(&k, start.data, size), 0);
		EXPECT_EQ(k.virtual_size, 64 * TiB);
	}
}

/* Each page keeps its memory from the time that it is backed, wherever swaps take it. */
class PptProperty : public testing::TestWithParam<int> {
protected:
	static constexpr uint64_t window = 6 * pmd;
	/* The first two straddle the edge of a PUD entry and of a PGD entry. */
	static constexpr uint64_t bases[] = {pud - 3 * pmd, 512 * pud - 3 * pmd, 7 * pud};

	uint64_t pick(uint64_t limit)
	{
		uint64_t value = random() % limit;

		return random() % 2 ? value : align_down(value, pmd);
	}

	void back(uint64_t first, uint64_t count)
	{
		const uint64_t free = space.free_pages();

		if (space.back(first, count, random() % 4 ? 0 : CTK_NO_HUGE)) {
			ASSERT_EQ(space.free_pages(), free);
			ASSERT_LT(free, count + CTK_RESERVE + 12);
			return;
		}
		for (uint64_t at = first; at < first + count; at++) {
			ASSERT_NE(space.at(at), nullptr);
			model[at] = model[at] ? model[at] : space.at(at);
		}
	}

	void step()
	{
		uint64_t count = random() % 3 ? pick(3 * pmd) : random() % 8;
		uint64_t a = bases[random() % 3] + pick(window - count);
		uint64_t b = bases[random() % 3] + pick(window - count);
		uint64_t kind = random() % 4;

		if (kind == 0) {
			back(a, count);
		} else if (kind == 1) {
			ASSERT_EQ(space.release(a, count), 0);
			for (uint64_t i = 0; i < count; i++)
				model[a + i] = nullptr;
		} else if (max64(a, b) - min64(a, b) >= count) {
			int64_t pairs = space.swap(a, b, count);

			ASSERT_EQ(space.flag(), pairs >= 0 ? 1U : 0U);
			ASSERT_TRUE(pairs >= 0 || pairs == -ENOSPC);
			for (uint64_t i = 0; pairs >= 0 && i < count; i++)
				std::swap(model[a + i], model[b + i]);
		}
	}

	std::mt19937_64 random = seeded(GetParam());
	Space space{GetParam() % 2 ? 48 * MiB : 9 * MiB + 3 * page};
	std::map<uint64_t, uint64_t *> model;
};

TEST_P(PptProperty, AgreesWithAMapOfPages)
{
	const uint64_t fresh = space.free_pages();

	for (int i = 0; i < 200; i++) {
		ASSERT_NO_FATAL_FAILURE(step()) << "step " << i;
		ASSERT_EQ(space.fault(), "") << "step " << i;
		uint64_t backed = 0, wrong = 0;
		for (auto [number, memory] : model) {
			wrong += space.at(number) != memory;
			backed += memory != nullptr;
		}
		ASSERT_EQ(wrong, 0U) << "step " << i;
		ASSERT_EQ(ctk_backed_pages(&space.k, 0, flag_at / page), backed);
	}
	ASSERT_EQ(space.release(0, flag_at / page), 0);
	EXPECT_EQ(space.free_pages(), fresh);
}

INSTANTIATE_TEST_SUITE_P(Seeds, PptProperty, testing::Range(0, 6));

} // namespace
