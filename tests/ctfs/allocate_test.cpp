// SPDX-License-Identifier: MIT
/* What fallocate's modes do to space and to the format. ctfs-compare holds their results to
 * Linux's. */
#include "child.h"
#include "ctk/hash.h"
#include "libctu/layout/fs.h"

namespace {

constexpr int keep = FALLOC_FL_KEEP_SIZE, punch = FALLOC_FL_PUNCH_HOLE | keep;

uint64_t pages_of(const Calls &t, int fd)
{
	return t.stat(fd).st_blocks / 8;
}

ctu_super &superblock(const Calls &t)
{
	uint64_t len = sizeof(ctu_super);

	return *static_cast<ctu_super *>(ctk_resolve(&t.fs->ctk, 0, &len));
}

TEST(Allocate, KeptPagesOutlastACrashAndServeAFullImage)
{
	NewFs t(4 * MiB);

	t.put("/soil", std::string(2 * MiB, '#'));
	ASSERT_EQ(ctu_unlink(t.fs, "/soil"), 0);
	ASSERT_EQ(ctu_fallocate(t.fs, t.open("/f"), keep, 0, MiB), 0);
	t.crash();
	ASSERT_EQ(t.mount(), 0) << t.error.message;

	const int fd = t.open("/f"), filler = t.open("/filler");
	EXPECT_EQ(t.stat(fd).st_size, 0);
	EXPECT_EQ(pages_of(t, fd), MiB / page);
	while (ctu_write(t.fs, filler, pattern(1, page).data(), page) > 0)
		;
	t.write(fd, MiB - 3, "end");
	EXPECT_TRUE(t.get("/f") == std::string(MiB - 3, '\0') + "end");
	EXPECT_EQ(t.problems(), "");
}

TEST(Allocate, OnlyATruncateThatDoesNotExtendGivesKeptPagesBack)
{
	NewFs t(4 * MiB);
	const int fd = t.open("/f");

	ASSERT_EQ(ctu_fallocate(t.fs, fd, keep, 0, 10 * page), 0);
	ASSERT_EQ(ctu_ftruncate(t.fs, fd, page), 0);
	EXPECT_EQ(pages_of(t, fd), 10U);
	ASSERT_EQ(ctu_ftruncate(t.fs, fd, page), 0);
	EXPECT_EQ(pages_of(t, fd), 1U);
	EXPECT_EQ(t.problems(), "");
}

TEST(Feature, IsSetAtItsFirstUseAndIsNeededFromThen)
{
	MemoryFs t(MiB);
	const int fd = t.open("/f");
	ctu_super &super = superblock(t);
	const uint64_t old_checksum = super.checksum;

	t.write(fd, 0, pattern(1, 4 * page));
	ASSERT_EQ(ctu_fallocate(t.fs, fd, punch, 5, page) | ctu_fallocate(t.fs, fd, keep, 0, page),
		  0);
	EXPECT_EQ(super.incompat_features, 0U);
	ASSERT_EQ(ctu_fallocate(t.fs, fd, keep, 0, 9 * page), 0);
	EXPECT_EQ(super.incompat_features, CTU_FEATURE_KEPT);
	EXPECT_EQ(super.checksum, ctk_hash(&super, offsetof(ctu_super, checksum), 0));

	t.crash();
	super.checksum = old_checksum;
	ASSERT_EQ(t.mount(), 0) << t.error.message;
	super.incompat_features = 0;
	EXPECT_NE(t.problems().find("keeps pages that it cannot have"), std::string::npos);
}

TEST(Allocate, PunchesHugePagesOnAFullImage)
{
	NewFs t(8 * MiB);
	const int fd = t.open("/f"), filler = t.open("/filler");
	std::string model = pattern(1, 4 * MiB);

	t.write(fd, 0, model);
	while (ctu_write(t.fs, filler, model.data(), page) > 0)
		;
	ASSERT_EQ(ctu_fallocate(t.fs, fd, punch, MiB + 5, 2 * MiB), 0);
	ASSERT_EQ(ctu_fallocate(t.fs, fd, punch, 4 * MiB - 9, 8 * TiB), 0);
	model.replace(MiB + 5, 2 * MiB, 2 * MiB, '\0').replace(4 * MiB - 9, 9, 9, '\0');
	EXPECT_TRUE(t.get("/f") == model);
	EXPECT_EQ(pages_of(t, fd), 2 * MiB / page + 1);
	EXPECT_EQ(t.problems(), "");
}

TEST(Allocate, ShiftsPagesWithoutCopyingThem)
{
	NewFs t(8 * MiB);
	const int fd = t.open("/f");
	std::string model = pattern(1, 5 * MiB + 7);

	t.write(fd, 0, model);
	const int64_t first = t.place(fd).physical, last = t.place(fd, 5 * MiB).physical;
	ASSERT_EQ(ctu_fallocate(t.fs, fd, FALLOC_FL_COLLAPSE_RANGE, page, 3 * page), 0);
	EXPECT_TRUE(t.get("/f") == model.erase(page, 3 * page));
	ASSERT_EQ(ctu_fallocate(t.fs, fd, FALLOC_FL_INSERT_RANGE, MiB, 20 * MiB), 0);
	EXPECT_TRUE(t.get("/f") == model.insert(MiB, 20 * MiB, '\0'));
	EXPECT_EQ(t.place(fd).physical, first);
	EXPECT_EQ(t.place(fd, 25 * MiB - 3 * page).physical, last);
	EXPECT_EQ(pages_of(t, fd), 5 * MiB / page - 2);
	EXPECT_EQ(t.problems(), "");
}

TEST(Allocate, ASizeLimitStopsOnlyWhatWouldPassIt)
{
	NewFs t(4 * MiB);
	const int fd = t.open("/f", O_RDWR | O_CREAT | O_APPEND);

	t.write(fd, 0, "12");
	ctu_set_size_limit(t.fs, 5);
	EXPECT_EQ(ctu_write(t.fs, fd, "3456", 4), 3);
	EXPECT_EQ(ctu_write(t.fs, fd, "6", 1), -EFBIG);
	EXPECT_EQ(ctu_ftruncate(t.fs, fd, 6), -EFBIG);
	EXPECT_EQ(ctu_fallocate(t.fs, fd, 0, 0, 6), -EFBIG);
	EXPECT_EQ(ctu_fallocate(t.fs, fd, keep, 0, page), 0);
	ctu_set_size_limit(t.fs, 1);
	EXPECT_EQ(ctu_ftruncate(t.fs, fd, 4), 0);
	EXPECT_EQ(t.get("/f"), "1234");
}

} // namespace
