// SPDX-License-Identifier: MIT
/* Open files and their locks, over dup, fork, exec and death. */
#include <sys/file.h>
#include <sys/shm.h>
#include <sys/time.h>

#include <thread>

#include "child.h"

namespace {

int lock(ctu_fs *fs, int fd, int command, short type, off_t start = 0, off_t len = 0)
{
	struct flock range = {type, SEEK_SET, start, len, 0};

	return ctu_lock_range(fs, fd, command, &range);
}

/* The process whose lock is in the way of writing all the file; or 0. */
pid_t locker(ctu_fs *fs, int fd)
{
	struct flock range = {F_WRLCK, SEEK_SET, 0, 0, 0};

	EXPECT_EQ(ctu_lock_range(fs, fd, F_OFD_GETLK, &range), 0);
	return range.l_type == F_UNLCK ? 0 : range.l_pid;
}

/* Runs this program again. It takes over the token, writes to descriptor 0 and holds. */
void exec_heir(const std::string &image, const ctu_token &token)
{
	const std::string text =
		std::to_string(token.fd) + " " + std::to_string(token.id) + " " + image;

	ASSERT_EQ(fcntl(token.fd, F_SETFD, 0), 0);
	setenv("CTFS_TEST_TOKEN", text.c_str(), 1);
	execl("/proc/self/exe", "heir", nullptr);
	FAIL() << "exec failed";
}

__attribute__((constructor)) void be_heir_if_asked()
{
	char *text = getenv("CTFS_TEST_TOKEN");
	ctu_mount_options options = {};
	ctu_token token = {};
	ctu_fs *fs = nullptr;

	if (!text)
		return;
	token.fd = static_cast<int>(strtol(text, &text, 10));
	token.id = strtoull(text, &text, 10);
	options.flags = CTU_MOUNT_HERITABLE;
	options.token = &token;
	if (ctu_mount(text + 1, &options, &fs, nullptr))
		_exit(2);
	if (getenv("CTFS_TEST_ONLY_UNMOUNT"))
		_exit(ctu_unmount(fs) != 0);
	if (ctu_write(fs, 0, "heir", 4) != 4 || ctu_getfl(fs, 1) != -EBADF)
		_exit(3);
	Child::hold();
	char all[16] = {};
	_exit(ctu_pread(fs, 0, all, 15, 0) != 8 || strcmp(all, "old heir") != 0 || ctu_unmount(fs));
}

TEST(OpenFiles, DupSharesTheOffsetAndTheFlags)
{
	NewFs t(4 * MiB);
	const int fd = t.open("/f"), copy = ctu_dup(t.fs, fd), apart = t.open("/f");
	char a[] = "ab", b[] = "cde";
	const iovec parts[] = {{a, 2}, {nullptr, 0}, {b, 3}};

	EXPECT_EQ(ctu_pwritev(t.fs, fd, parts, 3, -1, 0), 5);
	EXPECT_EQ(ctu_lseek(t.fs, copy, -4, SEEK_CUR), 1);
	EXPECT_EQ(ctu_lseek(t.fs, apart, 0, SEEK_CUR), 0);
	EXPECT_EQ(ctu_preadv(t.fs, fd, parts, 3, -1, 0), 4);
	EXPECT_EQ(std::string(a) + b, "bcdee");

	EXPECT_EQ(ctu_setfl(t.fs, copy, O_APPEND | O_WRONLY), 0);
	EXPECT_EQ(ctu_getfl(t.fs, fd) & (O_APPEND | O_ACCMODE), O_APPEND | O_RDWR);
	EXPECT_EQ(ctu_close(t.fs, copy), 0);
	t.write(fd, 0, "!");
	EXPECT_EQ(ctu_pwritev(t.fs, apart, parts, 1, 0, RWF_APPEND), 2);
	EXPECT_EQ(t.get("/f"), "abcde!bc");
	EXPECT_EQ(ctu_dup(t.fs, 77), -EBADF);
	EXPECT_EQ(ctu_pwritev(t.fs, fd, parts, 1025, 0, 0), -EINVAL);
}

TEST(OpenFiles, AForkedChildSharesThemAndKeepsThemOpen)
{
	SharedFs t;
	const int fd = t.open("/f");

	ASSERT_EQ(ctu_unlink(t.fs, "/f"), 0);
	Child child(t.fs, [&] {
		EXPECT_EQ(ctu_write(t.fs, fd, "child ", 6), 6);
		Child::hold();
		EXPECT_EQ(t.read(fd, 0, 20), "child parent");
	});
	child.await_hold();
	EXPECT_EQ(ctu_write(t.fs, fd, "parent", 6), 6);
	EXPECT_EQ(ctu_close(t.fs, fd), 0);
	EXPECT_LT(t.space().f_ffree, t.fresh.f_ffree);
	child.resume();
	EXPECT_EQ(child.wait(), 0);
	t.expect_empty();
}

TEST(OpenFiles, SurviveAnExecOfTheOnlyProcess)
{
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(4 * MiB, CTU_MKFS_FORCE), 0);
	Child child([&] {
		FileFs t(image.path, CTU_SYNC, CTU_MOUNT_HERITABLE);
		const int kept = t.open("/kept");
		ctu_token token = {};

		t.open("/closed");
		ASSERT_EQ(ctu_write(t.fs, kept, "old ", 4), 4);
		ASSERT_EQ(ctu_unlink(t.fs, "/kept"), 0);
		ASSERT_EQ(ctu_make_token(t.fs, CTU_TOKEN_EXEC, &kept, 1, &token), 0);
		exec_heir(image.path, token);
	});
	child.await_hold();
	child.resume();
	EXPECT_EQ(child.wait(), 0);
	EXPECT_EQ(image.fsck(), 0);
	EXPECT_EQ(image.census.recovered, 0U);
	EXPECT_EQ(image.census.files, 1U);
}

