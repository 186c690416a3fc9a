// SPDX-License-Identifier: MIT
#include "fs/linux_fs.h"

#include "child.h"
#include "fs/generator.h"

#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <sys/prctl.h>

namespace crashgen::fs {
namespace {

constexpr uid_t ordinary_user = 1001;

TEST(LinuxFs, NoPathOrLinkLeadsOutside)
{
	const Scratch outside, scratch;
	const std::string victim = outside.path() + "/victim";
	const timespec times[2] = {{1, 0}, {1, 0}};
	struct stat before{}, after{};
	LinuxFs fs(scratch);

	std::ofstream(victim) << "data";
	ASSERT_EQ(stat(victim.c_str(), &before), 0);
	ASSERT_EQ(fs.symlink(outside.path(), "/dir"), 0);
	ASSERT_EQ(fs.symlink(victim, "/file"), 0);
	ASSERT_EQ(fs.symlink("../../../../../../..", "/up"), 0);
	for (const std::string &path : {victim, "/../../../../../.." + victim, "/up" + victim,
					std::string("/dir/victim"), std::string("/file/")}) {
		EXPECT_LT(fs.open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600), 0) << path;
		EXPECT_EQ(fs.truncate(path, 0), -ENOENT);
		EXPECT_EQ(fs.chmod(path, 0), -ENOENT);
		EXPECT_EQ(fs.chown(path, -1, -1), -ENOENT);
		EXPECT_EQ(fs.utimens(path, times), -ENOENT);
		EXPECT_EQ(fs.link(path, "/stolen"), -ENOENT);
		EXPECT_LT(fs.rename(path, "/stolen"), 0);
		EXPECT_LT(fs.unlink(path), 0);
	}
	ASSERT_EQ(fs.mkdir("/d", 0755), 0);
	ASSERT_EQ(fs.symlink("../up", "/d/up"), 0);
	ASSERT_EQ(fs.symlink(victim, "/d/file"), 0);
	for (const int dir : {fs.open("/d", O_PATH, 0), fs.open("/", O_RDONLY, 0)}) {
		for (const std::string &path :
		     {victim, "../../../../../.." + victim, "up" + victim,
		      std::string("../dir/victim"), std::string("file")}) {
			const At at{dir, path.c_str()};

			EXPECT_EQ(fs.openat(at, O_WRONLY | O_CREAT | O_TRUNC, 0600), -ENOENT)
				<< path;
			EXPECT_EQ(fs.truncateat(at, 0), -ENOENT);
			EXPECT_EQ(fs.fchmodat(at, 0, 0), -ENOENT);
			EXPECT_EQ(fs.linkat(at, {dir, "stolen"}, AT_SYMLINK_FOLLOW), -ENOENT);
		}
		EXPECT_EQ(fs.mkdirat({dir, "../../d"}, 0755), -EEXIST);
	}
	EXPECT_EQ(fs.openat({fs.open("/file", O_PATH | O_NOFOLLOW, 0), nullptr}, O_WRONLY | O_TRUNC,
			    0),
		  -ELOOP);
	EXPECT_EQ(fs.truncate("/file", 0), -ENOENT);
	EXPECT_EQ(fs.mkdir("/up/../../inside", 0755), 0);
	EXPECT_EQ(fs.stat("/inside", &after), 0);
	ASSERT_EQ(stat(victim.c_str(), &after), 0);
	EXPECT_EQ(after.st_size, 4);
	EXPECT_EQ(after.st_ctim.tv_nsec, before.st_ctim.tv_nsec);
	EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.path()), {}), 1);
}

TEST(LinuxFs, AnOrdinaryUserReadsAShutTreeAndLeavesItShut)
{
	EXPECT_TRUE(holds_in_child([] {
		unsetenv("TMPDIR");
		if (!geteuid() && is_mapped_uid(ordinary_user) && !become(ordinary_user))
			return false;

		const Scratch scratch;
		const timespec times[2] = {{7, 0}, {7, 0}};
		const ExplicitTimes known{7 * nanoseconds};
		LinuxFs fs(scratch);

		fs.mkdir("/d", 0700);
		fs.write(fs.open("/d/f", O_WRONLY | O_CREAT, 0), "data", 4);
		fs.utimens("/d/f", times);
		fs.chmod("/d", 02000);
		fs.chmod("/", 0);

		const Tree tree = read_tree(fs, known);

		return tree.entries.size() == 3 &&
		       tree.entries[1].attributes.mode == (S_IFDIR | 02000) &&
		       tree.entries[2].content.size() == 4 &&
		       tree.entries[2].attributes.atime == 7 * nanoseconds &&
		       read_tree(fs, known).encode() == tree.encode();
	}));
}

using Slots = std::array<Descriptor, Generator::slots>;

