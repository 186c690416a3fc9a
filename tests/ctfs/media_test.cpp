// SPDX-License-Identifier: MIT
/* Bad pages in files' bytes and in free space, which leave the image writable. */
#include <memory>
#include <thread>

#include "as_devdax.h"
#include "spoil.h"

namespace {

class BadData : public testing::TestWithParam<uint32_t> {
protected:
	void SetUp() override
	{
		mount();
		fs->put("/other", pattern(1, 3 * page));
		fs->put("/file", bytes);
		fd = fs->open("/file");
	}

	void mount()
	{
		fs.reset();
		fs = std::make_unique<FileFs>(image.path, GetParam(), CTU_MOUNT_HERITABLE);
	}

	/* The module looks at the device's list when it is next called. */
	void spoil(uint64_t physical)
	{
		image.spoil(physical);
		fs->space();
	}

	void spoil_page(uint64_t index) { spoil(fs->place(fd, index * page).physical); }

	ssize_t read(uint64_t offset, size_t len)
	{
		got.assign(len, '?');
		return ctu_pread(fs->fs, fd, got.data(), len, offset);
	}

	ssize_t write(uint64_t offset, size_t len)
	{
		const std::string with = pattern(++writes, len);
		ssize_t done = ctu_pwrite(fs->fs, fd, with.data(), len, offset);

		if (done > 0)
			bytes.replace(offset, len, with);
		return done;
	}

	SpoiltImage image;
	std::unique_ptr<FileFs> fs;
	std::string bytes = pattern(2, 8 * page + 100), got;
	uint64_t writes = 10;
	int fd = -1;
};

INSTANTIATE_TEST_SUITE_P(Modes, BadData, testing::Values(CTU_SYNC, CTU_STRICT));

TEST_P(BadData, AReadStopsBeforeItOrFailsAndKeepsNoLock)
{
	spoil_page(3);
	EXPECT_EQ(read(3 * page + 5, 10), -EIO);
	EXPECT_EQ(read(10, 6 * page), 3 * page - 10);
	EXPECT_EQ(got.substr(0, 3 * page - 10), bytes.substr(10, 3 * page - 10));

	const iovec parts[] = {{got.data(), 4 * page}, {got.data(), 10}};
	EXPECT_EQ(ctu_preadv(fs->fs, fd, parts, 2, 0, 0), 3 * page);
	EXPECT_EQ(ctu_read(fs->fs, fd, got.data(), 5 * page), 3 * page);
	EXPECT_EQ(ctu_read(fs->fs, fd, got.data(), 5 * page), -EIO);
	std::thread([&] { EXPECT_EQ(fs->read(fd, 4 * page, MiB), bytes.substr(4 * page)); }).join();
	EXPECT_EQ(fs->get("/other"), pattern(1, 3 * page));
}

TEST_P(BadData, AHugePageLosesOnlyItsBadPart)
{
	ASSERT_EQ(write(0, 4 * MiB + page), 4 * MiB + page);
	ASSERT_EQ(fs->place(fd, 2 * MiB).physical % (2 * MiB), 0U);
	spoil_page(600);
	EXPECT_EQ(read(0, 4 * MiB), 600 * page);
	EXPECT_TRUE(fs->read(fd, 601 * page, 4 * MiB) == bytes.substr(601 * page));
	EXPECT_EQ(write(600 * page, page), page);
	EXPECT_TRUE(fs->get("/file") == bytes);
}

TEST_P(BadData, AWriteThatCoversItReplacesItAndAnyOtherFails)
{
	/* Each is the first to meet its page, by the short way if the clock stands. */
	for (uint64_t len : {page, page + 10, 4 * page}) {
		write(0, 1);
		spoil_page(2);
		EXPECT_EQ(write(2 * page, len), len);
		EXPECT_EQ(fs->get("/file"), bytes);
	}
	spoil_page(2);
	EXPECT_EQ(write(2 * page + 64, 64), -EIO);
	EXPECT_EQ(write(page, page + 1), -EIO);
	EXPECT_EQ(write(2 * page + 1, 5 * page), -EIO);
	EXPECT_EQ(write(page, page), page);
	EXPECT_EQ(fs->read(fd, 0, MiB), bytes.substr(0, 2 * page));
	EXPECT_EQ(fs->read(fd, 3 * page, MiB), bytes.substr(3 * page));
}

TEST_P(BadData, AFirstStoreFailsInPlaceOfASignal)
{
	for (int tries = 0; tries < 3; tries++)
		write(0, 1);
	spoil_page(2);
	EXPECT_EQ(write(2 * page + 1, 7), -EIO);
}

TEST_P(BadData, AnAppendToItFailsAndChangesNoSize)
{
	write(bytes.size(), 28);
	spoil_page(8);
	EXPECT_EQ(write(bytes.size(), 64), -EIO);
	EXPECT_EQ(fs->stat(fd).st_size, static_cast<off_t>(bytes.size()));
	EXPECT_EQ(write(8 * page, 200), 200);
	EXPECT_EQ(fs->get("/file"), bytes);
}

TEST_P(BadData, AMappingRaisesSigbusThereAlone)
{
	spoil_page(3);
	for (int flags : {MAP_SHARED, MAP_PRIVATE}) {
		void *memory = nullptr;

		ASSERT_EQ(ctu_mmap(fs->fs, nullptr, bytes.size(), PROT_READ | PROT_WRITE, flags, fd,
				   0, &memory),
			  0);
		auto *mapped = static_cast<volatile char *>(memory);
		EXPECT_EQ(mapped[4 * page], bytes[4 * page]);
		mapped[0] = bytes[0];
		EXPECT_EQ(read(3 * page, 1), -EIO);
		EXPECT_EQ(write(3 * page, page), -EIO) << "a page that is mapped cannot move";
		EXPECT_EQ(Child(fs->fs,
				[&] {
					(void)signal(SIGBUS, SIG_DFL);
					(void)mapped[3 * page];
				}).wait(),
			  -SIGBUS);
		EXPECT_EQ(ctu_fsync(fs->fs, fd), 0);
		fs->stat(fd);
		EXPECT_EQ(ctu_munmap(fs->fs, memory, bytes.size()), 0);
	}
}

#ifndef __SANITIZE_ADDRESS__ /* Its own handler would report the signal. */
TEST_P(BadData, ABufferThatRaisesSigbusIsNotTakenForABadPage)
{
	int empty = memfd_create("empty", 0);
	void *buffer = mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED, empty, 0);