thread_local int locks_to_live;
std::atomic<bool> thread_is_still;

int lock_or_stay(void *context, ctu_lock *lock)
{
	if (locks_to_live-- == 1) {
		thread_is_still = true;
		for (;;)
			pause();
	}
	return ctu_env_host()->lock(context, lock);
}

/* Calls exec while another thread is at its lock number @last. Exits with 9 if it has no such. */
void exec_under_a_thread(const std::string &image, int last)
{
	ctu_env env = *ctu_env_host();
	ctu_mount_options options = {};
	ctu_token token = {};
	Calls t;

	env.lock = lock_or_stay;
	options.env = &env;
	options.flags = CTU_MOUNT_HERITABLE;
	ASSERT_EQ(ctu_mount(image.c_str(), &options, &t.fs, nullptr), 0);
	const int fd = t.open("/large");
	t.write(fd, 0, std::string(2 * MiB + 1, 'x')); /* Its close has pages to give back. */
	ASSERT_EQ(ctu_make_token(t.fs, CTU_TOKEN_EXEC, nullptr, 0, &token), 0);

	std::thread([&] {
		locks_to_live = last;
		ctu_close(t.fs, fd);
		ctu_symlink(t.fs, "large", "/link");
		_exit(9);
	}).detach();
	while (!thread_is_still)
		std::this_thread::yield();
	setenv("CTFS_TEST_ONLY_UNMOUNT", "1", 1);
	exec_heir(image, token);
}

TEST(OpenFiles, TheHeirRepairsACallThatExecCutShort)
{
	int last = 1;

	for (; !HasFailure(); last++) {
		ImageFile image(test_device());

		ASSERT_EQ(image.mkfs(12 * MiB, CTU_MKFS_FORCE), 0);
		const int code = Child([&] { exec_under_a_thread(image.path, last); }).wait();
		if (code == 9)
			break;
		EXPECT_EQ(code, 0) << last;
		EXPECT_EQ(image.fsck(), 0) << last << ": " << image.error.message;
		EXPECT_EQ(image.census.recovered, 0U);
	}
	EXPECT_GT(last, 4);
}

TEST(OpenFiles, ExecKeepsTheLocksOnWhatStaysOpenAndSpawnNone)
{
	for (ctu_token_kind kind : {CTU_TOKEN_EXEC, CTU_TOKEN_SPAWN}) {
		SharedFs t;
		const int kept = t.open("/kept"), closed = t.open("/closed");

		ASSERT_EQ(ctu_write(t.fs, kept, "old ", 4), 4);
		Child child(t.fs, [&] {
			ctu_token token = {};

			ASSERT_EQ(lock(t.fs, kept, F_SETLK, F_WRLCK), 0);
			ASSERT_EQ(lock(t.fs, closed, F_SETLK, F_WRLCK), 0);
			ASSERT_EQ(ctu_make_token(t.fs, kind, &kept, 1, &token), 0);
			exec_heir(t.path, token);
		});
		child.await_hold();
		EXPECT_EQ(ctu_lseek(t.fs, kept, 0, SEEK_CUR), 8);
		EXPECT_EQ(locker(t.fs, kept), kind == CTU_TOKEN_EXEC ? child.pid : 0);
		EXPECT_EQ(locker(t.fs, closed), 0);
		child.resume();
		EXPECT_EQ(child.wait(), 0);
	}
}

