// SPDX-License-Identifier: MIT
/* Many threads on one mount, and many processes on one image, some of which die. */
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <functional>
#include <thread>

#include "child.h"

namespace {

void in_threads(int count, const std::function<void(int)> &body)
{
	std::vector<std::thread> threads;

	threads.reserve(count);
	for (int i = 0; i < count; i++)
		threads.emplace_back(body, i);
	for (std::thread &thread : threads)
		thread.join();
}

/* A call on a small set of names that others use too. It may fail, but only for their sake. */
int random_call(ctu_fs *fs, std::mt19937_64 &random)
{
	static const char *const paths[] = {"/a",   "/b",     "/a/a",   "/a/b",
					    "/b/a", "/a/a/a", "/b/a/.."};
	static const std::string data(40 * KiB, 'x');
	const char *path = paths[random() % std::size(paths)];
	const char *other = paths[random() % std::size(paths)];
	ctu_dirent entry = {};
	int fd, result;

	switch (random() % 8) {
	case 0:
		return ctu_mkdir(fs, path, 0755);
	case 1:
		return ctu_rmdir(fs, path);
	case 2:
		return ctu_unlink(fs, path);
	case 3:
		return ctu_rename(fs, path, other);
	case 4:
		return ctu_link(fs, path, other);
	case 5:
		return ctu_truncate(fs, path, random() % (3 * MiB));
	case 6:
		fd = ctu_open(fs, path, O_RDONLY, 0);
		while (ctu_readdir(fs, fd, &entry) == 1)
			;
		return fd < 0 ? fd : ctu_close(fs, fd);
	default:
		fd = ctu_open(fs, path, O_RDWR | O_CREAT, 0644);
		if (fd < 0)
			return fd;
		result = ctu_pwrite(fs, fd, data.data(), random() % data.size(), random() % 9000);
		ctu_close(fs, fd);
		return result;
	}
}

bool plausible(int result)
{
	for (int err : {ENOENT, EEXIST, ENOTDIR, EISDIR, ENOTEMPTY, EINVAL, EPERM, EBUSY}) {
		if (result == -err)
			return true;
	}
	return result >= 0;
}

TEST(Threads, LeaveASoundTreeAfterRacingOnTheSameNames)
{
	NewFs t(32 * MiB, CTU_STRICT);

	/* More threads than log slots. */
	in_threads(6, [&](int thread) {
		std::mt19937_64 random = seeded(thread);

		for (int i = 0; i < 10000; i++)
			ASSERT_PRED1(plausible, random_call(t.fs, random));
	});
	EXPECT_EQ(t.problems(), "");
}

TEST(Threads, AppendWholeRecordsThroughOneDescriptor)
{
	NewFs t(32 * MiB);
	int fd = t.open("/log", O_RDWR | O_CREAT | O_APPEND);
	const size_t record = 1000;
	int counts[4] = {};

	in_threads(4, [&](int thread) {
		for (int i = 0; i < 1000; i++)
			t.write(fd, 0, std::string(record, static_cast<char>(thread)));
	});
	const std::string log = t.get("/log");
	for (size_t at = 0; at < log.size(); at += record) {
		ASSERT_EQ(log.substr(at, record), std::string(record, log[at]));
		counts[log[at] % 4]++;
	}
	for (int count : counts)
		EXPECT_EQ(count, 1000);
}

TEST(Processes, ShareFilesAndKeepAnOpenOneAlive)
{
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(4 * MiB, CTU_MKFS_FORCE), 0);
	FileFs first(image.path);
	const uint64_t fresh = first.space().f_bfree;
	{
		FileFs second(image.path);

		first.put("/f", "shared");
		int fd = second.open("/f");
		ASSERT_EQ(ctu_unlink(first.fs, "/f"), 0);
		EXPECT_EQ(second.read(fd, 0, 9), "shared");
		EXPECT_LT(first.space().f_bfree, fresh);
	}
	EXPECT_EQ(first.space().f_bfree, fresh);
}

constexpr size_t versioned_size = 50 * KiB;

/* Writes version after version of /versioned, among other calls, and says which have returned. */
[[noreturn]] void write_until_killed(const std::string &path, uint64_t seed,
				     std::atomic<uint64_t> *acknowledged)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	std::mt19937_64 random = seeded(seed);
	FileFs t(path, CTU_STRICT);
	int fd = t.open("/versioned");

	for (uint64_t version = *acknowledged + 1;; version++) {
		const std::string bytes(versioned_size, static_cast<char>(version));

		if (ctu_pwrite(t.fs, fd, bytes.data(), bytes.size(), 0) < 0)
			_exit(1);
		*acknowledged = version;
		for (int i = 0; i < 10; i++) {
			if (!plausible(random_call(t.fs, random)))
				_exit(1);
		}
	}
}

TEST(Processes, GoOnWhenOneIsKilledInsideACall)
{
	auto *acknowledged = shared_with_children<std::atomic<uint64_t>>();
	std::mt19937_64 random = seeded(5);
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(32 * MiB, CTU_MKFS_FORCE), 0);
	{
		FileFs survivor(image.path, CTU_STRICT);

		for (int round = 0; round < 100; round++) {
			const uint64_t before = *acknowledged;
			pid_t child = fork();
			int status = 0;

			if (!child)
				write_until_killed(image.path, round, acknowledged);
			while (*acknowledged == before) {
				ASSERT_EQ(waitpid(child, &status, WNOHANG), 0);
				usleep(100);
			}
			for (uint64_t calls = random() % 300; calls; calls--)
				EXPECT_PRED1(plausible, random_call(survivor.fs, random));
			kill(child, SIGKILL);
			ASSERT_EQ(waitpid(child, &status, 0), child);
			ASSERT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);

			const std::string found = survivor.get("/versioned");
			ASSERT_TRUE(found == std::string(versioned_size, found[0]));
			ASSERT_LE(static_cast<uint8_t>(found[0] - *acknowledged), 1);
		}
	}
	/* The last unmount has reclaimed all that the dead left, so fsck has no recovery to run. */
	EXPECT_EQ(image.fsck(), 0) << image.error.message;
	EXPECT_EQ(image.census.recovered, 0U);
}

TEST(Processes, AReaderNeverSeesAMixedOrStaleOverwrite)
{
	auto *acknowledged = shared_with_children<std::atomic<uint64_t>>();
	ImageFile image(test_device());
	int status = 0;

	ASSERT_EQ(image.mkfs(32 * MiB, CTU_MKFS_FORCE), 0);
	FileFs reader(image.path);
	int fd = reader.open("/versioned");
	reader.write(fd, 0, std::string(versioned_size, '\0'));

	pid_t writer = fork();
	if (!writer)
		write_until_killed(image.path, 0, acknowledged);
	for (uint64_t reads = 0; *acknowledged < 300 || reads < 300; reads++) {
		const uint64_t oldest = *acknowledged;
		const std::string found = reader.read(fd, 0, versioned_size);
		const uint64_t newest = *acknowledged + 1;

		EXPECT_TRUE(found == std::string(versioned_size, found[0]));
		EXPECT_LE(static_cast<uint8_t>(found[0] - oldest), newest - oldest);
		ASSERT_EQ(waitpid(writer, &status, WNOHANG), 0);
	}
	kill(writer, SIGKILL);
	EXPECT_EQ(waitpid(writer, &status, 0), writer);
}

} // namespace