/* The system call itself. */
int64_t make_plainly(const Step &step, Slots &slots)
{
	const char *path = step.path.c_str(), *other = step.other.c_str();
	const auto error = [](int64_t result) { return result < 0 ? -errno : result; };
	const auto fd = [&](int slot) {
		return slot == root_slot ? AT_FDCWD : slots.at(slot).get();
	};
	const int dir = fd(step.dir.value_or(root_slot)), other_dir = fd(step.other_dir);
	struct stat status{};
	char target[4096];
	int opened = 0;

	switch (step.op) {
	case Op::open:
		opened = static_cast<int>(error(openat(dir, path, step.flags, step.mode)));
		slots.at(step.slot) = Descriptor(std::max(opened, -1));
		return std::min(opened, 0);
	case Op::stat:
		return error(fstatat(dir, path, &status, step.flags));
	case Op::lstat:
		return error(lstat(path, &status));
	case Op::truncate:
		return error(truncate(path, step.offset));
	case Op::mkdir:
		return error(mkdirat(dir, path, step.mode));
	case Op::rmdir:
		return error(rmdir(path));
	case Op::link:
		return error(linkat(dir, path, other_dir, other, step.flags));
	case Op::symlink:
		return error(symlinkat(other, dir, path));
	case Op::readlink:
		return error(readlinkat(dir, path, target, step.length));
	case Op::unlink:
		return error(unlinkat(dir, path, step.flags));
	case Op::rename:
		return error(renameat2(dir, path, other_dir, other, step.flags));
	case Op::exchange:
		return error(renameat2(dir, path, other_dir, other, RENAME_EXCHANGE));
	case Op::chmod:
		return error(fchmodat(dir, path, step.mode, 0));
	case Op::chown:
		return error(fchownat(dir, path, step.uid, step.gid, step.flags));
	case Op::utimens:
		return error(utimensat(dir, path, step.times.data(), step.flags));
	default:
		return -ENOSYS;
	}
}

/* Whether every Linux has a call on paths for it, and the oracle means to agree with that. */
bool is_plain(const Step &step, FileSystem &fs, const Stepper &stepper)
{
	struct stat status{};

	for (const At at : {stepper.at(step), stepper.other_at(step)})
		if (!fs.fstat(at.dir, &status) && !status.st_nlink)
			return false;
	return !takes_descriptor(step.op) && !step.on_dir && step.op != Op::access &&
	       step.op != Op::statfs && step.op != Op::limit &&
	       !(step.op == Op::truncate && step.dir) && !(step.op == Op::chmod && step.flags) &&
	       !(step.op == Op::link && step.flags == AT_EMPTY_PATH);
}

/* Random calls on paths, each with the result that LinuxFs gave. */
std::vector<std::pair<Step, int64_t>> record_calls()
{
	const Scratch scratch;
	const ExplicitTimes times;
	LinuxFs fs(scratch);
	Stepper stepper(fs, times);
	Generator generator(1, fs, stepper);
	std::vector<std::pair<Step, int64_t>> calls;

	while (calls.size() < 20000) {
		Step step = generator.next();

		if (!is_plain(step, fs, stepper))
			continue;
		if (calls.size() % 200 == 0) {
			generator.study(read_tree(fs, times));
			step = Generator::opening_of_root();
		}
		calls.emplace_back(step, stepper.run(step).value);
	}
	return calls;
}

bool agrees_with_chroot(uid_t user)
{
	const Scratch scratch;
	const std::string root = scratch.path() + "/root";

	if (mkdir(root.c_str(), 0755) || chown(root.c_str(), user, user))
		return false;
	return holds_in_child([&] {
		const Descriptor jail(open(root.c_str(), O_PATH));

		unsetenv("TMPDIR");
		/* The saved id stays 0, so that chroot() is still possible afterwards. */
		if (setgroups(0, nullptr) || setgid(user) || setresuid(user, user, 0) ||
		    prctl(PR_SET_DUMPABLE, 1))
			return false;

		const auto calls = record_calls();
		Slots slots;

		if (seteuid(0) || fchdir(jail.get()) || chroot(".") || chdir("/") || seteuid(user))
			return false;
		for (const auto &[step, result] : calls) {
			if (const int64_t plain = make_plainly(step, slots); plain != result) {
				std::cerr << describe(step) << ": " << result_name(result)
					  << ", not " << result_name(plain) << '\n';
				return false;
			}
		}
		return true;
	});
}

TEST(LinuxFs, GivesWhatPlainCallsGiveAfterChroot)
{
	if (!is_mapped_uid(ordinary_user) ||
	    !holds_in_child([] { return !chroot("/") && !chdir("/"); }))
		GTEST_SKIP() << "chroot needs root";
	EXPECT_TRUE(agrees_with_chroot(0));
	EXPECT_TRUE(agrees_with_chroot(ordinary_user));
}

} // namespace
} // namespace crashgen::fs
