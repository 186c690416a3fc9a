// SPDX-License-Identifier: MIT
/* ctFS on devdax, with the module loaded. It erases CTFS_TEST_DEVICE: run it in a guest only. */
#include <sched.h>
#include <sys/file.h>
#include <sys/inotify.h>

#include <algorithm>

#include "child.h"

namespace {

constexpr uint64_t span = 2 * MiB;
constexpr int rw = PROT_READ | PROT_WRITE;

int try_mount(uint32_t flags)
{
	ctu_mount_options options = {};
	ctu_fs *fs = nullptr;

	options.flags = flags;
	int err = ctu_mount(test_device(), &options, &fs, nullptr);
	return err ? err : ctu_unmount(fs);
}

/* The device's first bytes, from a mapping that suits every alignment. */
std::string device_bytes(size_t len)
{
	int fd = open(test_device(), O_RDONLY);
	void *memory = mmap(nullptr, GiB, PROT_READ, MAP_SHARED, fd, 0);
	std::string bytes(static_cast<char *>(memory), len);

	munmap(memory, GiB);
	close(fd);
	return bytes;
}

TEST(Devdax, EitherBackEndTakesUpWhatTheOtherWroteAndLaterMountsFollowTheFirst)
{
	ImageFile image(test_device());
	std::string all;

	ASSERT_EQ(image.mkfs(16 * MiB + page, CTU_MKFS_FORCE), 0) << image.error.message;
	for (uint32_t backend : {CTU_MOUNT_EMBEDDED, CTU_MOUNT_MODULE, 0U}) {
		const FileFs first(image.path, CTU_STRICT, backend | CTU_MOUNT_KEYS);
		const int fd = first.open("/f");
		const std::string more = pattern(backend, 100 * KiB);

		EXPECT_EQ(ctu_is_dax(first.fs), 1);
		EXPECT_EQ(try_mount(backend == CTU_MOUNT_EMBEDDED ? CTU_MOUNT_MODULE
								  : CTU_MOUNT_EMBEDDED),
			  -EBUSY);
		EXPECT_EQ(Child([&] {
				  const FileFs later(image.path);

				  later.write(later.open("/f"), all.size(), more);
			  }).wait(),
			  0);
		EXPECT_TRUE(first.read(fd, 0, MiB) == (all += more));
		EXPECT_EQ(image.fsck(), -EBUSY);
		EXPECT_EQ(image.mkfs(16 * MiB, CTU_MKFS_FORCE), -EBUSY);
	}
	EXPECT_EQ(image.fsck(), 0);
}

TEST(Devdax, FsckRecoversACopyAndWritesNothing)
{
	constexpr int files = 40; /* whose tables lie in more granules than are copied lazily */
	ImageFile image(test_device());
	ctu_census census = {};

	ASSERT_EQ(image.mkfs(100 * MiB, CTU_MKFS_FORCE), 0);
	Child dying([&] {
		const FileFs t(image.path, CTU_SYNC, CTU_MOUNT_EMBEDDED | CTU_MOUNT_NO_HUGE_PAGES);

		t.put("/kept", "text");
		for (int i = 0; i < files; i++) {
			const int fd = t.open("/orphan");

			EXPECT_EQ(ctu_fallocate(t.fs, fd, 0, 0, span) |
					  ctu_link(t.fs, "/orphan",
						   ("/" + std::to_string(i)).c_str()) |
					  ctu_unlink(t.fs, "/orphan"),
				  0);
			/* Recovery cuts these pages off, and so writes to the file's own table. */
			EXPECT_EQ(ctu_ftruncate(t.fs, fd, span - page), 0);
			void *memory = nullptr;
			EXPECT_EQ(ctu_mmap(t.fs, nullptr, span, PROT_READ, MAP_PRIVATE, fd, 0,
					   &memory) |
					  ctu_ftruncate(t.fs, fd, span / 2),
				  0);
		}
		Child::hold();
	});
	dying.await_hold();
	dying.kill();

	const std::string before = device_bytes(100 * MiB);
	sigset_t all, kept;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &kept);
	EXPECT_EQ(ctu_fsck(test_device(), nullptr, nullptr, &census, nullptr), 0);
	sigprocmask(SIG_SETMASK, &kept, &all);
	EXPECT_TRUE(sigismember(&all, SIGSEGV));
	EXPECT_EQ(census.recovered, 1U);
	EXPECT_EQ(census.files, files + 1U);
	EXPECT_TRUE(device_bytes(100 * MiB) == before);

