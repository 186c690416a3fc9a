// SPDX-License-Identifier: MIT
/* Four writers that are killed again and again, at any instruction, while the others work. */
#include <linux/futex.h>

#include <array>

#include "child.h"

namespace {

constexpr int writers = 4;
constexpr size_t record_size = 1500, version_size = 40 * KiB, log_limit = 1600;

/* What has returned, for each writer. */
struct Acknowledged {
	std::atomic<uint64_t> rounds, version, records, name;
};

std::string name_of(int writer, const std::string &what)
{
	return "/" + std::to_string(writer) + what;
}

std::string record(uint64_t number)
{
	return std::string(record_size, static_cast<char>(1 + number % 251));
}

class Writer {
public:
	Writer(const SharedFs &t, int id, Acknowledged &done)
		: t_(t), id_(id), done_(done), log_(t.open(name_of(id, "log"), O_RDWR | O_APPEND)),
		  versions_(t.open(name_of(id, "version"))), common_(t.open("/common"))
	{
	}

	/* The dead writer's last call either happened or did not. Takes up from there. */
	void check()
	{
		const std::string log = t_.read(log_, 0, 2 * log_limit * record_size);
		const std::string version = t_.read(versions_, 0, version_size);
		const uint64_t records = log.size() / record_size;
		struct stat status = {};

		ASSERT_EQ(log.size() % record_size, 0U);
		ASSERT_TRUE(records - done_.records <= 1 ||
			    (!records && done_.records == log_limit));
		for (uint64_t i = 0; i < records; i++)
			ASSERT_TRUE(log.compare(i * record_size, record_size, record(i)) == 0) << i;
		done_.records = records;

		ASSERT_TRUE(version == std::string(version_size, version[0]));
		ASSERT_LE(static_cast<uint8_t>(version[0] - done_.version), 1);
		done_.version += static_cast<uint8_t>(version[0] - done_.version);

		const bool old_name = !ctu_stat(t_.fs, moving(0).c_str(), &status);
		ASSERT_NE(old_name, !ctu_stat(t_.fs, moving(1).c_str(), &status));
		done_.name += !old_name;
	}

	void round(std::mt19937_64 &random)
	{
		if (done_.records == log_limit) {
			ASSERT_EQ(ctu_truncate(t_.fs, name_of(id_, "log").c_str(), 0), 0);
			done_.records = 0;
		}
		t_.write(log_, 0, record(done_.records));
		done_.records++;
		t_.write(versions_, 0,
			 std::string(version_size, static_cast<char>(done_.version + 1)));
		done_.version++;
		ASSERT_EQ(ctu_rename(t_.fs, moving(0).c_str(), moving(1).c_str()), 0);
		done_.name++;
		hold_things(random);
		done_.rounds++;
	}

	std::string moving(int ahead) const
	{
		return name_of(id_, "name") + std::to_string(done_.name + ahead);
	}

private:
	/* All that must be reclaimed: an unlinked file, a mapping past its end, and locks. */
	void hold_things(std::mt19937_64 &random)
	{
		const std::string scratch = name_of(id_, "scratch");
		const int fd = t_.open(scratch), copy = ctu_dup(t_.fs, common_);
		struct flock range = {F_WRLCK, SEEK_SET, static_cast<off_t>(random() % 4), 2, 0};
		void *memory = nullptr;

		ASSERT_EQ(ctu_unlink(t_.fs, scratch.c_str()), 0);
		t_.write(fd, random() % (300 * KiB), record(0));
		ASSERT_EQ(
			ctu_lock_range(t_.fs, copy, random() % 2 ? F_SETLKW : F_OFD_SETLKW, &range),
			0);
		t_.write(copy, range.l_start * page, std::string(4 * page, 'c'));
		range.l_type = F_UNLCK;
		ASSERT_EQ(ctu_lock_range(t_.fs, copy, F_OFD_SETLK, &range), 0);
		ASSERT_EQ(ctu_close(t_.fs, copy), 0);
		if (random() % 4 == 0) {
			ASSERT_EQ(ctu_mmap(t_.fs, nullptr, 64 * KiB, PROT_READ, MAP_SHARED,
					   random() % 2 ? fd : versions_, 0, &memory),
				  0);
			ASSERT_EQ(ctu_ftruncate(t_.fs, fd, 1), 0);
			ASSERT_EQ(ctu_munmap(t_.fs, memory, 64 * KiB), 0);
		}
		ASSERT_EQ(ctu_close(t_.fs, fd), 0);
	}