	EXPECT_EQ(Child(fs->fs, [&] { ctu_pread(fs->fs, fd, buffer, page, 0); }).wait(), -SIGBUS);
	EXPECT_EQ(Child(fs->fs, [&] { ctu_pwrite(fs->fs, fd, buffer, page, 0); }).wait(), -SIGBUS);
	EXPECT_EQ(fs->get("/file"), bytes);
	munmap(buffer, page);
	close(empty);
}
#endif

TEST_P(BadData, ItsFileCanBeDeletedAndItIsNeverHandedOutAgain)
{
	const int64_t bad = fs->place(fd, page).physical;

	fs.reset();
	image.spoil(bad);
	image.spoil(3 * MiB);
	EXPECT_NE(image.problems().find("data of /file, bytes 4096..8191"), std::string::npos);
	EXPECT_EQ(image.census.problems, 1U);

	for (int round = 0; round < 2; round++) {
		mount();
		EXPECT_EQ(ctu_unlink(fs->fs, "/file"), 0);
		fd = fs->open("/file");
		bytes.clear();
		while (write(bytes.size(), 16 * page) > 0 || write(bytes.size(), page) > 0)
			;
		EXPECT_GT(bytes.size(), 11 * MiB);
		EXPECT_TRUE(fs->get("/file") == bytes);
		EXPECT_EQ(fs->problems(), "");
	}
	fs.reset();
	EXPECT_EQ(image.problems(), "");
	EXPECT_EQ(image.census.bad_pages, 2U);
}

TEST_P(BadData, ANewPageThatTurnsOutBadIsReplaced)
{
	ASSERT_EQ(ctu_ftruncate(fs->fs, fd, 8 * page), 0);
	bytes.resize(8 * page);
	write(8 * page, page);
	const int64_t next = fs->place(fd, 8 * page).physical;

	ASSERT_EQ(ctu_ftruncate(fs->fs, fd, 8 * page), 0);
	bytes.resize(8 * page);
	spoil(next);
	EXPECT_EQ(write(8 * page, page), page);
	EXPECT_NE(fs->place(fd, 8 * page).physical, next);
	EXPECT_EQ(fs->get("/file"), bytes);
}