TEST(OpenFiles, ATokenHoldsThemUntilItIsClosedAndWorksOnce)
{
	SharedFs t;
	const int fd = t.open("/f");
	ctu_mount_options options = {};
	ctu_token token = {}, again = {};
	ctu_fs *heir = nullptr, *second = nullptr;

	ASSERT_EQ(ctu_make_token(t.fs, CTU_TOKEN_SPAWN, &fd, 1, &token), 0);
	again = {dup(token.fd), token.id};
	options.token = &token;
	options.lowest_host_fd = 200;
	ASSERT_EQ(ctu_mount(t.path.c_str(), &options, &heir, nullptr), 0);
	options.token = &again;
	EXPECT_EQ(ctu_mount(t.path.c_str(), &options, &second, nullptr), -ESTALE);

	int own[CTU_HOST_FDS];
	for (int i = 0, count = ctu_host_fds(heir, own); i < count; i++) {
		EXPECT_GE(own[i], 200);
		EXPECT_EQ(ctu_move_host_fd(heir, own[i]), 0);
	}
	t.space();
	EXPECT_EQ(ctu_write(heir, fd, "x", 1), 1);
	EXPECT_EQ(ctu_make_token(heir, CTU_TOKEN_SPAWN, &fd, 1, &token), -EINVAL);
	EXPECT_EQ(ctu_unmount(heir), 0);

	ASSERT_EQ(ctu_make_token(t.fs, CTU_TOKEN_SPAWN, &fd, 1, &token), 0);
	ASSERT_EQ(ctu_close(t.fs, fd), 0);
	ASSERT_EQ(ctu_unlink(t.fs, "/f"), 0);
	EXPECT_LT(t.space().f_bfree, t.fresh.f_bfree);
	close(token.fd);
	t.expect_empty();
}

TEST(OpenFiles, AFullImageGetsBackWhatTheDeadHeld)
{
	SharedFs t(4 * MiB);
	const std::string most(3 * MiB, 'x');
	Child child(t.fs, [&] {
		t.write(t.open("/big"), 0, most);
		EXPECT_EQ(ctu_unlink(t.fs, "/big"), 0);
		Child::hold();
	});
	const int fd = t.open("/mine");

	child.await_hold();
	EXPECT_EQ(ctu_write(t.fs, fd, most.data(), most.size()), -ENOSPC);
	child.kill();
	t.write(fd, 0, most);
}

TEST(OpenFiles, AChildThatDoesNotInheritKeepsNothingOfItsParents)
{
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(4 * MiB, CTU_MKFS_FORCE), 0);
	auto parent = std::make_unique<FileFs>(image.path);
	Child child(Child::hold);

	child.await_hold();
	parent.reset();
	EXPECT_EQ(image.fsck(), 0) << image.error.message;
	EXPECT_EQ(FileFs(image.path).problems(), "");
}

int segments_made_by(pid_t creator)
{
	shmid_ds status = {};
	int count = 0;

	for (int index = shmctl(0, SHM_INFO, &status); index >= 0; index--)
		count += shmctl(index, SHM_STAT, &status) >= 0 && status.shm_cpid == creator;
	return count;
}

TEST(OpenFiles, TheNextMountRemovesTheSegmentOfOneThatWasKilled)
{
	ImageFile image(test_device());

	ASSERT_EQ(image.mkfs(4 * MiB, CTU_MKFS_FORCE), 0);
	Child child([&] {
		FileFs t(image.path, CTU_SYNC, CTU_MOUNT_HERITABLE);

		Child::hold();
	});
	const pid_t creator = child.pid;

	child.await_hold();
	child.kill();
	EXPECT_EQ(segments_made_by(creator), 1);
	EXPECT_EQ(FileFs(image.path, CTU_SYNC, CTU_MOUNT_HERITABLE).problems(), "");
	EXPECT_EQ(segments_made_by(creator) + segments_made_by(getpid()), 0);
}