	const SharedFs &t_;
	const int id_;
	Acknowledged &done_;
	const int log_, versions_, common_;
};

TEST(Deaths, FourWritersAreKilled200TimesAndNothingIsLostOrLeaked)
{
	SharedFs t(48 * MiB, CTU_STRICT, CTU_MOUNT_KEYS);
	auto &done = *shared_with_children<std::array<Acknowledged, writers>>();
	std::mt19937_64 random = seeded(6);
	std::unique_ptr<Child> children[writers];
	uint64_t rounds_at_start[writers] = {};
	auto start = [&](int id, uint64_t seed) {
		rounds_at_start[id] = done[id].rounds;
		children[id] = std::make_unique<Child>(t.fs, [&] {
			std::mt19937_64 own = seeded(seed);
			Writer writer(t, id, done[id]);

			writer.check();
			while (!HasFailure())
				writer.round(own);
		});
	};

	for (int id = 0; id < writers; id++) {
		t.put(name_of(id, "log"));
		t.put(name_of(id, "name0"));
		t.put(name_of(id, "version"), std::string(version_size, '\0'));
	}
	for (int id = 0; id < writers; id++)
		start(id, random());
	for (int kills = 0; kills < 200; kills++) {
		const int id = static_cast<int>(random() % writers);

		/* A writer that has made a round has found its forerunner's work whole. */
		for (int waited = 0; done[id].rounds == rounds_at_start[id]; waited++) {
			ASSERT_LT(waited, 300000) << "writer " << id << " hangs";
			ASSERT_EQ(waitpid(children[id]->pid, nullptr, WNOHANG), 0);
			usleep(200);
		}
		usleep(random() % 2000);
		ASSERT_EQ(children[id]->kill(), -SIGKILL);
		start(id, random());
	}
	for (auto &child : children)
		ASSERT_EQ(child->kill(), -SIGKILL);

	/* This mount has been there throughout, so no recovery of the whole image has helped. */
	t.space();
	EXPECT_EQ(t.problems(), "");
	Child last(t.fs, [&] {
		for (int id = 0; id < writers; id++) {
			Writer writer(t, id, done[id]);

			writer.check();
			EXPECT_EQ(ctu_unlink(t.fs, writer.moving(0).c_str()), 0);
			for (const char *what : {"log", "version", "scratch"})
				ctu_unlink(t.fs, name_of(id, what).c_str());
		}
		EXPECT_EQ(ctu_unlink(t.fs, "/common"), 0);
	});
	EXPECT_EQ(last.wait(), 0);
	t.expect_empty();
}

/* As after Ctrl-Z: the shell must still be able to fork. */
TEST(Deaths, AProcessStoppedInsideACallHoldsUpNoFork)
{
	SharedFs t;
	Child dead(t.fs, [&] {
		t.open("/f");
		Child::hold();
	});
	dead.await_hold();
	Child stopped(t.fs, [&] {
		void *bad = mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		(void)signal(SIGSEGV, [](int) { Child::hold(); });
		ctu_write(t.fs, t.open("/f"), bad, 1);
	});
	stopped.await_hold();
	dead.kill();

	Child shell(t.fs, [&] {
		alarm(20);
		for (int i = 0; i < 30; i++)
			EXPECT_EQ(Child(t.fs, [] {}).wait(), 0);
	});
	EXPECT_EQ(shell.wait(), 0);
	stopped.kill();
	EXPECT_EQ(ctu_unlink(t.fs, "/f"), 0);
	t.expect_empty();
}

/* The state that a waiter leaves if it is woken and then killed: sleepers, and no mark of them. */
TEST(Deaths, ALostWakeUpDelaysAWaiterButDoesNotHangIt)
{
	const ctu_env *env = ctu_env_host();
	auto *lock = shared_with_children<ctu_lock>();
	auto *word = reinterpret_cast<std::atomic<uint32_t> *>(lock);

	env->lock_init(nullptr, lock);
	ASSERT_EQ(env->lock(nullptr, lock), 0);
	Child waiter([&] {
		alarm(60);
		EXPECT_EQ(env->lock(nullptr, lock), 0);
	});
	while (!(*word & FUTEX_WAITERS))
		usleep(1000);
	usleep(5000);
	*word &= ~FUTEX_WAITERS;
	env->unlock(nullptr, lock);
	EXPECT_EQ(waiter.wait(), 0);
}

} // namespace