	const FileFs t(image.path);
	EXPECT_EQ(t.get("/kept"), "text");
	EXPECT_EQ(t.problems(), "");
}

TEST(Devdax, IsNotFormattedUnaskedOrUnderAnotherProgram)
{
	const std::function<void(int)> uses[] = {
		[](int) {},
		[](int fd) {
			EXPECT_NE(mmap(nullptr, GiB, PROT_READ, MAP_SHARED, fd, 0), MAP_FAILED);
			close(fd);
		},
	};
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(8 * MiB, CTU_MKFS_FORCE), 0);
	const std::string before = device_bytes(MiB);
	EXPECT_EQ(image.mkfs(8 * MiB), -EEXIST);
	EXPECT_EQ(image.mkfs(TiB, CTU_MKFS_FORCE), -EINVAL);
	for (const auto &use : uses) {
		Child user([&] {
			use(open(test_device(), O_RDONLY));
			Child::hold();
		});

		user.await_hold();
		EXPECT_EQ(image.mkfs(8 * MiB, CTU_MKFS_FORCE), -EBUSY);
		EXPECT_EQ(image.error.message,
			  "the device is in use by process " + std::to_string(user.pid));
	}
	const int locked = open(test_device(), O_RDWR);
	ASSERT_EQ(flock(locked, LOCK_EX), 0);
	EXPECT_EQ(image.mkfs(8 * MiB, CTU_MKFS_FORCE), -EBUSY);
	close(locked);
	EXPECT_TRUE(device_bytes(MiB) == before);
}

TEST(Devdax, IsNotFormattedOrMountedThroughASecondNode)
{
	const SharedFs t;
	struct stat status = {};
	ctu_fs *fs = nullptr;

	ASSERT_EQ(stat(test_device(), &status), 0);
	for (const std::string &folder : {ImageFile::in_memory(), std::string("/dev/")}) {
		ImageFile second(nullptr, folder);

		ASSERT_EQ(mknod(second.path.c_str(), status.st_mode, status.st_rdev), 0);
		EXPECT_EQ(ctu_mount(second.path.c_str(), nullptr, &fs, nullptr), -EXDEV);
		EXPECT_EQ(second.mkfs(8 * MiB, CTU_MKFS_FORCE), -EXDEV);
	}
}

TEST(Devdax, AMountThatCannotJoinTheEmbeddedBackEndDoesNotGoToTheModule)
{
	const SharedFs t(16 * MiB, CTU_SYNC, CTU_MOUNT_EMBEDDED);
	const int opens = inotify_init1(IN_NONBLOCK);
	inotify_event event = {};

	ASSERT_GE(inotify_add_watch(opens, "/dev/ctk", IN_OPEN), 0);
	EXPECT_EQ(Child([&] {
			  ASSERT_EQ(unshare(CLONE_NEWIPC), 0);
			  EXPECT_EQ(try_mount(0), -EBUSY);
		  }).wait(),
		  0);
	EXPECT_EQ(read(opens, &event, sizeof(event)), -1);
	close(opens);
}

TEST(Devdax, APrivateMappingShowsTheFileAndKeepsItsStores)
{
	for (uint32_t backend : {CTU_MOUNT_EMBEDDED, CTU_MOUNT_MODULE}) {
		SharedFs t(16 * MiB, CTU_SYNC, backend);
		void *memory = nullptr;

		t.put("/f", std::string(page, '-') + "text");
		ASSERT_EQ(ctu_mmap(t.fs, nullptr, 2 * page, rw, MAP_PRIVATE, t.open("/f"), page,
				   &memory),
			  0);
		*static_cast<char *>(memory) = 'n';
		EXPECT_STREQ(static_cast<char *>(memory), "next");
		EXPECT_EQ(t.get("/f").substr(page), "text");
		EXPECT_EQ(Child(t.fs, [&] { static_cast<char *>(memory)[page] = 1; }).wait(),
			  -SIGBUS);
	}
}

/* ---- Shared mappings on the embedded back end, at an alignment of 2 MiB ---- */

class WideFs : public SharedFs {
public:
	explicit WideFs(uint64_t size = 32 * MiB, uint32_t mode = CTU_SYNC, uint32_t flags = 0)
		: SharedFs(size, mode, CTU_MOUNT_EMBEDDED | flags)
	{
	}

