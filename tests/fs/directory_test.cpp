// SPDX-License-Identifier: MIT
/* A whole crash test on a plain directory. Damage done by hand stands in for a crash. */
#include "canonical.h"
#include "directory_target.h"
#include "memory_machine.h"

#include <filesystem>
#include <fstream>
#include <grp.h>
#include <sys/prctl.h>

namespace crashgen::fs {
namespace {

namespace disk = std::filesystem;

class DirectoryTest : public testing::Test, public MemoryMachine {
protected:
	/* What is wrong once @damage has followed the last call, or "". */
	std::string verdict(const std::function<void()> &damage, bool shared = true,
			    Guarantee guarantee = Guarantee::strict)
	{
		const Workload workload = Workload::parse(canonical(
			{"mkdir :/d 511", "create :/d/f 438", "append :/d/f 5000", "---",
			 "write :/d/f 4000 50000", "link :/d/f :/hard", "symlink :/d/f :/soft",
			 "rename :/d :/e", "rmdir :/e", "open :a :/e 4259842 420", "fwrite :a 10",
			 "mmap :a 10", "fsync :a", "flink :a :/new", "fallocate :/new 0 20000 1",
			 "utimens :/new 5 6", "create :/shut 0", "chmod :/e 0"}));
		const Scratch scratch;
		const auto subject =
			make_file_subject(std::make_unique<DirectoryTarget>(scratch.path(), shared),
					  workload, guarantee, true);
		auto violation = run(*subject);

		root = scratch.path() + "/workload";
		if (!violation) {
			damage();
			violation = recover_and_judge(*subject);
		}
		if (violation)
			return violation->rule + ": " + violation->found;
		return disk::is_empty(root) ? "" : "the probe has not deleted everything";
	}

	disk::path root;
};

TEST_F(DirectoryTest, ADirectoryThatIsLeftAlonePasses)
{
	EXPECT_EQ(verdict([] {}), "");
}

TEST_F(DirectoryTest, ItPassesForAUserWhomModesKeepOut)
{
	const auto as_user = [this] {
		const bool failed = !geteuid() && (setgroups(0, nullptr) || setgid(1001) ||
						   setuid(1001) || prctl(PR_SET_DUMPABLE, 1));

		_exit(failed || !verdict([] {}).empty());
	};

	EXPECT_EXIT(as_user(), testing::ExitedWithCode(0), "");
}

TEST_F(DirectoryTest, ADamagedTreeIsJudgedWrong)
{
	EXPECT_EQ(verdict([&] { disk::remove(root / "soft"); }), "durability: /soft is missing");
	EXPECT_EQ(verdict([&] { disk::resize_file(root / "hard", 5000); }),
		  "durability: /e/f is 5000 bytes and /hard is 5000 bytes");
	EXPECT_EQ(verdict([&] { std::fstream(root / "hard").seekp(70).put('\0'); }),
		  "contents: /e/f is 54000 bytes; byte 70 holds zeros");
	EXPECT_EQ(verdict([&] { remove_tree(root); }), "recovery: mount gives ENOENT");
}

TEST_F(DirectoryTest, TheProbeFindsSpaceThatDoesNotComeBack)
{
	const auto hide_space = [&] {
		std::ofstream(root / "../hidden") << std::string(1 << 20, 'x');
	};

	EXPECT_EQ(verdict(hide_space, false).substr(0, 5), "leak:");
	EXPECT_EQ(verdict(hide_space, false, Guarantee::fsync), "");
}

TEST_F(DirectoryTest, WhatIsAlreadyThereIsNotTouched)
{
	const Scratch scratch;
	const std::string kept = scratch.path() + "/workload/kept";
	const auto subject = make_file_subject(
		std::make_unique<DirectoryTarget>(scratch.path(), true),
		Workload::parse(canonical({"---", "rmdir :/kept"})), Guarantee::strict, true);

	disk::create_directories(kept);
	EXPECT_THROW(run(*subject), std::system_error);
	EXPECT_TRUE(disk::exists(kept));
}

} // namespace
} // namespace crashgen::fs