TEST_P(BadData, NoCallTurnsItIntoZeros)
{
	void *memory = nullptr;

	spoil_page(3);
	EXPECT_EQ(write(3 * page + 1, 5 * page), -EIO);
	ASSERT_EQ(ctu_mmap(fs->fs, nullptr, 8 * page, PROT_READ, MAP_SHARED, fd, 0, &memory), 0);
	EXPECT_EQ(ctu_fallocate(fs->fs, fd, FALLOC_FL_COLLAPSE_RANGE, 0, page), -EIO);
	EXPECT_EQ(ctu_munmap(fs->fs, memory, 8 * page), 0);
	EXPECT_EQ(ctu_ftruncate(fs->fs, fd, 3 * page + 10), 0);
	EXPECT_EQ(ctu_ftruncate(fs->fs, fd, 3 * MiB), -EIO) << "its tail cannot be zeroed";
	EXPECT_EQ(fs->problems(), "");
	EXPECT_EQ(read(0, 8 * page), 3 * page);
	EXPECT_EQ(read(3 * page, 1), -EIO);

	/* But for those that are asked to. */
	EXPECT_EQ(ctu_fallocate(fs->fs, fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 3 * page,
				page),
		  0);
	EXPECT_EQ(fs->read(fd, 3 * page, page), std::string(10, '\0'));
}

TEST_P(BadData, OnePastTheEndDoesNotComeIntoTheFile)
{
	for (int way = 0; way < 3; way++) {
		ASSERT_EQ(ctu_ftruncate(fs->fs, fd, page), 0);
		ASSERT_EQ(ctu_fallocate(fs->fs, fd, FALLOC_FL_KEEP_SIZE, 0, 8 * page), 0);
		spoil_page(2);
		EXPECT_GE(way == 0   ? ctu_ftruncate(fs->fs, fd, 2 * page + 10)
			  : way == 1 ? ctu_fallocate(fs->fs, fd, 0, 0, 3 * page)
				     : ctu_pwrite(fs->fs, fd, "x", 1, 5 * page),
			  0);
		EXPECT_EQ(fs->read(fd, 2 * page, 10), std::string(10, '\0')) << way;
	}
}

/* On devdax, a gap in a mapped span would have the next mapping move the rest from under it. */
TEST_P(BadData, OnePastTheEndStaysWhileItIsMapped)
{
	void *memory = nullptr;

	ASSERT_EQ(ctu_mmap(fs->fs, nullptr, 8 * page, PROT_READ, MAP_SHARED, fd, 0, &memory), 0);
	ASSERT_EQ(ctu_ftruncate(fs->fs, fd, page), 0);
	spoil_page(2);
	EXPECT_EQ(ctu_ftruncate(fs->fs, fd, 4 * page), -EIO);
	EXPECT_EQ(ctu_munmap(fs->fs, memory, 8 * page), 0);
	EXPECT_EQ(ctu_ftruncate(fs->fs, fd, 4 * page), 0);
	EXPECT_EQ(fs->read(fd, page, MiB), std::string(3 * page, '\0'));
}

/* The mount's own handler of faults in mappings takes the lock that such a copy holds. */
TEST_P(BadData, ACopyFromAMappingOfItFails)
{
	void *memory = nullptr;
	char byte = 0;

	ASSERT_EQ(
		ctu_mmap(fs->fs, nullptr, MiB, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0, &memory),
		0);
	spoil_page(3);
	EXPECT_EQ(ctu_mapping_get(fs->fs, &byte, static_cast<char *>(memory) + 3 * page, 1),
		  -EFAULT);
}

TEST(BadPages, AWriteOnADiskSurvivesOneToo)
{
	SpoiltImage image(0, std::filesystem::current_path().string() + "/");
	FileFs fs(image.path);
	int fd = fs.open("/file");

	fs.write(fd, 0, pattern(1, 2 * page));
	image.spoil(fs.place(fd).physical);
	fs.space();
	EXPECT_EQ(ctu_pwrite(fs.fs, fd, pattern(2, 64).data(), 64, 0), -EIO);
}

TEST(BadPages, OneBesideMetadataDoesNotSpoilTheCopyOfDevdax)
{
	for (bool listed : {false, true}) {
		SpoiltImage image;

		image.spoil(2 * MiB - page, listed);
		EXPECT_EQ(trial_as_devdax(image.path.c_str()), 0);
		image.spoil(2 * page, listed);
		EXPECT_EQ(trial_as_devdax(image.path.c_str()), -EIO);
	}
}

TEST(BadPages, MkfsRefusesOneThatItsMetadataNeeds)
{
	SpoiltImage image;

	image.spoil(2 * page);
	EXPECT_EQ(Child([&] {
			  EXPECT_EQ(image.mkfs(image.size, CTU_MKFS_FORCE), -EIO);
			  EXPECT_NE(strstr(image.error.message, "is bad"), nullptr);
		  }).wait(),
		  0);
}

} // namespace
