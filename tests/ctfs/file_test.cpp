// SPDX-License-Identifier: MIT
/* How files lie in partitions and pages. The comparison with Linux covers what calls return. */
#include "ctk/ctk.h"
#include "rig.h"

namespace {

TEST(File, LiesInTheSmallestAlignedPartitionGrowingAndShrinking)
{
	NewFs t(16 * MiB);
	int fd = t.open("/f");
	const uint64_t fresh = t.space().f_bfree;
	auto resize = [&](uint64_t size, int level) {
		ASSERT_EQ(ctu_ftruncate(t.fs, fd, size), 0);
		EXPECT_EQ(t.place(fd).level, level) << size;
		EXPECT_EQ(t.place(fd).address % ctk_level_size(level), 0U);
		EXPECT_EQ(t.read(fd, 0, 4), "head");
		EXPECT_EQ(t.problems(), "");
	};

	t.write(fd, 0, "head");
	for (int level = 0; level < 8; level++) {
		resize(ctk_level_size(level), level);
		resize(ctk_level_size(level) + 1, level + 1);
	}
	for (int level = 8; level >= 0; level--)
		resize(ctk_level_size(level), level);
	ASSERT_EQ(ctu_ftruncate(t.fs, fd, 0), 0);
	EXPECT_EQ(t.place(fd).level, -1);
	EXPECT_EQ(t.space().f_bfree, fresh);
}

TEST(File, KeepsItsPhysicalPagesWhenItOutgrowsItsPartition)
{
	NewFs t(48 * MiB);
	int fd = t.open("/f");
	std::vector<int64_t> physical;
	int moves = 0;

	for (uint64_t at = 0; at <= 16 * MiB; at += page) {
		const uint64_t address = t.place(fd).address;

		t.write(fd, at, pattern(at, page));
		physical.push_back(t.place(fd, at).physical);
		moves += at && t.place(fd).address != address;
	}
	EXPECT_EQ(moves, 5);
	EXPECT_EQ(t.place(fd).level, 5);
	for (uint64_t at = 0; at <= 16 * MiB; at += page) {
		ASSERT_EQ(t.place(fd, at).physical, physical[at / page]);
		ASSERT_EQ(t.read(fd, at, page), pattern(at, page));
	}
}

TEST(File, ASmallOneTakesOnlyItsPagesAndAHoleTakesNone)
{
	NewFs t(16 * MiB);
	int fd = t.open("/f");

	for (uint64_t size : {1 * KiB, 4 * KiB + 1, 300 * KiB, 2 * MiB}) {
		t.write(fd, 0, pattern(size, size));
		EXPECT_EQ(t.stat(fd).st_blocks * 512U, align_up(size, page));
	}
	fd = t.open("/sparse");
	t.write(fd, 3 * GiB, "x");
	EXPECT_EQ(t.read(fd, 3 * GiB - 9000, 9999), std::string(9000, '\0') + "x");
	EXPECT_EQ(t.stat(fd).st_blocks * 512U, page);
	EXPECT_EQ(ctu_lseek(t.fs, fd, 0, SEEK_DATA), static_cast<off_t>(3 * GiB));
	EXPECT_EQ(ctu_lseek(t.fs, fd, 3 * GiB, SEEK_HOLE), static_cast<off_t>(3 * GiB + 1));
}

TEST(File, ALargeOneGetsHugePagesUnlessTheyAreOff)
{
	for (uint32_t flags : {0U, CTU_MOUNT_NO_HUGE_PAGES}) {
		NewFs t(16 * MiB, CTU_SYNC, flags);
		int fd = t.open("/f");

		t.write(fd, 0, pattern(1, 2 * MiB));
		t.write(fd, 2 * MiB, "x");
		EXPECT_EQ(t.place(fd, 2 * MiB).physical % (2 * MiB) == 0, !flags);
		EXPECT_EQ(t.stat(fd).st_blocks * 512U, 4 * MiB);

		/* The rest of that page was never zeroed. */
		ASSERT_EQ(ctu_ftruncate(t.fs, fd, 5 * MiB), 0);
		EXPECT_TRUE(t.read(fd, 2 * MiB + 1, 3 * MiB) == std::string(3 * MiB - 1, '\0'));
	}
}

TEST(File, GivesBackPagesTakenAheadAtItsLastClose)
{
	NewFs t(16 * MiB);

	for (int i = 0; i < 7; i++)
		t.put(std::to_string(i), pattern(i, 2 * MiB + 1));
	EXPECT_EQ(t.stat(t.open("0")).st_blocks * 512U, 2 * MiB + page);
	EXPECT_TRUE(t.get("0") == pattern(0, 2 * MiB + 1));
}

TEST(File, TakesNoPagesAheadFromANearlyFullImage)
{
	NewFs t(8 * MiB);
	int fd = t.open("/f");

	t.write(fd, 0, pattern(1, 2 * MiB));
	t.write(fd, 2 * MiB, "x");
	EXPECT_EQ(t.stat(fd).st_blocks * 512U, 2 * MiB + page);
}

TEST(File, StrictModeSwapsLongOverwritesAndLogsShortOnes)
{
	NewFs t(16 * MiB, CTU_STRICT);
	int fd = t.open("/f");
	std::string expected = pattern(1, 64 * KiB);
	auto overwrite_moves_page = [&](uint64_t len) {
		const int64_t before = t.place(fd, page).physical;

		t.write(fd, 100, pattern(len, len));
		expected.replace(100, len, pattern(len, len));
		return t.place(fd, page).physical != before;
	};

	t.write(fd, 0, expected);
	const uint64_t free = t.space().f_bfree;
	EXPECT_FALSE(overwrite_moves_page(12 * KiB));
	EXPECT_TRUE(overwrite_moves_page(12 * KiB + 1));
	EXPECT_TRUE(t.get("/f") == expected);
	EXPECT_EQ(t.space().f_bfree, free);
}

TEST(File, StaysInLongRunsUnderStrictOverwrites)
{
	constexpr uint64_t size = 8 * MiB, run = 256 * KiB;
	NewFs t(24 * MiB, CTU_STRICT);
	std::mt19937_64 random = seeded(1);
	const std::string bytes = pattern(1, MiB);
	int fd = t.open("/f");
	uint64_t pieces = 1;

	t.write(fd, 0, pattern(0, size));
	for (int i = 0; i < 200; i++) {
		t.write(fd, random() % (size / MiB) * MiB, bytes);
		t.put("/" + std::to_string(i % 20), "small files come between");
	}
	for (uint64_t at = page; at < size; at += page)
		pieces += t.place(fd, at).physical - t.place(fd, at - page).physical != page;
	EXPECT_LE(pieces, size / run);
	EXPECT_EQ(t.problems(), "");
}

TEST(File, StopsAtTheLargestPartition)
{
	NewFs t(4 * MiB);
	int fd = t.open("/f");

	EXPECT_EQ(ctu_pwrite(t.fs, fd, "abc", 3, 4 * TiB - 2), 2);
	EXPECT_EQ(ctu_pwrite(t.fs, fd, "abc", 3, 4 * TiB), -EFBIG);
	EXPECT_EQ(ctu_pwrite(t.fs, fd, "abc", 3, INT64_MAX), -EINVAL);
	EXPECT_EQ(ctu_ftruncate(t.fs, fd, 4 * TiB + 1), -EFBIG);
	EXPECT_EQ(ctu_fallocate(t.fs, fd, 0, INT64_MAX, INT64_MAX), -EFBIG);

	/* The data partition has seven children that files can have. */
	for (int i = 1; i < 7; i++)
		EXPECT_EQ(ctu_ftruncate(t.fs, t.open("/" + std::to_string(i)), TiB), 0);
	EXPECT_EQ(ctu_ftruncate(t.fs, t.open("/eighth"), TiB), -ENOSPC);
	EXPECT_EQ(t.problems(), "");
}

TEST(File, SparseOnesDoNotUseUpTheAddresses)
{
	NewFs t(64 * MiB);
	auto make = [&](int number, uint64_t size) {
		const int fd = t.open("/" + std::to_string(number));

		return ctu_ftruncate(t.fs, fd, size) | ctu_close(t.fs, fd);
	};

	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(make(i, GiB + 1), 0) << i;
	for (int i = 1000; i < 2000; i++)
		ASSERT_EQ(make(i, 2 * MiB + 1), 0) << i;
	t.put("/ordinary", pattern(1, 3 * MiB));
	EXPECT_EQ(t.problems(), "");
}

TEST(LargeImage, HasL9Files)
{
	MemoryFs t(33 * GiB);
	int fd = t.open("/f");

	t.write(fd, 0, "first");
	t.write(fd, 512 * GiB - 4, "last");
	EXPECT_EQ(t.place(fd).level, 9);
	t.crash();
	ASSERT_EQ(t.mount(), 0);
	fd = t.open("/f");
	EXPECT_EQ(t.read(fd, 0, 5) + t.read(fd, 512 * GiB - 4, 9), "firstlast");
	EXPECT_EQ(t.problems(), "");
}

TEST(FullImage, RefusesWritesWholeAndStillTruncatesAndUnlinks)
{
	NewFs t(8 * MiB, CTU_STRICT);
	const struct statfs fresh = t.space();
	const std::string kept = pattern(7, 2 * MiB), block = pattern(8, page);
	int fd = t.open("/kept"), filler = t.open("/filler"), empty = t.open("/empty");

	t.write(fd, 0, kept);
	while (ctu_write(t.fs, filler, block.data(), page) > 0)
		;
	const uint64_t free = t.space().f_bfree;
	EXPECT_LT(t.space().f_bavail, 3U);
	EXPECT_EQ(ctu_pwrite(t.fs, fd, kept.data(), MiB, 2 * MiB - 5), -ENOSPC);
	EXPECT_EQ(ctu_pwrite(t.fs, fd, kept.data(), MiB, 5), -ENOSPC);
	EXPECT_EQ(ctu_fallocate(t.fs, empty, 0, 0, GiB), -ENOSPC);
	EXPECT_EQ(t.space().f_bfree, free);
	EXPECT_TRUE(t.get("/kept") == kept);
	EXPECT_EQ(t.problems(), "");

	EXPECT_EQ(ctu_ftruncate(t.fs, empty, GiB), 0);
	EXPECT_EQ(ctu_ftruncate(t.fs, fd, 2 * MiB - page), 0);
	for (int open : {fd, filler, empty})
		EXPECT_EQ(ctu_close(t.fs, open), 0);
	for (const char *path : {"/kept", "/filler", "/empty"})
		EXPECT_EQ(ctu_unlink(t.fs, path), 0);
	EXPECT_EQ(t.space().f_bfree, fresh.f_bfree);
	EXPECT_EQ(t.space().f_ffree, fresh.f_ffree);
}

TEST(FullImage, RunsOutOfInodesCleanly)
{
	NewFs t(MiB);
	const uint64_t inodes = t.space().f_ffree;

	for (uint64_t i = 0; i < inodes; i++)
		t.put("/" + std::to_string(i));
	EXPECT_EQ(t.space().f_ffree, 0U);
	const uint64_t free = t.space().f_bfree;
	EXPECT_EQ(ctu_symlink(t.fs, "target", "/more"), -ENOSPC);
	EXPECT_EQ(t.space().f_bfree, free);
	EXPECT_EQ(t.problems(), "");
	EXPECT_EQ(ctu_unlink(t.fs, "/7"), 0);
	EXPECT_EQ(ctu_mkdir(t.fs, "/more", 0755), 0);
}

/* Long names fill buckets fast, and a split takes a block that nothing gives back. */
TEST(FullImage, ANameThatIsRefusedSplitsNoBucket)
{
	for (uint64_t blocks : {0, 1, 2, 3, 5, 8, 13, 21, 34, 100}) {
		NewFs t(MiB);
		const int filler = t.open("/filler");
		int refused = 0;

		/* With 100 blocks to spare, it is the inodes that run out. */
		for (int i = 0; blocks == 100 && t.space().f_ffree > 5; i++)
			t.put("/" + std::to_string(i));
		while (t.space().f_bavail > blocks &&
		       ctu_write(t.fs, filler, pattern(0, page).data(), page) > 0)
			;
		for (int i = 0; refused < 100; i++) {
			const std::string name = "/" + std::to_string(i) + std::string(250, 'n');
			const uint64_t free = t.space().f_bfree;
			const int err = ctu_symlink(t.fs, "target", name.c_str());

			if (!err)
				continue;
			ASSERT_EQ(err, -ENOSPC);
			ASSERT_EQ(t.space().f_bfree, free) << blocks << " blocks, name " << i;
			refused++;
		}
		EXPECT_EQ(t.problems(), "");
	}
}

/* Enough files of mixed levels to fill several L3s of each kind, and to empty them again. */
TEST(Partitions, SplitAndMergeUnderRandomResizing)
{
	NewFs t(32 * MiB);
	const uint64_t fresh = t.space().f_bfree;
	std::mt19937_64 random = seeded(3);
	const int files = 1500;

	for (int i = 0; i < files; i++)
		t.put("/" + std::to_string(i), std::to_string(i) + "....");
	for (int step = 0; step < 6000; step++) {
		const std::string name = std::to_string(random() % files);
		const uint64_t size = ctk_level_size(random() % 3 ? random() % 3 : random() % 6);

		ASSERT_EQ(ctu_truncate(t.fs, name.c_str(), size), 0);
		int fd = t.open(name);
		ASSERT_EQ(t.read(fd, 0, name.size() + 1), name + ".");
		ASSERT_EQ(ctk_level_size(t.place(fd).level), size);
		ASSERT_EQ(ctu_close(t.fs, fd), 0);
		ASSERT_EQ(step % 200 ? "" : t.problems(), "");
	}
	for (int i = 0; i < files; i++)
		ASSERT_EQ(ctu_unlink(t.fs, std::to_string(i).c_str()), 0);
	EXPECT_EQ(t.space().f_bfree, fresh);
}

TEST(Descriptors, AreTheLowestFreeAndRunOut)
{
	NewFs t(MiB);

	for (int fd = 0; fd < CTU_OPEN_MAX; fd++)
		ASSERT_EQ(ctu_open(t.fs, "/", O_RDONLY, 0), fd);
	EXPECT_EQ(ctu_open(t.fs, "/new", O_CREAT, 0), -EMFILE);
	EXPECT_EQ(ctu_close(t.fs, 300), 0);
	EXPECT_EQ(ctu_open(t.fs, "/new", O_CREAT | O_EXCL, 0), 300);
	EXPECT_EQ(ctu_close(t.fs, CTU_OPEN_MAX), -EBADF);
}

TEST(Times, KeepNanosecondsBefore1970AndAreClamped)
{
	NewFs t(MiB);
	int fd = t.open("/f");
	const timespec times[2] = {{-5, 7}, {INT64_MAX, 7}};

	ASSERT_EQ(ctu_utimens(t.fs, "/f", times), 0);
	EXPECT_EQ(t.stat(fd).st_atim.tv_sec, -5);
	EXPECT_EQ(t.stat(fd).st_atim.tv_nsec, 7);
	EXPECT_EQ(t.stat(fd).st_mtim.tv_sec, 9223372036);
}

TEST(File, AnAppendSeesWhatOthersDidSinceTheLastOne)
{
	NewFs t(4 * MiB);
	const int fd = t.open("/f", O_RDWR | O_CREAT | O_APPEND), other = t.open("/f");

	t.write(fd, 0, "a");
	t.write(fd, 0, "b");
	t.write(other, 2, "c");
	t.write(fd, 0, "d");
	t.write(fd, 0, "e");
	EXPECT_EQ(ctu_ftruncate(t.fs, other, 4), 0);
	t.write(fd, 0, "f");
	t.write(fd, 0, std::string(page, 'g'));
	t.write(fd, 0, "h");
	EXPECT_EQ(t.get("/f"), "abcdf" + std::string(page, 'g') + "h");
}

TEST(File, AnAppendIsRefusedAnOffsetThatOverflows)
{
	ctu_env env = *seeded_env();
	NewFs t(4 * MiB);

	env.now = [](void *) -> int64_t { return 1; };
	t.crash();
	t.options.env = &env;
	ASSERT_EQ(t.mount(), 0);
	const int fd = t.open("/f", O_RDWR | O_CREAT | O_APPEND);

	/* Linux checks the offset that O_APPEND then overrides. The first write gets a page. */
	for (int i = 0; i < 2; i++) {
		EXPECT_EQ(ctu_pwrite(t.fs, fd, "no", 2, INT64_MAX - 1), -EINVAL);
		EXPECT_EQ(ctu_pwrite(t.fs, fd, "ab", 2, INT64_MAX - 2), 2);
	}
	EXPECT_EQ(t.get("/f"), "abab");
}

/* Writes take the short way while the clock stands, and no caller may be able to tell. */
TEST(File, WritesAgreeWithAModelWhetherTheClockStandsOrMoves)
{
	static const ctu_identity user = {1000, 1000, 0, nullptr};
	static int64_t now;
	struct Opened {
		int fd;
		uint64_t offset;
	};

	for (uint32_t mode : {CTU_SYNC, CTU_STRICT}) {
		std::mt19937_64 random = seeded(mode);
		ctu_env env = *seeded_env();
		NewFs t(16 * MiB, mode);
		std::string model;

		env.now = [](void *) { return now; };
		ASSERT_EQ(ctu_chmod(t.fs, "/", 0777), 0);
		t.crash();
		t.options.env = &env;
		t.options.identity = &user;
		ASSERT_EQ(t.mount(), 0);
		Opened opened[] = {{t.open("/f"), 0}, {t.open("/f", O_RDWR | O_APPEND), 0}};

		for (int step = 0; step < 4000; step++) {
			const bool appends = random() % 4 == 0, own = random() % 2;
			const std::string bytes =
				pattern(step, 1 + random() % (step % 9 ? 90 : 9000));
			auto &[fd, own_offset] = opened[appends];
			uint64_t offset =
				random() % 2 ? model.size() : random() % (model.size() + 50);
			const timespec old[2] = {{1, 0}, {1, 0}};

			now += random() % 8 == 0;
			switch (random() % 24) {
			case 0:
				model.resize(random() % (model.size() + 1));
				ASSERT_EQ(ctu_ftruncate(t.fs, opened[0].fd, model.size()), 0);
				break;
			case 1:
				ASSERT_EQ(ctu_chmod(t.fs, "/f", 04644), 0);
				break;
			case 2:
				ASSERT_EQ(ctu_utimens(t.fs, "/f", old), 0);
				break;
			default:
				break;
			}
			ASSERT_EQ(own ? ctu_write(t.fs, fd, bytes.data(), bytes.size())
				      : ctu_pwrite(t.fs, fd, bytes.data(), bytes.size(), offset),
				  static_cast<ssize_t>(bytes.size()));
			offset = appends ? model.size() : own ? own_offset : offset;
			own_offset = own ? offset + bytes.size() : own_offset;
			model.resize(std::max(model.size(), offset + bytes.size()));
			model.replace(offset, bytes.size(), bytes);

			/* Looking makes a descriptor forget its tail, so most steps do not. */
			if (random() % 4)
				continue;
			const struct stat status = t.stat(fd);
			ASSERT_EQ(status.st_mtim.tv_sec, 0) << step;
			ASSERT_EQ(status.st_mtim.tv_nsec, now) << step;
			ASSERT_EQ(status.st_ctim.tv_nsec, now) << step;
			ASSERT_EQ(status.st_mode & 07777, 0644U) << step;
			ASSERT_EQ(ctu_lseek(t.fs, fd, 0, SEEK_CUR), static_cast<off_t>(own_offset));
			ASSERT_TRUE(t.get("/f") == model) << step;
		}
		EXPECT_EQ(t.problems(), "");
	}
}

} // namespace
