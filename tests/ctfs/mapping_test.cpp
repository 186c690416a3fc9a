// SPDX-License-Identifier: MIT
/* mmap, and the protection key. */
#include <array>
#include <thread>

#include "child.h"

namespace {

constexpr int rw = PROT_READ | PROT_WRITE;

char *map(ctu_fs *fs, int fd, size_t len, int flags = MAP_SHARED, off_t offset = 0, int prot = rw)
{
	void *memory = nullptr;
	int err = ctu_mmap(fs, nullptr, len, prot, flags, fd, offset, &memory);

	if (err)
		throw std::runtime_error("mmap gave " + std::to_string(err));
	return static_cast<char *>(memory);
}

/* Leaves bytes that no later file may show in most of the free pages. */
void soil(const SharedFs &t, size_t len)
{
	t.put("/soil", std::string(len, '#'));
	ASSERT_EQ(ctu_unlink(t.fs, "/soil"), 0);
}

/* This comes first, so that libctu's handler finds the program's, and must pass its faults on.
 */
TEST(Mappings, OfHolesNeedNothingOfTheProgram)
{
	SharedFs t;
	const int fd = t.open("/f");

	ASSERT_EQ(ctu_ftruncate(t.fs, fd, GiB), 0);
	const uint64_t before = t.space().f_bfree;
	Child reader(t.fs, [&] {
		(void)signal(SIGBUS, [](int) { _exit(testing::Test::HasFailure() ? 1 : SIGBUS); });
		char *memory = map(t.fs, fd, 2 * GiB);

		for (uint64_t at = 0; at < GiB; at += MiB)
			ASSERT_EQ(memory[at], 0);
		Child::hold();
		EXPECT_EQ(std::string(memory + 5 * MiB), "late");
		memory[9 * MiB] = '*';
		EXPECT_EQ(ctu_pwrite(t.fs, fd, memory + 9 * MiB - 1, 2, 7 * MiB), 2);
		EXPECT_EQ(ctu_pread(t.fs, fd, memory + 11 * MiB, 2, 7 * MiB), 2);
		EXPECT_EQ(memory[11 * MiB + 1], '*');
		memory[2 * GiB - 1] = 1;
	});
	reader.await_hold();
	EXPECT_EQ(t.space().f_bfree, before);
	EXPECT_EQ(Child([&] {
			  const FileFs other(t.path);

			  other.write(other.open("/f"), 5 * MiB, "late");
		  }).wait(),
		  0);
	reader.resume();
	EXPECT_EQ(reader.wait(), SIGBUS);
	EXPECT_EQ(t.stat(fd).st_blocks, 4 * 8);
	EXPECT_EQ(t.problems(), "");
}

/* The file grows through four levels of partition and shrinks, while other files come and go. */
TEST(Mappings, ShowWhatReadsShowWhateverIsDoneToTheFile)
{
	for (uint32_t mode : {CTU_SYNC, CTU_STRICT}) {
		const size_t span = 2 * MiB + 300 * KiB;
		SharedFs t(24 * MiB, mode);
		std::mt19937_64 random = seeded(mode);
		std::string model = "x", other;

		soil(t, 20 * MiB);
		const int fd = t.open("/f");
		t.write(fd, 0, model);
		size_t mapped = 0;
		char *memory = nullptr;

		for (int step = 0; step < 150; step++) {
			const size_t scale = span >> (random() % 4 * 3);
			const size_t at = random() % scale;
			const std::string bytes =
				pattern(step, std::min(random() % (60 * KiB), span - at));
			const int kind = step ? static_cast<int>(random() % 8) : 0;

			SCOPED_TRACE(step);
			if (kind == 0) {
				ASSERT_EQ(memory ? ctu_munmap(t.fs, memory, mapped) : 0, 0);
				memory = map(t.fs, fd, mapped = scale);
			} else if (kind < 3) {
				ASSERT_EQ(ctu_ftruncate(t.fs, fd, kind == 1 ? at : 0), 0);
				model.resize(kind == 1 ? at : 0);
			} else if (kind < 6) {
				t.write(fd, at, bytes);
				model.resize(std::max(model.size(), at + bytes.size()));
				model.replace(at, bytes.size(), bytes);
			} else if (at < std::min(model.size(), mapped)) {
				model[at] = memory[at] = '*';
			}
			ctu_unlink(t.fs, "/other");
			t.put("/other", other = std::string(scale / 8, '#'));

			std::string shown = model;
			shown.resize(mapped);
			ASSERT_TRUE(memcmp(memory, shown.data(), mapped) == 0);
			ASSERT_TRUE(t.read(fd, 0, span) == model);
			memset(memory + std::min(mapped, model.size()), 0,
			       mapped - std::min(mapped, model.size()));
			ASSERT_TRUE(t.get("/other") == other);
			ASSERT_EQ(t.problems(), "");
		}
		EXPECT_EQ(ctu_msync(t.fs, memory, mapped, MS_SYNC), 0);
		EXPECT_EQ(ctu_close(t.fs, fd) | ctu_unlink(t.fs, "/f") | ctu_unlink(t.fs, "/other"),
			  0);
		EXPECT_EQ(ctu_munmap(t.fs, memory, mapped), 0);
		t.expect_empty();
	}
}

TEST(Mappings, KeepAnUnlinkedFileUntilTheLastPartHasGoneInEveryProcess)
{
	SharedFs t;
	const int fd = t.open("/f");

	t.write(fd, 0, std::string(4 * page, 'a'));
	char *memory = map(t.fs, fd, 4 * page);
	ASSERT_EQ(ctu_close(t.fs, fd) | ctu_unlink(t.fs, "/f"), 0);
	ASSERT_EQ(ctu_munmap(t.fs, memory + page, page), 0);
	EXPECT_FALSE(ctu_is_mapped(t.fs, memory + page, page));
	EXPECT_TRUE(ctu_is_mapped(t.fs, memory + page, page + 1));

	Child child(t.fs, [&] {
		memory[0] = 'c';
		Child::hold();
		EXPECT_EQ(std::string(memory + 2 * page, 2 * page), std::string(2 * page, 'a'));
	});
	child.await_hold();
	EXPECT_EQ(memory[0], 'c');
	ASSERT_EQ(mmap(memory, 4 * page, rw, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
		  memory);
	ctu_mapped_over(t.fs, memory, 4 * page);
	soil(t, MiB);
	child.resume();
	EXPECT_EQ(child.wait(), 0);
	t.expect_empty();
}

TEST(Mappings, AStrictWriteMayComeFromTheBytesThatItOverwrites)
{
	SharedFs t(16 * MiB, CTU_STRICT);
	std::string expected = pattern(1, 4 * page);
	const int fd = t.open("/f");

	t.write(fd, 0, expected);
	const char *memory = map(t.fs, fd, 4 * page);
	ASSERT_EQ(ctu_pwrite(t.fs, fd, memory, 2 * page, 100), static_cast<ssize_t>(2 * page));
	expected.replace(100, 2 * page, expected.substr(0, 2 * page));
	EXPECT_TRUE(t.get("/f") == expected);
}

TEST(Mappings, APrivateOneKeepsItsStoresToItself)
{
	SharedFs t;

	soil(t, MiB);
	t.put("/f", std::string(page, '-') + "text");
	const int fd = t.open("/f", O_RDONLY);
	char *memory = map(t.fs, fd, 2 * page, MAP_PRIVATE, page);

	EXPECT_EQ(std::string(memory, page), "text" + std::string(page - 4, '\0'));
	memory[0] = 'n';
	EXPECT_EQ(t.read(fd, page, 9), "text");
	EXPECT_EQ(ctu_madvise(t.fs, memory, page, MADV_DONTNEED), 0);
	EXPECT_EQ(memory[0], 't');
	Child beyond(t.fs, [&] {
		(void)signal(SIGBUS, [](int) { _exit(SIGBUS); });
		memory[page] = 1;
	});
	EXPECT_EQ(beyond.wait(), SIGBUS);
}

TEST(Mappings, GrowAndShrink)
{
	SharedFs t;
	const int fd = t.open("/f");
	void *moved = nullptr;

	t.write(fd, 0, "start");
	char *memory = map(t.fs, fd, 5);
	t.write(fd, MiB, "end");
	EXPECT_EQ(ctu_mremap(t.fs, memory, 5, MiB + 3, 0, &moved), -ENOMEM);
	ASSERT_EQ(ctu_mremap(t.fs, memory, 5, MiB + 3, MREMAP_MAYMOVE, &moved), 0);
	memory = static_cast<char *>(moved);
	EXPECT_EQ(std::string(memory) + (memory + MiB), "startend");

	ASSERT_EQ(ctu_ftruncate(t.fs, fd, 5), 0);
	ASSERT_EQ(ctu_mremap(t.fs, memory, MiB + 3, 5, 0, &moved), 0);
	EXPECT_EQ(t.stat(fd).st_blocks, 8);
	memory[0] = 'S';
	EXPECT_EQ(t.get("/f"), "Start");
}

TEST(Mappings, AFaultMapsWhatTheFileHasGained)
{
	for (int flags : {MAP_SHARED, MAP_PRIVATE}) {
		SharedFs t;
		const int fd = t.open("/f");

		t.write(fd, 0, "start");
		char *memory = map(t.fs, fd, 256 * MiB, flags);
		EXPECT_EQ(ctu_mapping_fault(t.fs, memory), -EEXIST);
		EXPECT_EQ(ctu_mapping_fault(t.fs, memory + MiB), -EFAULT);
		EXPECT_EQ(ctu_mapping_fault(t.fs, &fd), -EFAULT);
		t.write(fd, MiB, "end");
		ASSERT_EQ(ctu_mapping_fault(t.fs, memory + MiB), 0);
		EXPECT_EQ(std::string(memory) + (memory + MiB), "startend");

		ASSERT_EQ(ctu_ftruncate(t.fs, fd, 0), 0);
		soil(t, 8 * MiB);
		EXPECT_EQ(memory[MiB], 0);
		EXPECT_EQ(ctu_close(t.fs, fd) | ctu_unlink(t.fs, "/f"), 0);
		EXPECT_EQ(ctu_munmap(t.fs, memory, 256 * MiB), 0);
		t.expect_empty();
	}
}

TEST(Mappings, SeededProtectionsLeaveOneMappingThatCanGrow)
{
	constexpr size_t pages = 16;
	std::mt19937_64 random = seeded(1);
	SharedFs t;
	const int fd = t.open("/f");
	void *moved = nullptr;

	t.write(fd, 0, std::string(pages / 2 * page, 'a'));
	char *memory = map(t.fs, fd, pages * page, MAP_SHARED, 0, PROT_READ);
	for (int step = 0; step < 200; step++) {
		const size_t first = random() % pages, count = 1 + random() % (pages - first);
		const int prot = std::array{PROT_NONE, PROT_READ, rw}[random() % 3];

		ASSERT_EQ(ctu_mprotect(t.fs, memory + first * page, count * page, prot), 0);
	}
	ASSERT_EQ(ctu_mprotect(t.fs, memory, pages * page, rw), 0);
	ASSERT_EQ(ctu_mremap(t.fs, memory, pages * page, MiB, MREMAP_MAYMOVE, &moved), 0);
	*static_cast<char *>(moved) = 'b';
	EXPECT_EQ(t.read(fd, 0, 2), "ba");

	const int read_only = t.open("/f", O_RDONLY);
	memory = map(t.fs, read_only, page, MAP_SHARED, 0, PROT_READ);
	EXPECT_EQ(ctu_mprotect(t.fs, memory, page, rw), -EACCES);
	EXPECT_EQ(ctu_munmap(t.fs, memory, page) | ctu_munmap(t.fs, moved, MiB), 0);
	EXPECT_EQ(ctu_close(t.fs, fd) | ctu_close(t.fs, read_only) | ctu_unlink(t.fs, "/f"), 0);
	t.expect_empty();
}

TEST(Mappings, RefuseWhatLinuxRefuses)
{
	SharedFs t(4 * MiB);
	const int fd = t.open("/f");
	void *memory = nullptr;
	auto attempt = [&](int file, size_t len = page, off_t offset = 0) {
		return ctu_mmap(t.fs, nullptr, len, rw, MAP_SHARED, file, offset, &memory);
	};

	EXPECT_EQ(attempt(fd, 0), -EINVAL);
	EXPECT_EQ(attempt(fd, page, 1), -EINVAL);
	EXPECT_EQ(attempt(t.open("/f", O_RDONLY)), -EACCES);
	EXPECT_EQ(attempt(t.open("/f", O_WRONLY)), -EACCES);
	EXPECT_EQ(attempt(t.open("/f", O_PATH)), -EBADF);
	EXPECT_EQ(ctu_mmap(t.fs, nullptr, page, PROT_READ, MAP_SHARED, t.open("/", O_RDONLY), 0,
			   &memory),
		  -ENODEV);
}

TEST(Mappings, AProgramsOwnWriteToAHoleRaisesNoSignal)
{
	SharedFs t;
	const int fd = t.open("/f");

	ASSERT_EQ(ctu_ftruncate(t.fs, fd, MiB), 0);
	EXPECT_EQ(Child(t.fs,
			[&] {
				const char *memory = map(t.fs, fd, MiB, MAP_SHARED, 0, PROT_READ);
				sigset_t all;

				sigfillset(&all);
				sigprocmask(SIG_BLOCK, &all, nullptr);
				t.write(fd, 5 * page, "text");
				EXPECT_EQ(std::string(memory) + (memory + 5 * page) +
						  (memory + 6 * page),
					  "text");
				ASSERT_EQ(ctu_fallocate(t.fs, fd,
							FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
							0, MiB),
					  0);
				EXPECT_EQ(memory[5 * page], 0);
			}).wait(),
		  0);
}

TEST(SlowPieces, MayBeMoreThanAProcessCanMap)
{
	constexpr uint64_t pages = 70000;
	SharedFs t(300 * MiB);
	const int fd = t.open("/f");

	for (uint64_t number = pages; number--;)
		t.write(fd, number * page, std::to_string(number));
	EXPECT_EQ(Child(t.fs,
			[&] {
				const char *memory = map(t.fs, fd, pages * page);

				for (uint64_t number = 0; number < 2 * pages; number++)
					ASSERT_EQ(memory + number % pages * page,
						  std::to_string(number % pages));
			}).wait(),
		  0);
}

/* The largest writable mapping of a file in this process: the image, or the module's window. */
volatile char *image_in_memory()
{
	std::ifstream maps("/proc/self/maps");
	uintptr_t found = 0, largest = 0;

	for (std::string line; std::getline(maps, line);) {
		size_t dash = 0;
		const uintptr_t start = std::stoull(line, &dash, 16);
		const uintptr_t size = std::stoull(line.substr(dash + 1), nullptr, 16) - start;

		if (line.find(" rw-s ") != std::string::npos &&
		    line.find("SYSV") == std::string::npos && size > largest) {
			found = start;
			largest = size;
		}
	}
	return reinterpret_cast<volatile char *>(found); // NOLINT(performance-no-int-to-ptr)
}

/* Whether a store to the superblock faults, of the byte that is there. */
bool stray_store_faults(const SharedFs &t, const std::function<void()> &before = [] {})
{
	return Child(t.fs, [&] {
		       volatile char *image = image_in_memory();

		       (void)signal(SIGSEGV, [](int) { _exit(SIGSEGV); });
		       before();
		       *image = 'c';
	       }).wait() == SIGSEGV;
}

const SharedFs *in_handler;

/* tests/kmod runs this where there are keys, and says so with CTFS_TEST_KEYS. */
TEST(Keys, BarStrayStoresButNotCallsFromAnyThreadOrHandler)
{
	const int probe = pkey_alloc(0, 0);
	const bool keys = probe >= 0 && pkey_free(probe) == 0;

	ASSERT_TRUE(keys || !getenv("CTFS_TEST_KEYS"));
	EXPECT_FALSE(stray_store_faults(SharedFs()));

	std::atomic<const SharedFs *> mounted{nullptr};
	std::thread older([&] {
		while (!mounted)
			usleep(1000);
		mounted.load()->put("/thread", "from a thread");
	});
	SharedFs t(16 * MiB, CTU_STRICT, CTU_MOUNT_KEYS | CTU_MOUNT_PREFAULT);
	mounted = in_handler = &t;
	older.join();
	(void)signal(SIGUSR1, [](int) { in_handler->put("/handler", pattern(1, 40 * KiB)); });
	(void)raise(SIGUSR1);

	const int fd = t.open("/thread");
	map(t.fs, fd, page)[0] = 'F';
	EXPECT_EQ(t.get("/thread"), "From a thread");
	EXPECT_EQ(t.get("/handler"), pattern(1, 40 * KiB));
	EXPECT_EQ(ctu_has_key(t.fs), keys);
	EXPECT_EQ(stray_store_faults(t), keys);
	EXPECT_EQ(stray_store_faults(t,
				     [&] {
					     ctu_rename(t.fs, "/missing", "/f");
					     ctu_close(t.fs, fd);
					     t.space();
					     t.problems();
				     }),
		  keys);
}

} // namespace
