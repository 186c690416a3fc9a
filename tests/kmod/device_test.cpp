// SPDX-License-Identifier: MIT
/* The module through its ioctls and mappings. It erases CTFS_TEST_DEVICE: run it in a guest only.
 */
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <functional>

#include "ctk/format.h"
#include "ctk/hash.h"
#include "kmod/ctk_ioctl.h"
#include "rig.h"

namespace {

constexpr uint64_t image_size = 16 * MiB, range_size = 64 * TiB, flag_at = 900 * GiB;
constexpr uint64_t mapped_size = TiB; /* A process has no room for the whole range twice. */

struct Fd {
	explicit Fd(int fd) : number(fd) {}
	Fd(const Fd &) = delete;
	~Fd() { close(number); }
	int number;
};

int call(int fd, unsigned long command, void *argument)
{
	int result = ioctl(fd, command, argument);

	return result < 0 ? -errno : result;
}

int attach(const char *path, int flags = O_RDWR, std::string *why = nullptr)
{
	Fd device(open(path, flags)), control(open(CTK_CONTROL_PATH, O_RDWR));
	ctk_ioc_attach request = {};
	struct flock mark = {F_RDLCK, SEEK_SET, CTK_DEVDAX_LOCK_BYTE, 1, 0};

	fcntl(device.number, F_OFD_SETLK, &mark);
	request.fd = device.number;
	int result = call(control.number, CTK_IOC_ATTACH, &request);
	if (why)
		*why = request.why.text;
	return result;
}

/* Writes an empty address space to the device, after @damage to its first pages. */
void format(const std::function<void(uint64_t *)> &damage = [](uint64_t *) {})
{
	const uint8_t uuid[CTK_UUID_SIZE] = {};
	Memory start(4 * page);

	ASSERT_NE(test_device(), nullptr) << "CTFS_TEST_DEVICE names no PM device";
	Fd device(open(test_device(), O_RDWR | O_EXCL));
	ASSERT_EQ(ctk_format(start.data, image_size, uuid), 0);
	damage(reinterpret_cast<uint64_t *>(start.data));
	/* devdax has no write, and this length suits every alignment. */
	void *memory = mmap(nullptr, GiB, PROT_READ | PROT_WRITE, MAP_SHARED, device.number, 0);
	ASSERT_NE(memory, MAP_FAILED);
	memcpy(memory, start.data, start.size);
	munmap(memory, GiB);
}

/* One process's attachment, with the start of the range mapped. */
struct Range {
	Range()
		: fd(attach(test_device())),
		  base(static_cast<char *>(map(0, mapped_size, PROT_READ | PROT_WRITE)))
	{
		if (base == MAP_FAILED)
			throw std::runtime_error("cannot attach and map");
	}
	~Range() { munmap(base, mapped_size); }

	void *map(uint64_t offset, uint64_t len, int access, int sharing = MAP_SHARED) const
	{
		return mmap(nullptr, len, access, sharing, fd.number, offset);
	}
	volatile uint64_t &word(uint64_t addr) const
	{
		return *reinterpret_cast<volatile uint64_t *>(base + addr);
	}
	int back(uint64_t addr, uint64_t len, uint32_t flags = CTK_ZERO,
		 bool prefault = false) const
	{
		ctk_ioc_range range = {addr, len / page, flags, 0,
				       prefault ? reinterpret_cast<uintptr_t>(base + addr) : 0};

		return call(fd.number, CTK_IOC_BACK, &range);
	}
	int release(uint64_t addr, uint64_t len) const
	{
		ctk_ioc_range range = {addr, len / page, 0, 0, 0};

		return call(fd.number, CTK_IOC_RELEASE, &range);
	}
	int64_t swap(uint64_t a, uint64_t b, uint64_t len, uint64_t flag = CTK_NO_FLAG) const
	{
		ctk_ioc_pswap request = {a, b, len / page, flag, 0, 0, 0};
		int err = call(fd.number, CTK_IOC_PSWAP, &request);

		return err ? err : static_cast<int64_t>(request.pairs);
	}
	ctk_ioc_info info() const
	{
		ctk_ioc_info found = {};

		EXPECT_EQ(call(fd.number, CTK_IOC_INFO, &found), 0);
		return found;
	}
	int check() const
	{
		ctk_ioc_why why = {};

		return call(fd.number, CTK_IOC_CHECK, &why);
	}