	char *map(int fd, size_t len, off_t offset = 0) const
	{
		void *memory = nullptr;
		int err = ctu_mmap(fs, nullptr, len, rw, MAP_SHARED, fd, offset, &memory);

		if (err)
			throw std::runtime_error("mmap gave " + std::to_string(err));
		return static_cast<char *>(memory);
	}
};

/* How many bytes of this process's addresses lead to the device. */
uint64_t device_addresses()
{
	std::ifstream maps("/proc/self/maps");
	uint64_t sum = 0;

	for (std::string line; std::getline(maps, line);) {
		size_t dash = 0;
		const uint64_t start = std::stoull(line, &dash, 16);

		if (line.find(test_device()) != std::string::npos)
			sum += std::stoull(line.substr(dash + 1), nullptr, 16) - start;
	}
	return sum;
}

struct Window {
	char *memory;
	size_t start, end;
};

/* Two mappings come, shrink and go, while the file is written, cut and punched beside another. */
TEST(Wide, MappingsShowWhatReadsShowWhateverIsDoneToTheFile)
{
	for (uint32_t mode : {CTU_SYNC, CTU_STRICT}) {
		const WideFs t(32 * MiB, mode);
		const uint64_t addresses = device_addresses();
		std::mt19937_64 random = seeded(mode);
		std::string model, other;
		Window windows[2] = {};

		t.put("/soil", std::string(24 * MiB, '#'));
		ASSERT_EQ(ctu_unlink(t.fs, "/soil"), 0);
		const int fd = t.open("/f");
		for (int step = 0; step < 120; step++) {
			const size_t scale = 5 * MiB >> (random() % 3 * 3), at = random() % scale;
			const std::string bytes = pattern(step, 1 + random() % (60 * KiB));
			const size_t kept =
				std::min(bytes.size(), model.size() - std::min(at, model.size()));
			Window &one = windows[random() % 2];
			const size_t middle = (one.start + one.end) / 2 / page * page;
			const uint64_t kind = one.memory ? random() % 9 : 0;

			SCOPED_TRACE(step);
			if (kind == 0) {
				if (one.memory)
					ctu_munmap(t.fs, one.memory, one.end - one.start);
				one.start = at / page * page / (1 + random() % 2) / page * page;
				one.end = one.start + scale;
				one.memory = t.map(fd, scale, static_cast<off_t>(one.start));
			} else if (kind == 1 && middle > one.start) {
				ASSERT_EQ(ctu_munmap(t.fs, one.memory, middle - one.start), 0);
				one = {one.memory + (middle - one.start), middle, one.end};
			} else if (kind == 2 && middle > one.start) {
				ASSERT_EQ(ctu_munmap(t.fs, one.memory + (middle - one.start),
						     one.end - middle),
					  0);
				one.end = middle;
			} else if (kind == 3) {
				ASSERT_EQ(ctu_ftruncate(t.fs, fd, at), 0);
				model.resize(at);
			} else if (kind == 4 && kept) {
				ASSERT_EQ(ctu_fallocate(t.fs, fd,
							FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
							at, kept),
					  0);
				model.replace(at, kept, kept, '\0');
			} else if (kind == 5 && middle < model.size()) {
				model[middle] = one.memory[middle - one.start] = '*';
			} else {
				t.write(fd, at, bytes);
				model.resize(std::max(model.size(), at + bytes.size()));
				model.replace(at, bytes.size(), bytes);
			}
			ctu_unlink(t.fs, "/other");
			t.put("/other", other = std::string(scale / 16, '#'));

			for (const Window &each : windows) {
				const size_t end = std::min(each.end, model.size());

				ASSERT_TRUE(
					end <= each.start ||
					!memcmp(each.memory, &model[each.start], end - each.start));
			}
			ASSERT_TRUE(t.read(fd, 0, model.size() + 1) == model);
			ASSERT_TRUE(t.get("/other") == other);
			ASSERT_EQ(t.problems(), "");
		}
		for (const Window &each : windows)
			EXPECT_EQ(ctu_munmap(t.fs, each.memory, each.end - each.start), 0);
		EXPECT_EQ(ctu_close(t.fs, fd) | ctu_unlink(t.fs, "/f") | ctu_unlink(t.fs, "/other"),
			  0);
		EXPECT_EQ(device_addresses(), addresses);
		t.expect_empty();
	}
}

