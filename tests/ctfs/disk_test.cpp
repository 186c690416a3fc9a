// SPDX-License-Identifier: MIT
/*
 * Power failures under an image on a disk. A child makes calls, and we stop it at each of its
 * system calls. What it has synced by then is on the disk. Every other page, or sector, is there or
 * not at random. The test knows nothing of libctu but its calls, and sees syncs where the kernel
 * does.
 */
#include <linux/magic.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include <set>

#include "child.h"

namespace {

constexpr size_t image_size = MiB, sector = 512;

using Step = void (*)(const Calls &t, int fd);

/* In strict mode each is atomic. */
constexpr Step steps[] = {
	[](const Calls &t, int fd) { t.write(fd, 0, pattern(1, 20000)); },
	[](const Calls &t, int fd) { t.write(fd, 20000, pattern(2, 100)); },
	[](const Calls &t, int fd) { t.write(fd, 20100, pattern(3, 30000)); },
	[](const Calls &t, int fd) { t.write(fd, 9, pattern(4, 5000)); },
	[](const Calls &t, int fd) { t.write(fd, 3000, pattern(5, 25000)); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_link(t.fs, "/f", "/d/g"), 0); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_symlink(t.fs, "f", "/e"), 0); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_rename(t.fs, "/d/g", "/e"), 0); },
	[](const Calls &t, int fd) { EXPECT_EQ(ctu_ftruncate(t.fs, fd, 5000), 0); },
	[](const Calls &t, int fd) { t.write(fd, 70000, "past a hole"); },
	[](const Calls &t, int fd) { EXPECT_EQ(ctu_fallocate(t.fs, fd, 0, 0, 90000), 0); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_unlink(t.fs, "/e"), 0); },
	[](const Calls &t, int) { EXPECT_EQ(ctu_rmdir(t.fs, "/d"), 0); },
};

std::string disk_tree(const Calls &t)
{
	return t.problems() + t.describe({"/f", "/d", "/d/g", "/e"});
}

/* The tree before the first step, and after each. */
std::vector<std::string> expected_trees()
{
	MemoryFs t(image_size, CTU_STRICT);
	const int fd = t.open("/f");
	std::vector<std::string> trees = {disk_tree(t)};

	for (Step step : steps) {
		step(t, fd);
		trees.push_back(disk_tree(t));
	}
	trees.push_back(trees.back());
	return trees;
}

std::string folder_on_a_disk()
{
	for (const std::string &folder :
	     {testing::TempDir(), std::string("/var/tmp/"), std::string("./")}) {
		struct statfs host = {};

		if (!access(folder.c_str(), W_OK) && !statfs(folder.c_str(), &host) &&
		    host.f_type != TMPFS_MAGIC && host.f_type != RAMFS_MAGIC)
			return folder;
	}
	return "";
}

class Disk : public testing::Test {
protected:
	void SetUp() override
	{
		if (folder_on_a_disk().empty())
			GTEST_SKIP() << "needs a temporary folder that is not in memory";
		image = std::make_unique<ImageFile>(nullptr, folder_on_a_disk());
		ASSERT_EQ(image->mkfs(image_size), 0);
		FileFs(image->path).put("/f");
	}

	/* Runs @body on a mount in a child, and calls @at_point before each of its system calls. */
	int trace(uint32_t flags, const std::function<void(const Calls &)> &body,
		  const std::function<void()> &at_point)
	{
		durable = image->bytes();
		Child child([&] {
			ASSERT_EQ(ptrace(PTRACE_TRACEME, 0, 0, 0), 0);
			Child::hold();
			const FileFs t(image->path, CTU_STRICT, flags);
			body(t);
		});
		int status = 0;

		child.await_hold();
		while (resume(child.pid, &status)) {
			user_regs_struct call = {};

			ptrace(PTRACE_GETREGS, child.pid, 0, &call);
			const bool syncs = call.orig_rax == SYS_fsync ||
					   call.orig_rax == SYS_fdatasync ||
					   (call.orig_rax == SYS_msync && (call.rdx & MS_SYNC));
			if (syncs || call.orig_rax == SYS_getppid)
				at_point();
			if (syncs)
				note_sync(child.pid, call);
			if (!resume(child.pid, &status))
				break;
			if (syncs && failing)
				ptrace(PTRACE_POKEUSER, child.pid, offsetof(user_regs_struct, rax),
				       static_cast<long>(-EIO));
		}
		child.pid = 0;
		return status;
	}

	/* The tree after a power failure, in which one in @share of the @unit's in doubt get
	 * through. */
	std::string after_power_failure(size_t unit, unsigned int share)
	{
		const std::string cached = image->bytes();
		ctu_mount_options options = {};
		ctu_error error = {};
		Calls t;

		memcpy(copy.data, durable.data(), image_size);
		for (size_t at = 0; share && at < image_size; at += unit) {
			if (memcmp(copy.data + at, &cached[at], unit) != 0 && random() % share == 0)
				memcpy(copy.data + at, &cached[at], unit);
		}
		options.env = seeded_env();
		if (ctu_mount_memory(copy.data, image_size, &options, &t.fs, &error))
			return error.message;
		std::string text = disk_tree(t);
		ctu_abandon(t.fs);
		return text;
	}