	Fd fd;
	char *base;
};

/* The wait status of a child that runs @body, and exits with 0 if that returns true. */
int status_of(const std::function<bool()> &body)
{
	pid_t child = fork();
	int status = -1;

	if (!child)
		_exit(body() ? 0 : 1);
	waitpid(child, &status, 0);
	return status;
}

class Module : public testing::Test {
	void SetUp() override { format(); }
};

TEST_F(Module, AHoleReadsAsZerosAndAStoreBacksIt)
{
	Range range, other;
	const uint64_t free = range.info().free_pages;

	EXPECT_EQ(range.word(5 * GiB) + other.word(5 * GiB) + range.word(mapped_size - 8), 0U);
	EXPECT_EQ(range.info().free_pages, free);

	ASSERT_EQ(mprotect(range.base, mapped_size, PROT_READ), 0);
	ASSERT_EQ(mprotect(range.base, mapped_size, PROT_READ | PROT_WRITE), 0);
	__atomic_fetch_add(&range.word(5 * GiB), 7, __ATOMIC_RELAXED);
	EXPECT_EQ(range.info().free_pages, free - 4); /* the page, and three tables */
	EXPECT_EQ(other.word(5 * GiB), 7U);
	EXPECT_EQ(other.word(5 * GiB + 8) + other.word(mapped_size - page), 0U);
}

TEST_F(Module, BackingReplacesZerosThatWereMapped)
{
	Range range, other;

	EXPECT_EQ(other.word(MiB), 0U);
	ASSERT_EQ(range.back(0, 2 * MiB, CTK_ZERO), 0);
	range.word(MiB) = 7;
	EXPECT_EQ(other.word(MiB), 7U);
}

TEST_F(Module, HugePagesGetHugeMappingsAndPrefaultMakesThem)
{
	Range range;

	ASSERT_EQ(range.back(0, 4 * MiB, CTK_ZERO, true), 0);
	ASSERT_EQ(range.back(GiB, 2 * MiB, CTK_ZERO | CTK_NO_HUGE, true), 0);
	for (int pass = 0; pass < 2; pass++) {
		EXPECT_EQ(range.info().huge_mappings, 2U);
		EXPECT_EQ(range.info().small_mappings, 0U);
		memset(range.base, 1, 4 * MiB);
		memset(range.base + GiB, 1, 2 * MiB);
	}
}

/* A kernel that took our huge entry to hold a reference would drop one here, and complain. */
TEST_F(Module, AHugeMappingCanBeSplitMovedAndInherited)
{
	Range range;

	for (uint64_t round = 1; round <= 4; round++) {
		const uint64_t at = round * GiB, huge_before = range.info().huge_mappings;

		ASSERT_EQ(range.back(at, 6 * MiB, CTK_ZERO, true), 0);
		ASSERT_EQ(range.info().huge_mappings, huge_before + 3);
		range.word(at) = range.word(at + 2 * MiB) = range.word(at + 4 * MiB) = round;
		EXPECT_EQ(status_of([&] { return range.word(at)++ == round; }), 0);

		ASSERT_EQ(mprotect(range.base + at + page, page, PROT_READ), 0);
		ASSERT_EQ(range.release(at + 3 * MiB, page), 0);
		ASSERT_EQ(mremap(range.base + at + 4 * MiB, 2 * MiB, 2 * MiB,
				 MREMAP_MAYMOVE | MREMAP_FIXED, range.base + at + 8 * MiB),
			  range.base + at + 8 * MiB);
		EXPECT_EQ(range.word(at), round + 1);
		EXPECT_EQ(range.word(at + 2 * MiB), round);
		EXPECT_EQ(range.word(at + 8 * MiB), round);

		ASSERT_EQ(range.release(at, 6 * MiB), 0);
		EXPECT_EQ(range.word(at) + range.word(at + 8 * MiB), 0U);
	}
	EXPECT_EQ(range.check(), 0);
}

TEST_F(Module, CodeRunsFromAMapping)
{
	const uint64_t return_42 = 0xc3'0000002a'b8; /* mov $42, %eax; ret */
	Range range;

	range.word(0) = return_42;
	void *code = range.map(0, page, PROT_READ | PROT_EXEC);
	ASSERT_NE(code, MAP_FAILED) << strerror(errno);
	EXPECT_EQ(reinterpret_cast<int (*)()>(code)(), 42);
	munmap(code, page);
}

TEST_F(Module, AHugePageOverSmallMappingsStillTakesOneFault)
{
	Range range, other;

	EXPECT_EQ(range.word(page), 0U);
	ASSERT_EQ(range.back(0, 2 * MiB), 0);
	const uint64_t faults = range.info().small_mappings;
	for (uint64_t at = 2 * MiB; at; at -= page)
		range.word(at - page) = at;
	EXPECT_LE(range.info().small_mappings - faults, 1U);
	for (uint64_t at = 2 * MiB; at; at -= page)
		ASSERT_EQ(other.word(at - page), at);
}

TEST_F(Module, AFaultMapsItsBackedNeighboursAndLeavesHolesAlone)
{
	constexpr uint64_t around = 256 * KiB;
	Range range, other;

	/* Backwards, so that no two of the pages follow each other on the device. */
	for (uint64_t at = 2 * around; at; at -= page) {
		if (at % (3 * page) == 0)
			continue;
		ASSERT_EQ(range.back(at - page, page, 0, true), 0);
		range.word(at - page) = at;
	}
	EXPECT_EQ(range.info().small_mappings, 0U);

	for (uint64_t at = page; at <= 2 * around; at += page) {
		if (at % (3 * page)) {
			ASSERT_EQ(other.word(at - page), at);
		}
	}
	EXPECT_EQ(range.info().small_mappings, 2U);
	EXPECT_EQ(other.word(2 * page), 0U);
	other.word(5 * page) = 7;
	EXPECT_EQ(range.word(5 * page), 7U);
	EXPECT_EQ(range.word(2 * page), 0U);
}

TEST_F(Module, RefusesAReadOnlyDevice)
{
	Fd device(open(test_device(), O_RDONLY));
	int read_only = 1;

	ASSERT_EQ(call(device.number, BLKROSET, &read_only), 0);
	EXPECT_EQ(attach(test_device()), -EROFS);
	read_only = 0;
	EXPECT_EQ(call(device.number, BLKROSET, &read_only), 0);
}

TEST_F(Module, PswapAndReleaseReachEveryMapping)
{
	Range range, other;

	ASSERT_EQ(range.back(flag_at, page), 0);
	for (uint64_t len : {2 * MiB, page, 300 * page}) {
		ASSERT_EQ(range.back(0, 2 * MiB), 0);
		ASSERT_EQ(range.back(GiB, 2 * MiB), 0);
		other.word(len - 8) = 1;
		other.word(GiB + len - 8) = 2;
		other.word(flag_at) = 0;

		EXPECT_EQ(range.swap(0, GiB, len, flag_at),
			  len == 2 * MiB ? 1 : int64_t(len / page));
		EXPECT_EQ(other.word(len - 8), 2U);
		EXPECT_EQ(other.word(GiB + len - 8), 1U);
		EXPECT_EQ(other.word(flag_at), 1U);

		ASSERT_EQ(range.release(0, len), 0);
		EXPECT_EQ(other.word(len - 8), 0U);
		ASSERT_EQ(range.release(0, 2 * GiB), 0);
	}
	EXPECT_EQ(range.check(), 0);
}

/* No lock of libctu's helps here: only the shooting down of mappings keeps old pages away. */
TEST_F(Module, ARunningProcessNeverReadsAnOldPage)
{
	Range range;
	void *shared =
		mmap(nullptr, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	auto *swapped = new (shared) std::atomic<uint64_t>(0);
	auto *seen = new (swapped + 1) std::atomic<uint64_t>(0);
	const uint64_t rounds = 400;
	int status = -1;

	pid_t reader = fork();
	if (!reader) {
		for (uint64_t oldest = 0; oldest < rounds; *seen = oldest) {
			oldest = *swapped;
			if (range.word(0) < oldest || range.word(2 * MiB - 8) < oldest)
				_exit(1);
		}
		_exit(0);
	}
	for (uint64_t round = 1; round <= rounds && !waitpid(reader, &status, WNOHANG); round++) {
		EXPECT_EQ(range.back(GiB, 2 * MiB, round % 3 ? 0 : CTK_NO_HUGE), 0);
		range.word(GiB) = range.word(GiB + 2 * MiB - 8) = round;
		EXPECT_EQ(range.swap(0, GiB, 2 * MiB), 1);
		*swapped = round;
		EXPECT_EQ(range.release(GiB, 2 * MiB), 0);
		for (int patience = 0; *seen < round && patience < 100; patience++)
			usleep(100);
	}
	waitpid(reader, &status, 0);
	EXPECT_EQ(status, 0);
}

TEST_F(Module, AFullDeviceGivesENOSPCAndAStoreToAHoleSIGBUS)
{
	Range range;
	uint64_t end = 0;

	EXPECT_EQ(range.back(0, image_size), -ENOSPC);
	while (range.back(end, page, 0) == 0)
		end += page;
	EXPECT_EQ(range.info().free_pages, CTK_RESERVE);
	EXPECT_EQ(range.word(end), 0U);

	int status = status_of([&] {
		range.word(end) = 1;
		return true;
	});
	EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGBUS) << status;
}

TEST_F(Module, RefusesBadArguments)
{
	Range range;
	ctk_ioc_range huge = {0, UINT64_MAX / page + 2, 0, 0, 0}, reserved = {0, 1, 0, 1, 0};

	ASSERT_EQ(range.back(0, 8 * page), 0);
	range.word(0) = 7;
	EXPECT_EQ(range.swap(0, page, 2 * page), -EINVAL);
	EXPECT_EQ(range.swap(8, 4 * page, page), -EINVAL);
	EXPECT_EQ(range.swap(0, range_size - page, 2 * page), -EINVAL);
	EXPECT_EQ(range.swap(0, -page, 2 * page), -EINVAL);
	for (uint64_t flag : {range_size, range_size + page, ~7UL, flag_at, 4 * page + 1, 8UL})
		EXPECT_EQ(range.swap(0, page, page, flag), -EFAULT) << flag;
	EXPECT_EQ(range.back(range_size, page), -EINVAL);
	EXPECT_EQ(range.back(0, page, 1U << 20), -EINVAL);
	EXPECT_EQ(range.release(1, page), -EINVAL);
	EXPECT_EQ(call(range.fd.number, CTK_IOC_RELEASE, &huge), -EINVAL);
	EXPECT_EQ(call(range.fd.number, CTK_IOC_BACK, &reserved), -EINVAL);
	EXPECT_EQ(call(range.fd.number, CTK_IOC_PSWAP, nullptr), -EFAULT);
	EXPECT_EQ(call(range.fd.number, CTK_IOC_ATTACH, &huge), -ENOTTY);
	EXPECT_EQ(range.word(0), 7U);

	/* Arguments that lie in the range itself, on a page that has yet to fault. */
	EXPECT_EQ(call(range.fd.number, CTK_IOC_INFO, range.base + GiB), 0);
	EXPECT_EQ(range.word(GiB), image_size / page);
	EXPECT_EQ(range.check(), 0);
}

TEST_F(Module, MapsTheImageOnlyForReadingAndNothingPastIt)
{
	Range range;
	auto *image = static_cast<char *>(range.map(range_size, image_size, PROT_READ));

	ASSERT_NE(image, MAP_FAILED);
	EXPECT_EQ(std::string(image, 4), "ctFS");
	EXPECT_EQ(mprotect(image, page, PROT_READ | PROT_WRITE), -1);
	EXPECT_EQ(mremap(image, image_size, 2 * image_size, MREMAP_MAYMOVE), MAP_FAILED);
	EXPECT_EQ(range.map(range_size, page, PROT_READ | PROT_WRITE), MAP_FAILED);
	EXPECT_EQ(range.map(range_size, image_size + page, PROT_READ), MAP_FAILED);
	EXPECT_EQ(range.map(range_size - page, 2 * page, PROT_READ), MAP_FAILED);
	EXPECT_EQ(range.map(0, page, PROT_READ, MAP_PRIVATE), MAP_FAILED);
	munmap(image, image_size);
}

TEST_F(Module, RefusesWhatHoldsNoSoundCtfs)
{
	constexpr size_t root = CTK_ROOT_AT / 8;
	const std::tuple<int, const char *, void (*)(uint64_t *)> cases[] = {
		{EMEDIUMTYPE, "magic", [](uint64_t *words) { words[0] = 0; }},
		{EUCLEAN, "checksum", [](uint64_t *words) { words[2]++; }},
		{EUCLEAN, "outside the image", [](uint64_t *words) { words[root] = 8 * GiB + 1; }},
		{EUCLEAN, "outside the image", [](uint64_t *words) { words[root] = -page + 1; }},
		{EUCLEAN, "twice", [](uint64_t *words) { words[root] = CTK_ROOT_AT + 1; }},
		{EUCLEAN, "twice",
		 [](uint64_t *words) { words[root] = words[root + 512] = 3 * page + 1; }},
		{EUCLEAN, "log", [](uint64_t *words) { words[CTK_LOG_AT / 8] = 1; }},
	};
	std::string why;

	for (auto [err, words, damage] : cases) {
		format(damage);
		EXPECT_EQ(attach(test_device(), O_RDWR, &why), -err) << words;
		EXPECT_NE(why.find(words), std::string::npos) << why;
	}
}

TEST_F(Module, AttachingRedoesACommittedChange)
{
	/* The root has an entry that would refuse the image, and the log clears it. */
	format([](uint64_t *words) {
		auto *log = reinterpret_cast<ctk_log_page *>(words + CTK_LOG_AT / 8);

		words[CTK_ROOT_AT / 8] = 8 * GiB + PPT_PRESENT;
		log->part.used = 1;
		log->part.body[0] = CTK_ROOT_AT | 1ULL << CTK_RECORD_COUNT_SHIFT | CTK_RECORD_CLEAR;
		log->commit = ctk_hash(&log->part, 3 * sizeof(uint64_t), 0) | 1U;
	});
	EXPECT_EQ(Range().check(), 0);
}

TEST_F(Module, RefusesADeviceThatIsNotItsToTake)
{
	EXPECT_EQ(attach("/dev/null"), -ENOTBLK);
	EXPECT_EQ(attach("/no/such/file"), -EBADF);
	EXPECT_EQ(attach(test_device(), O_RDONLY), -EACCES);
}

TEST_F(Module, RefusesABlockDeviceThatIsClaimed)
{
	Fd claimed(open(test_device(), O_RDONLY | O_EXCL));
	EXPECT_EQ(attach(test_device()), -EBUSY);
}

TEST_F(Module, StaysLoadedAndKeepsTheDeviceWhileAMappingIsLeft)
{
	void *left;
	{
		Range range;

		left = range.map(0, page, PROT_READ);
	}
	EXPECT_EQ(syscall(SYS_delete_module, "ctk", O_NONBLOCK) ? errno : 0, EWOULDBLOCK);
	EXPECT_EQ(ImageFile(test_device()).mkfs(image_size, CTU_MKFS_FORCE), -EBUSY);
	munmap(left, page);
	EXPECT_EQ(ImageFile(test_device()).mkfs(image_size, CTU_MKFS_FORCE), 0);
}

TEST(KmodBackEnd, ReadsHolesWithoutSpaceAndIsNotFormattedWhileMounted)
{
	ASSERT_NE(test_device(), nullptr);
	NewFs t(image_size);
	ImageFile same(test_device());
	int fd = t.open("/sparse");

	ASSERT_EQ(ctu_ftruncate(t.fs, fd, GiB), 0);
	const uint64_t free = t.space().f_bfree;
	EXPECT_TRUE(t.read(fd, 12345, MiB) == std::string(MiB, '\0'));
	EXPECT_EQ(t.space().f_bfree, free);
	EXPECT_EQ(ctu_is_dax(t.fs), 1);
	EXPECT_EQ(same.mkfs(image_size, CTU_MKFS_FORCE), -EBUSY);
	EXPECT_EQ(same.fsck(), -EBUSY);
}

} // namespace