/* Three open files, the process and flock, against the kernel. */
TEST(Locks, ConflictAsOnLinux)
{
	NewFs t(4 * MiB);
	ImageFile host;
	std::mt19937_64 random = seeded(1);
	auto result = [](int value) { return value < 0 ? -errno : value; };
	int ours[3], theirs[3];

	for (int i = 0; i < 3; i++) {
		ours[i] = t.open("/f", i == 2 ? O_RDONLY : O_RDWR | O_CREAT);
		theirs[i] = open(host.path.c_str(), i == 2 ? O_RDONLY : O_RDWR | O_CREAT, 0600);
	}
	for (int step = 0; step < 20000; step++) {
		static const short types[] = {F_RDLCK, F_WRLCK, F_UNLCK};
		static const int operations[] = {LOCK_SH, LOCK_EX, LOCK_UN};
		const int i = random() % 3, type = random() % 3, kind = random() % 20;
		struct flock a = {types[type], SEEK_SET, static_cast<off_t>(random() % 40),
				  static_cast<off_t>(random() % 14) - 4, 0};
		struct flock b = a;

		SCOPED_TRACE(step);
		if (kind == 0) {
			ctu_close(t.fs, ctu_dup(t.fs, ours[i]));
			close(dup(theirs[i]));
		} else if (kind < 4) {
			ASSERT_EQ(ctu_flock(t.fs, ours[i], operations[type] | LOCK_NB),
				  result(flock(theirs[i], operations[type] | LOCK_NB)));
		} else if (kind < 14) {
			const int command = kind < 7 ? F_SETLK : F_OFD_SETLK;

			ASSERT_EQ(ctu_lock_range(t.fs, ours[i], command, &a),
				  result(fcntl(theirs[i], command, &b)));
		} else if (types[type] != F_UNLCK) {
			ASSERT_EQ(ctu_lock_range(t.fs, ours[i], F_OFD_GETLK, &a),
				  result(fcntl(theirs[i], F_OFD_GETLK, &b)));
			ASSERT_EQ(a.l_type == F_UNLCK, b.l_type == F_UNLCK);
			/* Of several read locks in the way, either may be named. */
			if (types[type] == F_RDLCK && a.l_start == b.l_start) {
				ASSERT_EQ(a.l_len, b.l_len);
			}
		}
	}
	for (int fd : theirs)
		close(fd);
}

TEST(Locks, AWaiterGetsInWhenTheOwnerUnlocksOrDies)
{
	SharedFs t;
	const int fd = t.open("/f");

	for (bool dies : {false, true}) {
		Child owner(t.fs, [&] {
			ASSERT_EQ(lock(t.fs, fd, F_SETLK, F_WRLCK), 0);
			ASSERT_EQ(ctu_flock(t.fs, t.open("/f"), LOCK_EX), 0);
			Child::hold();
			usleep(50000);
			if (dies)
				(void)raise(SIGKILL);
			ASSERT_EQ(lock(t.fs, fd, F_SETLK, F_UNLCK, 5, 1), 0);
			Child::hold();
		});

		owner.await_hold();
		EXPECT_EQ(locker(t.fs, fd), owner.pid);
		EXPECT_EQ(lock(t.fs, fd, F_SETLK, F_RDLCK, 5, 1), -EAGAIN);
		owner.resume();
		EXPECT_EQ(lock(t.fs, fd, F_SETLKW, F_RDLCK, 5, 1), 0);
		EXPECT_EQ(ctu_flock(t.fs, fd, LOCK_SH | LOCK_NB), dies ? 0 : -EAGAIN);
		EXPECT_EQ(lock(t.fs, fd, F_SETLK, F_UNLCK), 0);
	}
}

TEST(Locks, AWaitEndsAtASignalOrADeadlock)
{
	SharedFs t;
	const int fd = t.open("/f");

	ASSERT_EQ(lock(t.fs, fd, F_SETLK, F_WRLCK, 0, 1), 0);
	Child child(t.fs, [&] {
		itimerval often = {{0, 30000}, {0, 30000}};

		ASSERT_EQ(lock(t.fs, fd, F_SETLK, F_WRLCK, 1, 1), 0);
		(void)signal(SIGALRM, [](int) {});
		setitimer(ITIMER_REAL, &often, nullptr);
		EXPECT_EQ(lock(t.fs, fd, F_SETLKW, F_WRLCK, 0, 1), -EINTR);
		often = {};
		setitimer(ITIMER_REAL, &often, nullptr);
		Child::hold();
		_exit(HasFailure() ? 1 : -lock(t.fs, fd, F_SETLKW, F_WRLCK, 0, 1));
	});

	child.await_hold();
	child.resume();
	const int err = -lock(t.fs, fd, F_SETLKW, F_WRLCK, 1, 1);
	EXPECT_EQ(lock(t.fs, fd, F_SETLK, F_UNLCK), 0);
	EXPECT_EQ(err + child.wait(), EDEADLK); /* Whichever came second. */
}

} // namespace
