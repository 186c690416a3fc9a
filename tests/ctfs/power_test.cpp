// SPDX-License-Identifier: MIT
/*
 * A process dies before each flush and fence of a call in turn. The power fails then, and again
 * after another process has looked. The crash search does not cover the second, nor these calls.
 */
#include <array>

#include "child.h"
#include "libctu/layout/fs.h"

namespace {

constexpr size_t power_image_size = MiB, lines = power_image_size / PM_LINE;

/* What a power failure is sure to leave of the image. */
struct Medium {
	void start_write_back(const void *addr, size_t len)
	{
		const size_t offset = static_cast<const uint8_t *>(addr) - image;

		for (size_t line = offset / PM_LINE;
		     offset < power_image_size && line * PM_LINE < offset + len; line++)
			started.at(started_count++) = line;
	}

	void drain()
	{
		for (size_t i = 0; i < started_count; i++)
			memcpy(durable + started[i] * PM_LINE, image + started[i] * PM_LINE,
			       PM_LINE);
		started_count = 0;
	}

	const uint8_t *image;
	uint8_t durable[power_image_size];
	std::array<size_t, lines> started;
	size_t started_count;
};

Medium *medium;
int steps_to_live;

void step()
{
	if (steps_to_live == 1)
		(void)raise(SIGKILL);
	if (steps_to_live)
		steps_to_live--;
}

std::string power_tree(const Calls &t)
{
	return t.describe({"/f", "/d", "/d/g", "/f/g", "/new", "/later"});
}

/* The tree after a power failure, in which one in @share of the lines in doubt get through. */
std::string after_power_failure(std::mt19937_64 &random, unsigned int share)
{
	static Memory copy(power_image_size);
	ctu_mount_options options = {};
	Calls t;

	memcpy(copy.data, medium->durable, power_image_size);
	for (size_t at = 0; share && at < power_image_size; at += PM_LINE) {
		if (memcmp(copy.data + at, medium->image + at, PM_LINE) != 0 &&
		    random() % share == 0)
			memcpy(copy.data + at, medium->image + at, PM_LINE);
	}
	options.env = seeded_env();
	if (ctu_mount_memory(copy.data, power_image_size, &options, &t.fs, nullptr))
		return "refused";
	std::string text = t.problems();
	text += power_tree(t);
	ctu_abandon(t.fs);
	return text;
}

struct Scenario {
	const char *name;
	uint32_t mode;
	bool atomic;
	void (*call)(const Calls &t, int fd);
	void (*prepare)(const Calls &t, int fd) = nullptr;
};

void map_all(const Calls &t, int fd)
{
	void *memory = nullptr;

	ASSERT_EQ(ctu_mmap(t.fs, nullptr, 48 * KiB, PROT_READ, MAP_SHARED, fd, 0, &memory), 0);
}

constexpr Scenario scenarios[] = {
	{"append", CTU_SYNC, true, [](const Calls &t, int fd) { t.write(fd, 20000, "more"); }},
	{"second append", CTU_SYNC, true,
	 [](const Calls &t, int fd) { t.write(fd, 20001, pattern(2, 300)); },
	 [](const Calls &t, int fd) { t.write(fd, 20000, "1"); }},
	{"grow", CTU_SYNC, true, [](const Calls &t, int fd) { t.write(fd, 36000, "more"); }},
	{"overwrite", CTU_SYNC, false,
	 [](const Calls &t, int fd) { t.write(fd, 9, pattern(2, 99)); }},
	/* Unlike the last, this cannot take the short way. */
	{"overwrite past the end", CTU_SYNC, false,
	 [](const Calls &t, int fd) { t.write(fd, 19950, pattern(2, 99)); }},
	{"logged", CTU_STRICT, true,
	 [](const Calls &t, int fd) { t.write(fd, 9, pattern(2, 5000)); }},
	{"swap", CTU_STRICT, true,
	 [](const Calls &t, int fd) { t.write(fd, 9, pattern(2, 15000)); }},
	{"mapped_write", CTU_STRICT, true,
	 [](const Calls &t, int fd) {
		 map_all(t, fd);
		 t.write(fd, 9, pattern(2, 25000));
	 }},
	{"mapped_truncate", CTU_SYNC, true,
	 [](const Calls &t, int fd) {
		 map_all(t, fd);
		 ASSERT_EQ(ctu_ftruncate(t.fs, fd, 100), 0);
	 }},
	{"truncate", CTU_SYNC, true, [](const Calls &t, int) { ctu_truncate(t.fs, "/d/g", 1); }},
	{"mkdir", CTU_SYNC, true, [](const Calls &t, int) { ctu_mkdir(t.fs, "/new", 0700); }},
	{"exchange", CTU_SYNC, true,
	 [](const Calls &t, int) {
		 const ctu_at from = {CTU_ROOT, "f", nullptr}, to = {CTU_ROOT, "d", nullptr};

		 ASSERT_EQ(ctu_renameat(t.fs, &from, &to, RENAME_EXCHANGE), 0);
	 }},
};

struct Outcome {
	bool died;
	std::string seen;
};

/* Runs the call in a process that dies at step @last, if it has as many; never, for -1. */
Outcome run(const Scenario &scenario, int last, const std::string &before = "",
	    const std::string &after = "")
{
	static auto *const shared = shared_with_children<Medium>();
	const int memory = memfd_create("image", 0);
	const std::string path = "/proc/self/fd/" + std::to_string(memory);
	std::mt19937_64 random = seeded(last);
	ctu_env env = *seeded_env();
	ctu_mkfs_options mkfs = {};
	ctu_mount_options options = {};
	Outcome outcome;
	Calls t;

	env.now = [](void *) -> int64_t { return 1; }; /* So writes take their shortest way. */
	mkfs.size = power_image_size;
	mkfs.flags = CTU_MKFS_FORCE;
	mkfs.env = options.env = &env;
	options.mode = scenario.mode;
	options.flags = CTU_MOUNT_HERITABLE;
	if (ctu_mkfs(path.c_str(), &mkfs, nullptr) ||
	    ctu_mount(path.c_str(), &options, &t.fs, nullptr))
		throw std::runtime_error("cannot make an image");
	EXPECT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	t.put("/f", pattern(0, 20000));
	t.put("/d/g", pattern(1, 9000));

	medium = shared;
	medium->image = t.fs->ctk.image;
	memcpy(medium->durable, medium->image, power_image_size);
	outcome.died = Child(t.fs, [&] {
			       const int fd = t.open("/f");

			       if (scenario.prepare)
				       scenario.prepare(t, fd);
			       steps_to_live = std::max(last, 0);
			       if (last)
				       scenario.call(t, fd);
		       }).wait() == -SIGKILL;
	for (unsigned int share : {0, 1, 2, 2, 3}) {
		const std::string found = after_power_failure(random, share);

		if (last > 0 && scenario.atomic && found != before) {
			EXPECT_EQ(found, after);
		}
	}

	medium->drain(); /* The kernel fences on its way to another process. */
	t.space();
	outcome.seen = power_tree(t);
	EXPECT_EQ(t.problems(), "");
	EXPECT_EQ(after_power_failure(random, 0), outcome.seen);
	/* Nor may anything that the dead call left in doubt undo or damage later work. */
	t.put("/later", pattern(3, 30000));
	EXPECT_EQ(after_power_failure(random, 0), power_tree(t));
	medium = nullptr;
	EXPECT_EQ(ctu_unmount(t.fs), 0);
	close(memory);
	return outcome;
}

TEST(PowerFailure, KeepsWhatOthersSawOfADeadProcessesCall)
{
	for (const Scenario &scenario : scenarios) {
		const std::string before = run(scenario, 0).seen, after = run(scenario, -1).seen;
		int last = 1;

		ASSERT_NE(after, before) << scenario.name;
		for (bool died = true; died && !HasFailure(); last++) {
			SCOPED_TRACE(scenario.name + (", step " + std::to_string(last)));
			const Outcome cut = run(scenario, last, before, after);

			EXPECT_TRUE(!scenario.atomic || cut.seen == before || cut.seen == after);
			died = cut.died;
		}
		EXPECT_GT(last, 3) << scenario.name;
	}
}

TEST(PowerFailure, KeepsWhatAMappingStoredBeforeAnFsyncOnDax)
{
	static auto *const shared = shared_with_children<Medium>();
	std::mt19937_64 random = seeded(0);
	SharedFs t(power_image_size);
	const int fd = t.open("/f");
	void *memory = nullptr;

	t.write(fd, 0, pattern(0, 20000));
	medium = shared;
	medium->image = t.fs->ctk.image;
	memcpy(medium->durable, medium->image, power_image_size);
	for (bool whole_image : {false, true}) {
		ASSERT_EQ(ctu_mmap(t.fs, nullptr, 20000, PROT_WRITE, MAP_SHARED, fd, 0, &memory),
			  0);
		static_cast<char *>(memory)[9000]++;
		ASSERT_EQ(ctu_munmap(t.fs, memory, 20000), 0);
		EXPECT_NE(after_power_failure(random, 0), power_tree(t));
		t.fs->medium = MEDIUM_DAX;
		EXPECT_EQ(whole_image ? ctu_sync(t.fs) : ctu_fsync(t.fs, fd), 0);
		t.fs->medium = MEDIUM_MEMORY;
		EXPECT_EQ(after_power_failure(random, 0), power_tree(t));
	}
	medium = nullptr;
}

} // namespace

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
extern "C" {

decltype(pm_flush) __real_pm_flush;
decltype(pm_drain) __real_pm_drain;
decltype(pm_stream_copy) __real_pm_stream_copy;
decltype(pm_stream_zero) __real_pm_stream_zero;
decltype(pm_stream64) __real_pm_stream64;

void __wrap_pm_flush(const void *addr, size_t len)
{
	step();
	if (medium)
		medium->start_write_back(addr, len);
	__real_pm_flush(addr, len);
}

void __wrap_pm_drain()
{
	step();
	if (medium)
		medium->drain();
	__real_pm_drain();
}

void __wrap_pm_stream_copy(void *dst, const void *src, size_t len)
{
	if (medium)
		medium->start_write_back(dst, len);
	__real_pm_stream_copy(dst, src, len);
}

void __wrap_pm_stream_zero(void *dst, size_t len)
{
	if (medium)
		medium->start_write_back(dst, len);
	__real_pm_stream_zero(dst, len);
}

void __wrap_pm_stream64(uint64_t *dst, uint64_t value)
{
	if (medium)
		medium->start_write_back(dst, sizeof(*dst));
	__real_pm_stream64(dst, value);
}
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
