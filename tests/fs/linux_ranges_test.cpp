// SPDX-License-Identifier: MIT
/* The oracle's modes of fallocate, held to those of a real ext4. */
#include "fs/linux_fs.h"
#include "fs/tree.h"

#include <gtest/gtest.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <map>
#include <random>
#include <sys/ioctl.h>
#include <sys/vfs.h>

namespace crashgen::fs {
namespace {

constexpr int keep = FALLOC_FL_KEEP_SIZE;
constexpr int modes[] = {0,
			 keep,
			 FALLOC_FL_PUNCH_HOLE | keep,
			 FALLOC_FL_PUNCH_HOLE,
			 FALLOC_FL_ZERO_RANGE,
			 FALLOC_FL_ZERO_RANGE | keep,
			 FALLOC_FL_COLLAPSE_RANGE,
			 FALLOC_FL_INSERT_RANGE};

/* A file with no name. ext2 and ext3 have the same magic number, but no extents to allocate. */
Descriptor file_on_ext4()
{
	for (const char *directory : {".", "/var/tmp", "/tmp"}) {
		Descriptor file(open(directory, O_TMPFILE | O_RDWR, 0600));
		struct statfs host{};

		if (file && !fstatfs(file.get(), &host) && host.f_type == EXT4_SUPER_MAGIC &&
		    host.f_bsize == page_size && !fallocate(file.get(), keep, 0, 1))
			return file;
	}
	return Descriptor();
}

uint64_t pages_from(int fd, uint64_t first)
{
	constexpr unsigned int most = 256;
	std::vector<uint64_t> memory((sizeof(fiemap) + most * sizeof(fiemap_extent)) / 8);
	auto *map = reinterpret_cast<fiemap *>(memory.data());
	uint64_t pages = 0;

	map->fm_start = first * page_size;
	map->fm_length = FIEMAP_MAX_OFFSET;
	map->fm_extent_count = most;
	EXPECT_EQ(ioctl(fd, FS_IOC_FIEMAP, map), 0);
	for (unsigned int i = 0; i < map->fm_mapped_extents; i++) {
		const fiemap_extent &extent = map->fm_extents[i];

		pages += (extent.fe_logical + extent.fe_length) / page_size -
			 std::max<uint64_t>(extent.fe_logical / page_size, first);
	}
	return pages;
}

std::string bytes_of(int fd)
{
	std::string bytes(lseek(fd, 0, SEEK_END), '?');

	EXPECT_EQ(pread(fd, bytes.data(), bytes.size(), 0), static_cast<ssize_t>(bytes.size()));
	return bytes;
}

TEST(LinuxRanges, GiveWhatExt4Gives)
{
	const Descriptor real = file_on_ext4();

	if (!real)
		GTEST_SKIP() << "needs ext4 with blocks of 4 KiB in ., /var/tmp or /tmp";

	const Scratch scratch;
	LinuxFs fs(scratch);
	const int fd = fs.open("/f", O_RDWR | O_CREAT, 0600);
	const int appending = fs.open("/f", O_WRONLY | O_APPEND, 0);
	std::mt19937_64 random(1); /* NOLINT(bugprone-random-generator-seed): it must repeat */
	const auto amount = [&](uint64_t pages) {
		return static_cast<off_t>(random() % pages * page_size +
					  (random() % 4 ? 0 : random() % page_size));
	};
	std::map<int, int> successes;
	uint64_t most_kept = 0;

	for (uint32_t i = 0; i < 600; i++) {
		const int mode = modes[random() % std::size(modes)];
		const off_t offset = amount(20), len = amount(i % 50 ? 6 : 100);
		struct stat status{};

		if (i % 3 == 0) {
			std::vector<uint8_t> data(len);

			fill_pattern(data.data(), len, offset, i);
			ASSERT_EQ(fs.pwrite(fd, data.data(), len, offset),
				  pwrite(real.get(), data.data(), len, offset));
		} else if (i % 10 == 1) {
			ASSERT_EQ(fs.ftruncate(fd, offset), ftruncate(real.get(), offset));
		} else {
			const int expected = fallocate(real.get(), mode, offset, len) ? -errno : 0;

			ASSERT_EQ(fs.fallocate(appending, mode, offset, len), expected) << i;
			successes[mode] += !expected;
		}
		ASSERT_TRUE(bytes_of(fd) == bytes_of(real.get())) << i;
		ASSERT_EQ(fs.fstat(fd, &status), 0);
		ASSERT_LE(fs.kept_pages(fd, status),
			  pages_from(real.get(), pages_for(status.st_size)))
			<< i;
		most_kept = std::max(most_kept, fs.kept_pages(fd, status));
	}
	for (const int mode : modes)
		EXPECT_EQ(successes[mode] > 5, mode != FALLOC_FL_PUNCH_HOLE) << mode;
	EXPECT_GT(most_kept, 3U);
}

TEST(LinuxRanges, OnlyAChangeOfOldBytesMustMoveTheMtime)
{
	const Scratch scratch;
	LinuxFs fs(scratch);
	const int fd = fs.open("/f", O_RDWR | O_CREAT, 0600);
	const auto mtime_after = [&](int mode, off_t offset) {
		const timespec times[2] = {{7, 0}, {7, 0}};

		EXPECT_EQ(fs.ftruncate(fd, 3 * page_size), 0);
		EXPECT_EQ(fs.utimens("/f", times), 0);
		EXPECT_EQ(fs.fallocate(fd, mode, offset, page_size), 0);
		return read_tree(fs, {7 * nanoseconds}).entries[1].attributes.mtime;
	};

	for (const int mode : {FALLOC_FL_PUNCH_HOLE | keep, FALLOC_FL_ZERO_RANGE,
			       FALLOC_FL_COLLAPSE_RANGE, FALLOC_FL_INSERT_RANGE})
		EXPECT_EQ(mtime_after(mode, 0), clock_time) << mode;
	EXPECT_EQ(mtime_after(keep, 0), any_time);
	EXPECT_EQ(mtime_after(FALLOC_FL_PUNCH_HOLE | keep, 3 * page_size), any_time);
}

} // namespace
} // namespace crashgen::fs
