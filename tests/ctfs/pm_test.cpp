// SPDX-License-Identifier: MIT
/* The copy routines, and the hash that the format depends on. */
#include "ctk/hash.h"
#include "ctk/pm.h"
#include "rig.h"

TEST(Pm, CopiesAndZeroesExactlyItsRangeAtEveryAlignment)
{
	const std::string source = pattern(1, 400);

	for (size_t offset = 0; offset <= PM_LINE; offset++) {
		for (size_t len = 0; len < 300; len++) {
			alignas(PM_LINE) char memory[512];
			std::string expected(sizeof(memory), '#');

			memset(memory, '#', sizeof(memory));
			pm_copy(memory + offset, source.data() + len % 7, len);
			pm_drain();
			expected.replace(offset, len, source, len % 7, len);
			ASSERT_EQ(std::string(memory, sizeof(memory)), expected);

			pm_zero(memory + offset, len);
			pm_drain();
			expected.replace(offset, len, len, '\0');
			ASSERT_EQ(std::string(memory, sizeof(memory)), expected);
		}
	}
}

TEST(Pm, FindsTheFirstWordThatIsNotZero)
{
	for (size_t count = 0; count < 40; count++) {
		for (size_t at = 0; at <= count; at++) {
			std::vector<uint64_t> words(count + 1);

			words[at] = 1ULL << at;
			ASSERT_EQ(pm_skip_zeros(words.data(), count), at);
		}
	}
}

TEST(Pm, ChoosesTheBestInstructionsThatAreAllowed)
{
	std::ostringstream cpuinfo;

	cpuinfo << std::ifstream("/proc/cpuinfo").rdbuf();
	auto best = [&](const char *variable, const std::vector<std::string> &choices) {
		const char *limit = getenv(variable);
		bool allowed = !limit;

		for (const std::string &choice : choices) {
			std::string flag = " " + (choice == "avx512" ? "avx512f" : choice) + " ";

			allowed = allowed || choice == limit;
			if (allowed && cpuinfo.str().find(flag) != std::string::npos)
				return choice;
		}
		return std::string();
	};

	EXPECT_EQ(ctu_flush_name(), best("CTU_FLUSH", {"clwb", "clflushopt", "clflush"}));
	EXPECT_EQ(ctu_copy_name(), best("CTU_COPY", {"avx512", "avx2", "sse2"}));
}

/* The values come from the description in docs/format.md. Stored images depend on them. */
TEST(Hash, MatchesTheFormat)
{
	EXPECT_EQ(ctk_hash("", 0, 0), 0xfa99d0b4c78be55bULL);
	EXPECT_EQ(ctk_hash("persistent memory", 17, 42), 0x159cb886f7c21968ULL);
}