	/* Runs the steps, and counts the states that a power failure leaves, and those that are
	 * wrong. */
	std::pair<int, int> count_states(uint32_t flags)
	{
		const std::vector<std::string> trees = expected_trees();
		int states = 0, wrong = 0;
		auto body = [&](const Calls &t) {
			const int fd = t.open("/f");

			for (Step step : steps) {
				step(t, fd);
				returned++;
				syscall(SYS_getppid);
			}
		};
		auto at_point = [&] {
			for (auto [unit, share] :
			     {std::pair{page, 0U}, {page, 2U}, {page, 2U}, {sector, 2U}}) {
				const std::string found = after_power_failure(unit, share);

				states++;
				wrong += found != trees.at(returned) &&
					 found != trees.at(returned + 1);
			}
		};

		EXPECT_EQ(trace(flags, body, at_point), 0);
		return {states, wrong};
	}

	std::unique_ptr<ImageFile> image;
	size_t &returned = *shared_with_children<size_t>();
	bool &failing = *shared_with_children<bool>(); /* syncs give EIO */

private:
	static bool resume(pid_t pid, int *status)
	{
		return ptrace(PTRACE_SYSCALL, pid, 0, 0) == 0 && waitpid(pid, status, 0) == pid &&
		       WIFSTOPPED(*status);
	}

	void note_sync(pid_t pid, const user_regs_struct &call)
	{
		const std::string cached = image->bytes();
		std::ifstream maps("/proc/" + std::to_string(pid) + "/maps");

		if (call.orig_rax != SYS_msync)
			durable = cached;
		for (std::string line; call.orig_rax == SYS_msync && std::getline(maps, line);) {
			std::istringstream fields(line);
			uint64_t start = 0, end = 0, offset = 0;
			std::string access;
			char dash = 0;

			fields >> std::hex >> start >> dash >> end >> access >> offset;
			const uint64_t from = std::max<uint64_t>(start, call.rdi);
			const uint64_t to = std::min<uint64_t>(
				end, (call.rdi + call.rsi + page - 1) / page * page);
			if (from < to && access.back() == 's' &&
			    line.find(image->folder.substr(image->folder.rfind('/'))) !=
				    std::string::npos)
				durable.replace(offset + from - start, to - from, cached,
						offset + from - start, to - from);
		}
	}

	std::string durable;
	Memory copy{image_size};
	std::mt19937_64 random = seeded(1);
};

TEST_F(Disk, KeepsTheContractAtAnyPowerFailure)
{
	const auto [states, wrong] = count_states(0);

	EXPECT_EQ(wrong, 0) << "of " << states;
	EXPECT_GT(states, 400);
}

#ifdef CTU_MOUNT_SCRATCH

TEST_F(Disk, AScratchImageDoesNot)
{
	EXPECT_GT(count_states(CTU_MOUNT_SCRATCH).second, 10);
}

TEST_F(Disk, AScratchImageKeepsWhatIsAskedFor)
{
	std::vector<std::string> found;
	auto body = [&](const Calls &t) {
		const int fd = t.open("/f");
		iovec text = {const_cast<char *>("vector"), 6};
		void *memory = nullptr;
		const std::function<void()> ways[] = {
			[&] { t.write(t.open("/f", O_WRONLY | O_SYNC), 0, "sync"); },
			[&] { t.write(t.open("/f", O_WRONLY | O_DSYNC), 4, "dsync"); },
			[&] { ctu_pwritev(t.fs, fd, &text, 1, 9, RWF_SYNC); },
			[&] { ctu_pwritev(t.fs, fd, &text, 1, 15, RWF_DSYNC); },
			[&] { t.write(fd, 21, "fsync"), ctu_fsync(t.fs, fd); },
			[&] { t.write(fd, 26, "all"), ctu_sync(t.fs); },
			[&] {
				ctu_mmap(t.fs, nullptr, 1, PROT_WRITE, MAP_SHARED, fd, 0, &memory);
				*static_cast<char *>(memory) = '*';
				ctu_msync(t.fs, memory, 1, MS_SYNC);
			}};

		for (const auto &way : ways) {
			way();
			returned++;
			syscall(SYS_getppid);
		}
	};
	auto at_point = [&] {
		if (returned == found.size())
			return;
		found.push_back(after_power_failure(page, 0));
		EXPECT_EQ(found.back(), after_power_failure(page, 1)) << "way " << returned;
	};

	ASSERT_EQ(trace(CTU_MOUNT_SCRATCH, body, at_point), 0);
	EXPECT_EQ(std::set(found.begin(), found.end()).size(), 7U);
}

TEST_F(Disk, AWriteThatTheDiskRefusesFails)
{
	auto body = [&](const Calls &t) {
		const int fd = t.open("/f");

		t.write(fd, 0, "first");
		failing = true;
		EXPECT_LT(ctu_pwrite(t.fs, fd, "second", 6, 5), 0);
		failing = false;
		EXPECT_EQ(ctu_fsync(t.fs, fd), -EIO);
		EXPECT_LT(ctu_mkdir(t.fs, "/d", 0755), 0);
		_exit(HasFailure());
	};

	EXPECT_EQ(trace(0, body, [] {}), 0);
}

TEST_F(Disk, TheFirstMountDecides)
{
	ctu_fs *fs = nullptr;
	ctu_error error = {};

	{
		const FileFs safe(image->path), scratch(image->path, CTU_SYNC, CTU_MOUNT_SCRATCH);

		EXPECT_EQ(count_states(CTU_MOUNT_SCRATCH).second, 0);
	}
	const FileFs scratch(image->path, CTU_SYNC, CTU_MOUNT_SCRATCH);
	EXPECT_EQ(ctu_mount(image->path.c_str(), nullptr, &fs, &error), -EBUSY);
	EXPECT_NE(std::string(error.message).find("scratch"), std::string::npos);
}

#endif

} // namespace
