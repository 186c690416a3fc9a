// SPDX-License-Identifier: MIT
#include "fs/linux_fs.h"

#include "fs/generator.h"

#include <filesystem>
#include <fstream>
#include <grp.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/wait.h>

namespace crashgen::fs {
namespace {

constexpr uid_t ordinary_user = 1001;

/* Whether @body returns true, in a child process. */
bool holds_in_child(const std::function<bool()> &body)
{
	const pid_t child = fork();
	int status = 0;

	if (!child)
		_exit(!body());
	return waitpid(child, &status, 0) == child && status == 0;
}

bool become(uid_t user)
{
	return !user || (!setgroups(0, nullptr) && !setgid(user) && !setuid(user) &&
			 !prctl(PR_SET_DUMPABLE, 1));
}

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

/* The system call itself, or 1 for a step that takes no path. */
int64_t make_plainly(const Step &step)
{
	const char *path = step.path.c_str(), *other = step.other.c_str();
	const auto error = [](int64_t result) { return result < 0 ? -errno : result; };
	struct stat status{};
	char target[4096];

	switch (step.op) {
	case Op::open:
		return std::min<int64_t>(error(Descriptor(open(path, step.flags, step.mode)).get()),
					 0);
	case Op::stat:
		return error(stat(path, &status));
	case Op::lstat:
		return error(lstat(path, &status));
	case Op::truncate:
		return error(truncate(path, step.offset));
	case Op::mkdir:
		return error(mkdir(path, step.mode));
	case Op::rmdir:
		return error(rmdir(path));
	case Op::link:
		return error(link(path, other));
	case Op::symlink:
		return error(symlink(other, path));
	case Op::readlink:
		return error(readlink(path, target, step.length));
	case Op::unlink:
		return error(unlink(path));
	case Op::rename:
		return error(rename(path, other));
	case Op::chmod:
		return error(chmod(path, step.mode));
	case Op::chown:
		return error(chown(path, step.uid, step.gid));
	case Op::utimens:
		return error(utimensat(AT_FDCWD, path, step.times.data(), 0));
	default:
		return 1;
	}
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

		if (step.op > Op::open && step.op <= Op::list)
			continue;
		if (calls.size() % 200 == 0) {
			generator.study(read_tree(fs, times));
			step.op = Op::chmod, step.path = "/", step.mode = 0755;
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

		if (seteuid(0) || fchdir(jail.get()) || chroot(".") || chdir("/") || seteuid(user))
			return false;
		for (const auto &[step, result] : calls) {
			if (const int64_t plain = make_plainly(step); plain != result) {
				std::cerr << name_of(step.op) << ' ' << show_path(step.path) << ' '
					  << show_path(step.other) << ": " << result_name(result)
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
