// SPDX-License-Identifier: MIT
/* The guarantees `fsync` and `atomic`, on planted trees and on random workloads. */
#include "stand_in.h"

#include <gtest/gtest.h>
#include <random>

namespace crashgen::fs {
namespace {

using Lines = std::vector<std::string>;

Lines operator+(Lines one, const Lines &other)
{
	one.insert(one.end(), other.begin(), other.end());
	return one;
}

/* The patterns 0 and 1 are those of /A/f and /g. The first crashed write has 2. */
Lines ledger_setup()
{
	return {"mkdir :/A 493",  "mkdir :/B 493",  "create :/A/f 420",  "append :/A/f 9000",
		"create :/g 420", "append :/g 100", "open :a :/A/f 2 0", "---"};
}

/* A length of a write's data, made for the offset @by further on, or of zeros or poison. */
struct Stretch {
	uint64_t length;
	int pattern;
	int64_t by = 0;
};
constexpr int no_data = -1, old_poison = -2;

Content content_made_of(const std::vector<Stretch> &stretches, uint64_t offset = 0)
{
	Content content(offset);

	for (const auto &[length, pattern, by] : stretches) {
		std::vector<uint8_t> bytes(length, pattern == no_data ? 0 : poison);

		if (pattern >= 0)
			fill_pattern(bytes.data(), length, content.size() + by, pattern);
		content.add(bytes.data(), length);
	}
	return content;
}

Entry &entry_at(Tree &tree, const std::string &path)
{
	return tree.entries.at(tree.find(path) - tree.entries.data());
}

class LedgerTest : public testing::Test {
protected:
	void run(const Lines &calls, Guarantee guarantee = Guarantee::fsync)
	{
		target = std::make_unique<StandIn>(ledger_setup() + calls);
		ASSERT_FALSE(target->consult(guarantee));
	}

	/* The crash comes after the last call, or inside it. */
	std::string report(const Tree &tree, bool inside = false)
	{
		const auto violation =
			target->judge(tree, target->trees.size() - 1 - inside, inside);

		return violation ? violation->rule + ": " + violation->expected + " | " +
					   violation->found
				 : "legal";
	}

	std::string rule(const Tree &tree, bool inside = false)
	{
		const std::string text = report(tree, inside);

		return text.substr(0, text.find(':'));
	}

	/* What these calls would have left in place of the workload's. */
	static Tree after(const Lines &calls)
	{
		return StandIn(ledger_setup() + calls + Lines{"sync"}).trees.back();
	}

	static Tree with(const std::string &path, const std::vector<Stretch> &stretches,
			 Tree tree = after({}))
	{
		Entry &entry = entry_at(tree, path);

		entry.content = content_made_of(stretches);
		entry.attributes.size = entry.content.size();
		return tree;
	}

