// SPDX-License-Identifier: MIT
/* The users of a workload, which anyone can have, held to the real users of Linux. */
#include "child.h"
#include "fs/generator.h"
#include "fs/linux_fs.h"

#include <gtest/gtest.h>

namespace crashgen::fs {
namespace {

/* A step and its result. Now and then the tree is read first. */
struct Record {
	Step step;
	StepResult result;
	std::string tree;
};

std::vector<Record> record_steps(User user)
{
	const Scratch scratch;
	const ExplicitTimes times = Generator::times();
	LinuxFs fs(scratch, user);
	Stepper stepper(fs, times);
	Generator generator(2, fs, stepper);
	std::vector<Record> records(8000);

	generator.act_for(Identity::of(user).uid);
	for (size_t i = 0; i < records.size(); i++) {
		Record &record = records[i];

		if (i % 100 == 0) {
			const Tree tree = read_tree(fs, times);

			generator.study(tree);
			record.tree = tree.encode();
			record.step = Generator::opening_of_root();
			record.step.mode |= i % 200 ? S_ISGID : 0;
		} else if (i % 100 ==
			   1) { /* Chance seldom gives a set-gid directory another's group. */
			record.step = Generator::opening_of_root();
			record.step.op = Op::chown;
			record.step.uid = -1;
			record.step.gid = 1001 + generator.below(2);
		} else {
			record.step = generator.next();
			if (record.step.op != Op::access && generator.one_in(3))
				record.step.mode = generator.below(010000) & ~S_ISVTX;
		}
		stepper.aim(record.step);
		record.result = stepper.run(record.step);
	}
	return records;
}

bool repeats(const std::vector<Record> &records, User user)
{
	const Scratch scratch;
	const ExplicitTimes times = Generator::times();
	LinuxFs fs(scratch, user);
	Stepper stepper(fs, times);

	for (const auto &[step, result, tree] : records) {
		if ((!tree.empty() && read_tree(fs, times).encode() != tree) ||
		    !result.admits(stepper.run(step))) {
			std::cerr << "a difference at or before " << describe(step) << '\n';
			return false;
		}
	}
	return true;
}

/* Whether a process of @uid gets the @records when it acts as @user. */
bool repeats_as(uid_t uid, const std::vector<Record> &records, User user)
{
	return holds_in_child([&] {
		unsetenv("TMPDIR");
		return become(uid) && repeats(records, user);
	});
}

TEST(LinuxOwners, EachUserGetsWhatTheRealOneGetsWhoeverRunsTheOracle)
{
	constexpr uid_t stranger = 1002;

	if (geteuid() || getegid() || !is_mapped_uid(stranger))
		GTEST_SKIP() << "real users need root";
	for (const User user : {User::root, User::ordinary}) {
		const std::vector<Record> records = record_steps(user);

		EXPECT_TRUE(repeats_as(Identity::of(user).uid, records, User::process));
		EXPECT_TRUE(repeats_as(stranger, records, user));
	}
}

TEST(LinuxOwners, AnyoneCanBeUser0)
{
	const Scratch scratch;
	LinuxFs fs(scratch, User::root);
	struct stat status{};

	ASSERT_EQ(fs.mkdir("/d", 0), 0);
	ASSERT_EQ(fs.chown("/d", 3, 4), 0);
	ASSERT_EQ(fs.chmod("/d", 02000), 0);
	ASSERT_EQ(fs.symlink("d/f", "/dangling"), 0);

	const int fd = fs.open("/dangling", O_WRONLY | O_CREAT, 06010);

	ASSERT_EQ(fs.write(fd, "data", 4), 4);
	ASSERT_EQ(fs.stat("/d/f", &status), 0);
	EXPECT_EQ(status.st_mode, S_IFREG | 06010U);
	EXPECT_EQ(status.st_gid, 4U);
	ASSERT_EQ(fs.chown("/d/f", 7, -1), 0);
	ASSERT_EQ(fs.fstat(fd, &status), 0);
	EXPECT_EQ(status.st_mode, S_IFREG | 010U);
	EXPECT_EQ(status.st_uid, 7U);
}

TEST(LinuxOwners, AnyoneCanBeAnOrdinaryUserAndGetsTheirPrivilegesBack)
{
	const Scratch scratch;
	const std::string shut = scratch.path() + "/shut";
	struct stat status{};

	ASSERT_EQ(mkdir(shut.c_str(), 0), 0);

	const auto gets_in = [&] { return !!Descriptor(open(shut.c_str(), O_RDONLY)); };
	const bool got_in = gets_in();

	{
		LinuxFs fs(scratch, User::ordinary);

		ASSERT_EQ(fs.write(fs.open("/f", O_WRONLY | O_CREAT, 06555), "data", 4), 4);
		ASSERT_EQ(fs.stat("/f", &status), 0);
		EXPECT_EQ(status.st_mode, S_IFREG | 0555U);
		EXPECT_EQ(status.st_uid, ordinary_id);
		EXPECT_EQ(fs.truncate("/f", 0), -EACCES);
		EXPECT_EQ(fs.chown("/f", 0, -1), -EPERM);
		EXPECT_EQ(fs.chown("/f", ordinary_id, ordinary_id), 0);
	}
	EXPECT_EQ(gets_in(), got_in);
}

} // namespace
} // namespace crashgen::fs
