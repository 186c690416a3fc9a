// SPDX-License-Identifier: MIT
/* Image files: mkfs, mount and fsck, and what they refuse. */
#include "ctk/format.h"
#include "ctk/hash.h"
#include "rig.h"

namespace {

/* Both mount and fsck give @err and a message with @words, and neither writes. */
void expect_refused(ImageFile &image, const std::string &bytes, int err, const std::string &words)
{
	ctu_error error = {};
	ctu_fs *fs = nullptr;

	image.replace(bytes);
	EXPECT_EQ(ctu_mount(image.path.c_str(), nullptr, &fs, &error), err) << words;
	EXPECT_NE(std::string(error.message).find(words), std::string::npos) << error.message;
	EXPECT_EQ(image.fsck(), err) << words;
	EXPECT_STREQ(image.error.message, error.message);
	EXPECT_TRUE(image.bytes() == bytes) << words;
}

template <typename Change>
std::string with_superblock(std::string bytes, Change change)
{
	ctk_super super = {};

	memcpy(&super, bytes.data(), sizeof(super));
	change(super);
	super.checksum = ctk_hash(&super, offsetof(ctk_super, checksum), 0);
	memcpy(bytes.data(), &super, sizeof(super));
	return bytes;
}

TEST(Image, KeepsFilesAcrossMounts)
{
	ImageFile image;

	ASSERT_EQ(image.mkfs(4 * MiB + 5), 0);
	EXPECT_EQ(std::filesystem::file_size(image.path), 4 * MiB);
	FileFs(image.path).put("/f", pattern(1, 70000));
	EXPECT_EQ(image.fsck(), 0);
	EXPECT_EQ(image.census.files, 1U);
	EXPECT_EQ(image.census.recovered, 0U);

	FileFs again(image.path, CTU_STRICT);
	EXPECT_TRUE(again.get("/f") == pattern(1, 70000));
	EXPECT_EQ(ctu_fsync(again.fs, again.open("/f")), 0);
}

TEST(Image, FsckRecoversOnlyACopy)
{
	ImageFile image;

	ASSERT_EQ(image.mkfs(MiB), 0);
	std::string crashed;
	{
		FileFs t(image.path);

		t.write(t.open("/orphan"), 0, "data");
		ASSERT_EQ(ctu_unlink(t.fs, "/orphan"), 0);
		crashed = image.bytes();
	}
	image.replace(crashed);
	EXPECT_EQ(image.fsck(), 0);
	EXPECT_EQ(image.census.recovered, 1U);
	EXPECT_EQ(image.census.files, 0U);
	EXPECT_TRUE(image.bytes() == crashed);
}

TEST(Image, RefusesForeignCutAndNewerFiles)
{
	ImageFile image;

	ASSERT_EQ(image.mkfs(MiB), 0);
	const std::string good = image.bytes();
	std::string flipped = good;
	flipped[20] = 1;

	expect_refused(image, "", -EMEDIUMTYPE, "not a ctFS image");
	expect_refused(image, pattern(1, MiB), -EMEDIUMTYPE, "not a ctFS image");
	for (size_t size : {size_t{8}, size_t{127}, 3 * page, MiB - 1})
		expect_refused(image, good.substr(0, size), -EUCLEAN, "cut short");
	expect_refused(image, flipped, -EUCLEAN, "checksum");
	expect_refused(image, with_superblock(good, [](ctk_super &s) { s.version = 2; }),
		       -EOPNOTSUPP, "newer version");
	expect_refused(image, with_superblock(good, [](ctk_super &s) { s.incompat_features = 4; }),
		       -EOPNOTSUPP, "feature");
	expect_refused(image, with_superblock(good, [](ctk_super &s) { s.top_level = 40; }),
		       -EUCLEAN, "impossible");

	image.replace(with_superblock(good, [](ctk_super &s) { s.compat_features = 4; }));
	EXPECT_EQ(image.fsck(), 0);
}

TEST(Image, RefusesWhatIsNoFile)
{
	ImageFile image;

	EXPECT_EQ(image.fsck(), -ENOENT);
	ASSERT_EQ(mkfifo(image.path.c_str(), 0600), 0);
	EXPECT_EQ(image.fsck(), -EMEDIUMTYPE);
	EXPECT_EQ(image.mkfs(MiB, CTU_MKFS_FORCE), -EMEDIUMTYPE);
}

TEST(Image, MkfsReplacesAFileOnlyByForceAndNeverInVain)
{
	ImageFile image;

	EXPECT_LT(image.mkfs(CTK_MAX_SIZE), 0);
	EXPECT_FALSE(std::filesystem::exists(image.path));

	const std::string precious = pattern(1, 2 * MiB);
	image.replace(precious);
	EXPECT_EQ(image.mkfs(MiB), -EEXIST);
	EXPECT_EQ(image.mkfs(MiB - 1, CTU_MKFS_FORCE), -EINVAL);
	EXPECT_LT(image.mkfs(CTK_MAX_SIZE, CTU_MKFS_FORCE), 0);
	EXPECT_TRUE(image.bytes() == precious);

	EXPECT_EQ(image.mkfs(MiB, CTU_MKFS_FORCE), 0);
	EXPECT_EQ(image.fsck(), 0);
}

TEST(Image, AMountedOneIsNeitherCheckedNorReplaced)
{
	ImageFile image;

	ASSERT_EQ(image.mkfs(MiB), 0);
	FileFs t(image.path);
	EXPECT_EQ(image.fsck(), -EBUSY);
	EXPECT_EQ(image.mkfs(MiB, CTU_MKFS_FORCE), -EBUSY);
}

} // namespace