	std::unique_ptr<StandIn> target;
};

TEST_F(LedgerTest, WhatNoSyncCoversIsOldOrNewPieceByPiece)
{
	run({"append :/g 50", "unlink :/A/f", "create :/B/n 420", "chmod :/g 384"});
	for (const Lines &calls : std::vector<Lines>{{},
						     {"create :/B/n 420"},
						     {"append :/g 50", "create :/B/n 420"},
						     {"unlink :/A/f", "chmod :/g 384"}})
		EXPECT_EQ(report(after(calls)), "legal");
	EXPECT_EQ(report(with("/g", {{100, 1}, {8, no_data}, {20, 2}})), "legal");
}

TEST_F(LedgerTest, NothingExistsThatNeverDid)
{
	run({"append :/g 50", "truncate :/A/f 20000", "link :/g :/B/g"});
	EXPECT_EQ(
		report(after({"create :/B/n 420"})),
		"invented: each name leads to a file that a call has put there | /B/n is 0 bytes, "
		"and nothing of that type was ever there");
	EXPECT_EQ(rule(after({"mkdir :/B/g 493"})), "invented");
	EXPECT_EQ(
		report(after({"chmod :/g 384"})),
		"invented: /g has mode 644, or what it has had since the set-up | /g has mode 600");
	EXPECT_EQ(rule(after({"chown :/ 1 1"})), "invented");
	EXPECT_EQ(rule(after({"truncate :/g 151"})), "invented");
	EXPECT_EQ(rule(after({"truncate :/A/f 12288"})), "invented");
	EXPECT_EQ(rule(with("/B/g", {{100, 1}}, after({"create :/B/g 420"}))), "invented");
}

TEST_F(LedgerTest, ACallThatHasNotBegunLeavesNothing)
{
	run({"append :/g 50", "create :/n 420"});
	EXPECT_TRUE(target->judge(target->trees[1], 0, false));
	EXPECT_FALSE(target->judge(target->trees[1], 0, true));
	EXPECT_TRUE(target->judge(target->trees[2], 1, false));
}

TEST_F(LedgerTest, TheSetUpIsSynced)
{
	run({"create :/n 420"});
	EXPECT_EQ(report(after({"unlink :/g"})),
		  "synced-names: /g is there, as the set-up has synced its name | that file is "
		  "missing");
	EXPECT_EQ(rule(after({"truncate :/g 0"})), "synced-data");
	EXPECT_EQ(rule(with("/g", {{100, no_data}})), "synced-data");
}

TEST_F(LedgerTest, ASyncOfAFileCoversItsDataAndSizeOnceItHasReturned)
{
	for (const char *sync : {"fsync :a", "fdatasync :a", "fdatasyncat :/ :A/f", "sync"}) {
		run({"write :/A/f 8990 20", sync});
		EXPECT_EQ(rule(after({}), true), "legal");
		EXPECT_EQ(rule(after({})), "synced-data");
		EXPECT_EQ(rule(with("/A/f", {{9000, 0}, {10, 2}})), "synced-data");
		EXPECT_EQ(rule(with("/A/f", {{8990, 0}, {20, 2}})), "legal");
	}
	EXPECT_EQ(
		report(with("/A/f", {{8990, 0}, {10, 2}, {10, no_data}})),
		"synced-data: in /A/f, 9000..9009 hold the data of `write /A/f 8990 20`, as `sync` "
		"has synced it | in /A/f, 9000..9009 hold zeros");
}

TEST_F(LedgerTest, ASyncOfAFileCoversNoOtherAndNoName)
{
	run({"append :/g 5", "create :/n 420", "fsync :a", "fsyncat :/ :n"});
	EXPECT_EQ(report(after({})), "legal");
	run({"append :/g 5", "fsyncat :/ :/"});
	EXPECT_EQ(report(after({})), "legal");
}

TEST_F(LedgerTest, SyncedDataFollowsTheFileThroughItsNames)
{
	run({"rename :/A/f :/B/f", "pwrite :a 9000 5", "unlink :/B/f", "fsync :a"});
	EXPECT_EQ(report(after({"pwrite :a 9000 5"})), "legal");
	EXPECT_EQ(report(after({"unlink :/A/f"})), "legal");
	EXPECT_EQ(
		report(after({})),
		"synced-data: /A/f is 9005 bytes, as `fsync a` has synced it | /A/f is 9000 bytes");

	run({"open :u :/A 4259842 420", "fwrite :u 30", "fsync :u", "flink :u :/g2"});
	EXPECT_EQ(report(target->trees.back()), "legal");
	EXPECT_EQ(rule(after({"create :/g2 420"})), "synced-data");
}

TEST_F(LedgerTest, ASynchronousWriteAndAnMsyncCoverTheirRangesAlone)
{
	const std::string dsync = "open :s :/A/f " + std::to_string(O_RDWR | O_DSYNC) + " 0";

	run({"pwrite :a 0 10", dsync, "pwrite :s 9000 10"});
	EXPECT_EQ(rule(with("/A/f", {{9000, 0}, {10, 3}})), "legal");
	EXPECT_EQ(rule(with("/A/f", {{9000, 0}, {10, no_data}})), "synced-data");
	EXPECT_EQ(rule(after({})), "synced-data");

	run({"pwritev :a 0 :4,6 " + std::to_string(RWF_DSYNC)});
	EXPECT_EQ(rule(after({})), "synced-data");

	run({"store :a 4090 12", "msync :a 4096 1"});
	EXPECT_EQ(rule(with("/A/f", {{4096, 0}, {6, 2}, {4898, 0}})), "legal");
	EXPECT_EQ(rule(with("/A/f", {{4090, 0}, {6, 2}, {4904, 0}})), "synced-data");
}

TEST_F(LedgerTest, ASyncOfADirectoryCoversItsNames)
{
	run({"create :/B/n 420", "unlink :/g", "fsyncat :/ :B"});
	EXPECT_EQ(rule(after({"create :/B/n 420"})), "legal");
	EXPECT_EQ(rule(after({"unlink :/g"})), "synced-names");
	for (const char *directory : {"A", "B"}) {
		run({"rename :/A/f :/B/f", std::string("fsyncat :/ :") + directory});
		EXPECT_EQ(rule(after({})), "synced-names");
	}
	run({"unlink :/g", "fsyncat :/ :."});
	EXPECT_EQ(report(after({})), "synced-names: `unlink /g` is durable, as `fsyncat / .` has "
				     "synced it | /g is as before that call");
}

TEST_F(LedgerTest, ASyncedDirectoryMayBeMissingIfItsOwnNameWasNotSynced)
{
	run({"mkdir :/N 493", "create :/N/n 420", "rename :/g :/N/g", "fsyncat :/ :N"});
	EXPECT_EQ(rule(after({})), "legal");
	EXPECT_EQ(rule(after({"mkdir :/N 493", "rename :/g :/N/g"})), "synced-names");
	EXPECT_EQ(rule(after({"unlink :/g"})), "rename");
}

TEST_F(LedgerTest, ARenameIsAtomic)
{
	run({"rename :/A/f :/B/f"});
	EXPECT_EQ(
		report(after({"link :/A/f :/B/f"}), true),
		"rename: just one of /A/f and /B/f names the file, as `rename /A/f /B/f` is atomic "
		"| both do");
	EXPECT_EQ(report(after({"unlink :/A/f"})),
		  "rename: one of /A/f and /B/f names the file, as `rename /A/f /B/f` is atomic | "
		  "neither does");

	run({"rename :/A/f :/g"});
	EXPECT_EQ(rule(after({"unlink :/g"})), "rename");
	EXPECT_EQ(rule(after({"unlink :/A/f"})), "rename");

	run({"create :/t 420", "rename :/t :/g"});
	EXPECT_EQ(rule(after({"unlink :/g"})), "rename");

	run({"rename :/A/f :/g", "rename :/g :/h"});
	EXPECT_EQ(rule(after({"rename :/A/f :/h"})), "rename");

	run({"create :/t 420", "exchange :/t :/g"});
	EXPECT_EQ(rule(after({"rename :/g :/t"})), "rename");

	run({"rename :/g :/h", "create :/g 420"});
	EXPECT_EQ(rule(after({"unlink :/g", "create :/g 420"})), "rename");
}

TEST_F(LedgerTest, AFileThatIsRenamedIntoPlaceIsWholeOnlyIfItWasSynced)
{
	const Lines write = {"create :/t 420", "append :/t 7"};
	const Tree empty = after({"truncate :/g 0"});

	run(write + Lines{"rename :/t :/g"});
	EXPECT_EQ(rule(empty), "legal");
	run(write + Lines{"fsyncat :/ :t", "rename :/t :/g"});
	EXPECT_EQ(rule(empty), "synced-data");
}

TEST_F(LedgerTest, NoFileShowsBytesThatWereNeverWrittenToIt)
{
	run({"unlink :/g", "create :/n 420", "append :/n 100", "append :/A/f 10"});
	EXPECT_EQ(report(with("/g", {{100, 2}})),
		  "contents: /g shows only bytes that were written to it, or zeros | in /g, 0..99 "
		  "hold the data of `append /n 100`");
	EXPECT_EQ(rule(with("/n", {{100, 1}}, target->trees.back())), "contents");
	EXPECT_EQ(rule(with("/A/f", {{9000, 0}, {10, old_poison}})), "contents");
	EXPECT_EQ(rule(with("/A/f", {{4096, 0, 4096}, {4904, 0}})), "contents");
}

TEST_F(LedgerTest, DataMayBeInPlaceBeforeItsMetadata)
{
	run({"truncate :/A/f 4500"});
	EXPECT_EQ(rule(with("/A/f", {{4500, 0}, {3692, no_data}, {808, 0}})), "legal");
	EXPECT_EQ(rule(with("/A/f", {{4499, 0}, {1, no_data}})), "synced-data");

	/* The write goes to the block that lay at 4096, and the collapse is lost. */
	run({"fallocate :/A/f 0 4096 8", "write :/A/f 0 64"});
	EXPECT_EQ(rule(with("/A/f", {{4096, 0}, {64, 2, -4096}, {4840, 0}})), "legal");
	EXPECT_EQ(rule(with("/A/f", {{8192, 0}, {64, 2, -8192}, {744, 0}})), "contents");
}

TEST_F(LedgerTest, AnExtensionShowsOnlyWhatWasWrittenThere)
{
	const auto extended = [](int pattern) {
		Tree tree = after({});

		entry_at(tree, "/g").beyond = content_made_of({{50, pattern}, {99, no_data}}, 100);
		return tree;
	};

	run({"append :/g 50"});
	EXPECT_EQ(rule(extended(2)), "legal");
	EXPECT_EQ(rule(extended(0)), "contents");
	run({"append :/g 50"}, Guarantee::atomic);
	EXPECT_EQ(rule(extended(2)), "contents");
}

TEST_F(LedgerTest, UnderAtomicEachWriteIsWholeOrAbsent)
{
	run({"write :/g 10 40", "write :/g 30 40", "append :/g 50"}, Guarantee::atomic);
	EXPECT_EQ(rule(with("/g", {{30, 1}, {40, 3}, {30, 1}})), "legal");
	EXPECT_EQ(rule(with("/g", {{10, 1}, {40, 2}, {50, 1}, {50, 4}})), "legal");
	EXPECT_EQ(
		report(with("/g", {{10, 1}, {40, 2}, {20, 3}, {30, 1}})),
		"whole-write: in /g, 30..49 hold the data of `write /g 30 40`, as `write /g 30 40` "
		"is whole or absent | in /g, 30..49 hold the data of `write /g 10 40`");
	EXPECT_EQ(rule(with("/g", {{100, 1}, {20, 4}})), "whole-write");
	EXPECT_EQ(rule(with("/g", {{100, 1}, {50, no_data}})), "whole-write");

	run({"write :/g 90 40"}, Guarantee::atomic);
	EXPECT_EQ(rule(with("/g", {{90, 1}, {10, 2}})), "whole-write");
	run({"store :a 0 40"}, Guarantee::atomic);
	EXPECT_EQ(rule(with("/A/f", {{10, 2}, {8990, 0}})), "legal");
}

TEST_F(LedgerTest, ManyFilesThatLookAlikeAreJudged)
{
	Lines calls;

	for (int round = 0; round < 12; round++) {
		for (int i = 6; i; i--)
			calls.push_back("rename :/" + std::to_string(i - 1) + " :/" +
					std::to_string(i));
		calls.emplace_back("create :/0 420");
	}
	run(calls);
	for (size_t i = 0; i < calls.size(); i += 9)
		EXPECT_EQ(rule(target->trees[i]), "legal");
}

Lines random_calls(std::mt19937 &random)
{
	const auto one_of = [&](const Lines &words) { return words[random() % words.size()]; };
	const auto file = [&] { return one_of({" :/A/f", " :/g", " :/B/f", " :/N/f", " :/h"}); };
	const auto folder = [&] { return one_of({" :/A", " :/B", " :/N", " :/A/N"}); };
	const auto number = [&] { return one_of({" 0", " 7", " 100", " 4096", " 5000", " 8192"}); };
	Lines calls;

	while (calls.size() < 12)
		calls.push_back(one_of(
			{"create" + file() + " 420", "unlink" + file(), "link" + file() + file(),
			 "rename" + file() + file(), "exchange" + file() + file(),
			 "mkdir" + folder() + " 493", "rmdir" + folder(),
			 "rename" + folder() + folder(), "append" + file() + number(),
			 "write" + file() + number() + number(), "pwrite :a" + number() + number(),
			 "truncate" + file() + number(), "store :a" + number() + " 50",
			 "ffallocate :a 4096 4096" + one_of({" 0", " 3", " 8", " 16", " 32"}),
			 "chmod" + file() + " 384", "fsyncat :/" + file(), "fsyncat :/" + folder(),
			 "fsync :a", "sync"}));
	return calls;
}

/*
 * A journal leaves the tree of some instant since the last sync of any kind. No tree from before a
 * `sync` passes for the one that it synced, and no byte of poison ever passes.
 */
TEST_F(LedgerTest, OnRandomWorkloadsItAdmitsWhatAJournalLeavesAndNothingStale)
{
	const size_t first = ledger_setup().size() - 2; /* the call before number 1 */
	size_t refused = 0;

	for (unsigned int seed = 0; seed < 60; seed++) {
		std::mt19937 random(seed);
		const Lines calls = random_calls(random);
		size_t synced = 0;

		SCOPED_TRACE(testing::PrintToString(calls));
		run(calls, seed % 2 ? Guarantee::atomic : Guarantee::fsync);

		const std::vector<Tree> &trees = target->trees;

		for (uint32_t now = 1; now < trees.size(); now++) {
			for (size_t then = synced; then <= now; then++)
				ASSERT_FALSE(target->judge(trees[then], now - 1, true))
					<< then << now;
			for (const Step &step : target->workload.calls[first + now].steps)
				synced = step.syncs_file() || step.op == Op::sync ? now : synced;
			for (size_t then = 0; then < now && calls[now - 1] == "sync"; then++) {
				const bool stale = !admits(trees[now], {}, trees[then]);

				ASSERT_EQ(target->judge(trees[then], now, false).has_value(),
					  stale);
				refused += stale;
			}
		}
		for (const Entry &entry : trees.back().entries) {
			std::vector<uint8_t> bytes = entry.content.bytes({0, UINT64_MAX});
			Tree tree = trees.back();

			if (bytes.empty())
				continue;
			bytes[random() % bytes.size()] = poison;
			(entry_at(tree, entry.path).content = Content())
				.add(bytes.data(), bytes.size());
			ASSERT_NE(rule(tree), "legal");
		}
	}
	EXPECT_GT(refused, 100U);
}

} // namespace
} // namespace crashgen::fs