TEST(Wide, TwoProcessesShareAFewPagesAndSeeNothingOfOtherFiles)
{
	const WideFs t;
	const int fd = t.open("/f");

	t.put("/soil", std::string(24 * MiB, '#'));
	ASSERT_EQ(ctu_unlink(t.fs, "/soil"), 0);
	t.write(fd, page, "text");
	char *memory = t.map(fd, page, page);
	EXPECT_EQ(std::count(memory - page, memory - page + span, '\0'), span - 4);
	EXPECT_EQ(Child([&] {
			  const FileFs other(t.path);
			  void *own = nullptr;

			  ASSERT_EQ(ctu_mmap(other.fs, nullptr, 2 * page, rw, MAP_SHARED,
					     other.open("/f"), 0, &own),
				    0);
			  static_cast<char *>(own)[page] = 'n';
		  }).wait(),
		  0);
	EXPECT_STREQ(memory, "next");
	EXPECT_EQ(ctu_msync(t.fs, memory, page, MS_SYNC) | ctu_munmap(t.fs, memory, page), 0);
	EXPECT_EQ(t.get("/f").substr(page), "next");
	EXPECT_LE(t.stat(fd).st_blocks, 2 * 8);
}

TEST(Wide, WhatWouldDivideASpanIsRefusedAndChangesNothing)
{
	const WideFs t;
	const int fd = t.open("/f");
	void *out = nullptr;

	t.write(fd, 0, std::string(span + 4 * page, 'a'));
	char *memory = t.map(fd, span + 3 * page, page);
	char *second = memory - page + span;
	EXPECT_EQ(ctu_mprotect(t.fs, memory + page, page, PROT_READ), -EINVAL);
	EXPECT_EQ(ctu_munmap(t.fs, memory + page, page), -EINVAL);
	EXPECT_EQ(ctu_mmap(t.fs, second, page, rw, MAP_SHARED | MAP_FIXED, fd, 0, &out), -EINVAL);
	EXPECT_EQ(mmap(second, page, rw, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		  MAP_FAILED);
	EXPECT_EQ(ctu_madvise(t.fs, memory + page, page, MADV_WILLNEED), 0);
	memory[page] = *second = 'b';

	/* The mapping's own ends count as a span's. */
	ASSERT_EQ(ctu_mprotect(t.fs, second, 4 * page, PROT_READ), 0);
	EXPECT_EQ(Child(t.fs, [&] { *second = 'c'; }).wait(), -SIGSEGV);
	*memory = 'b';
	ASSERT_EQ(ctu_mprotect(t.fs, memory, span + 3 * page, rw), 0);
	ASSERT_EQ(ctu_mremap(t.fs, memory, span + 3 * page, 3 * span, MREMAP_MAYMOVE, &out), 0);
	t.write(fd, 2 * span + page, "far");
	EXPECT_EQ(std::string(static_cast<char *>(out) + 2 * span), "far");
	EXPECT_EQ(t.read(fd, page, 1) + t.read(fd, 2 * page, 1) + t.read(fd, span, 2), "bbba");
}

TEST(Wide, SmallFilesGiveTheirHugePagesBackAndTooManyGiveENOMEM)
{
	const WideFs t(8 * MiB);
	void *memory = nullptr;
	int err = 0, count = 0;

	for (int i = 0; i < 12; i++) {
		const int fd = t.open("/" + std::to_string(i));

		t.write(fd, 0, std::to_string(i));
		EXPECT_EQ(ctu_munmap(t.fs, t.map(fd, page), page) | ctu_close(t.fs, fd), 0);
	}
	for (; !err; count++)
		err = ctu_mmap(t.fs, nullptr, page, rw, MAP_SHARED,
			       t.open("/" + std::to_string(count)), 0, &memory);
	EXPECT_EQ(err, -ENOMEM);
	EXPECT_EQ(count, 4);
	for (int i = 0; i < 12; i++)
		EXPECT_EQ(t.get("/" + std::to_string(i)), std::to_string(i));
	EXPECT_EQ(t.problems(), "");
}

/* At an alignment of 1 GiB. */
TEST(Gigantic, OnlyTheModuleMakesASharedMapping)
{
	for (uint32_t backend : {CTU_MOUNT_EMBEDDED, CTU_MOUNT_MODULE}) {
		const SharedFs t(16 * MiB, CTU_SYNC, backend);
		void *memory = nullptr;

		t.put("/f", "text");
		EXPECT_EQ(ctu_mmap(t.fs, nullptr, page, rw, MAP_SHARED, t.open("/f"), 0, &memory),
			  backend == CTU_MOUNT_MODULE ? 0 : -ENODEV);
	}
}

} // namespace
