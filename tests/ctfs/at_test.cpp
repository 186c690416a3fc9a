// SPDX-License-Identifier: MIT
/* The calls on paths that start at a directory. */
#include <dirent.h>
#include <sys/syscall.h>

#include <array>
#include <atomic>
#include <map>
#include <thread>
#include <utility>

#include "rig.h"

namespace {

long linux_result(long result)
{
	return result < 0 ? -errno : result;
}

/* Names and types, read a few at a time. */
template <typename Read>
std::map<std::string, int> listing(const Read &read)
{
	std::map<std::string, int> names;
	alignas(8) char buf[80];
	long got;

	while ((got = read(buf, sizeof(buf))) > 0) {
		for (long at = 0; at < got; at += reinterpret_cast<dirent64 *>(buf + at)->d_reclen)
			names[buf + at + offsetof(dirent64, d_name)] +=
				buf[at + offsetof(dirent64, d_type)];
	}
	names["result"] = static_cast<int>(got);
	return names;
}

/* The same random calls on ctFS and in a directory of Linux's. No path leads upwards. */
class Twins {
public:
	Twins()
	{
		for (int i = 0; i < slots; i++) {
			ours_[i] = t.open("/", O_PATH);
			theirs_[i] = open(host_.folder.c_str(), O_PATH);
		}
	}
	~Twins()
	{
		for (int fd : theirs_)
			close(fd);
	}

	void step()
	{
		const int a = pick(slots), b = pick(slots);
		const ctu_at from = {ours_[a], path(), nullptr}, to = {ours_[b], path(), nullptr};
		const int dir = theirs_[a], other = theirs_[b];
		const int how = among({0, AT_SYMLINK_NOFOLLOW, AT_EMPTY_PATH});
		const int kind = pick(11);
		char ours[8] = {}, theirs[8] = {};
		int flags;

		SCOPED_TRACE(std::to_string(kind) + " '" + from.path + "' '" + to.path + "'");
		switch (kind) {
		case 0:
			return same(ctu_mkdirat(t.fs, &from, 0700), mkdirat(dir, from.path, 0700));
		case 1:
			flags = among({0, AT_REMOVEDIR});
			return same(ctu_unlinkat(t.fs, &from, flags),
				    unlinkat(dir, from.path, flags));
		case 2:
			return same(ctu_symlinkat(t.fs, to.path, &from),
				    symlinkat(to.path, dir, from.path));
		case 3:
			flags = among({0, AT_SYMLINK_FOLLOW});
			return same(ctu_linkat(t.fs, &from, &to, flags),
				    linkat(dir, from.path, other, to.path, flags));
		case 4:
		case 5:
			/* Kernels differ on which of two faults they report. */
			if (!strcmp(from.path, "a/") || !strcmp(to.path, "a/"))
				return;
			flags = among({0, RENAME_NOREPLACE, RENAME_EXCHANGE});
			return same(ctu_renameat(t.fs, &from, &to, flags),
				    renameat2(dir, from.path, other, to.path, flags));
		case 6:
			same(ctu_readlinkat(t.fs, &from, ours, 7),
			     readlinkat(dir, from.path, theirs, 7));
			ASSERT_STREQ(ours, theirs);
			return;
		case 7:
			return same_status(from, dir, how);
		case 8:
			return same(ctu_faccessat(t.fs, &from, X_OK, 0, nullptr),
				    faccessat(dir, from.path, X_OK, 0));
		default:
			return reopen(from, dir, 1 + pick(slots - 1));
		}
	}

	NewFs t{16 * MiB};
	int successes = 0;

private:
	static constexpr int slots = 4;

	int pick(size_t count) { return static_cast<int>(random_() % count); }
	int among(std::initializer_list<int> all) { return all.begin()[pick(all.size())]; }

	const char *path()
	{
		static const char *const paths[] = {"a",   "b",   "c",  "a",   "b", "a/a",
						    "a/b", "b/a", "a/", "b/.", ".", ""};

		return paths[pick(std::size(paths))];
	}

	void same(long ours, long theirs)
	{
		successes += ours >= 0;
		ASSERT_EQ(ours, linux_result(theirs));
	}

	void same_status(const ctu_at &at, int dir, int how)
	{
		struct stat ours = {}, theirs = {};

		same(ctu_fstatat(t.fs, &at, &ours, how), fstatat(dir, at.path, &theirs, how));
		ASSERT_EQ(ours.st_mode & S_IFMT, theirs.st_mode & S_IFMT);
		ASSERT_TRUE(S_ISDIR(ours.st_mode) || ours.st_nlink == theirs.st_nlink);
	}

	void reopen(const ctu_at &at, int dir, int slot)
	{
		const int flags = among({O_RDONLY, O_DIRECTORY, O_RDWR | O_CREAT | O_APPEND, O_PATH,
					 O_PATH | O_NOFOLLOW, O_PATH | O_DIRECTORY | O_TRUNC});
		const int ours = ctu_openat(t.fs, &at, flags, 0600);
		const int theirs = openat(dir, at.path, flags, 0600);

		same(std::min(ours, 0), std::min(theirs, 0));
		if (ours < 0 || theirs < 0)
			return;
		ctu_close(t.fs, std::exchange(ours_[slot], ours));
		close(std::exchange(theirs_[slot], theirs));
		ASSERT_EQ(ctu_getfl(t.fs, ours), fcntl(theirs, F_GETFL));
		ASSERT_EQ(listing([&](char *buf, size_t len) {
				  return ctu_getdents(t.fs, ours, buf, len);
			  }),
			  listing([&](char *buf, size_t len) {
				  return linux_result(syscall(SYS_getdents64, theirs, buf, len));
			  }));
	}

	ImageFile host_;
	std::mt19937_64 random_ = seeded(3);
	std::array<int, slots> ours_ = {}, theirs_ = {};
};

TEST(At, GivesWhatLinuxGives)
{
	Twins twins;

	for (int i = 0; i < 20000 && !HasFailure(); i++)
		twins.step();
	EXPECT_GT(twins.successes, 1000);
	EXPECT_EQ(twins.t.problems(), "");
}

TEST(At, SaysWhatIsLeftOfAPathThatLeavesTheImage)
{
	NewFs t(4 * MiB);
	char outside[CTU_PATH_MAX], second[CTU_PATH_MAX] = "stale";
	struct stat status = {};

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	ASSERT_EQ(ctu_symlink(t.fs, "/etc", "/d/absolute"), 0);
	ASSERT_EQ(ctu_symlink(t.fs, "d/absolute/x", "/nested"), 0);
	ASSERT_EQ(ctu_symlink(t.fs, "../../up", "/d/up"), 0);
	const int dir = t.open("/d", O_PATH);
	auto left = [&](const char *path, int flags = 0) -> std::string {
		const ctu_at at = {dir, path, outside};
		int err = ctu_fstatat(t.fs, &at, &status, flags);

		return err == -CTU_ELEFT ? outside : std::to_string(err) + outside;
	};

	EXPECT_EQ(left(".."), "0");
	EXPECT_EQ(left("../.."), "..");
	EXPECT_EQ(left("../../a//b/"), "../a//b/");
	EXPECT_EQ(left("absolute"), "/etc");
	EXPECT_EQ(left("absolute", AT_SYMLINK_NOFOLLOW), "0");
	EXPECT_EQ(left("absolute/", AT_SYMLINK_NOFOLLOW), "/etc/");
	EXPECT_EQ(left("/nested/y"), "/etc/x/y");
	EXPECT_EQ(left("up/z"), "../up/z");
	ASSERT_EQ(ctu_symlink(t.fs, std::string(4090, '/').c_str(), "/d/long"), 0);
	EXPECT_EQ(std::stoi(left("long/too/much")), -ENAMETOOLONG);

	const ctu_at from = {dir, "absolute/f", outside}, to = {dir, "g", second};
	EXPECT_EQ(ctu_renameat(t.fs, &from, &to, 0), -CTU_ELEFT);
	EXPECT_STREQ(second, "");
	EXPECT_EQ(ctu_renameat(t.fs, &to, &from, 0), -CTU_ELEFT);
	EXPECT_STREQ(outside, "/etc/f");
}

TEST(At, FindsThePathOfADirectoryWhereverItHasMoved)
{
	NewFs t(4 * MiB);
	auto path_of = [&](int fd, size_t room = 64) {
		std::string buf(room, '?');
		ssize_t len = ctu_directory_path(t.fs, fd, buf.data(), room);

		return len < 0 ? std::to_string(len) : buf.substr(0, len + 1);
	};
	using namespace std::string_literals;

	for (const char *path : {"/a", "/a/b", "/c"})
		ASSERT_EQ(ctu_mkdir(t.fs, path, 0755), 0);
	const int fd = t.open("/a/b", O_PATH);
	EXPECT_EQ(path_of(t.open("/", O_PATH), 2), "/\0"s);
	EXPECT_EQ(path_of(fd, 5), "/a/b\0"s);
	EXPECT_EQ(path_of(fd, 4), std::to_string(-ERANGE));
	ASSERT_EQ(ctu_rename(t.fs, "/a", "/c/moved"), 0);
	EXPECT_EQ(path_of(fd), "/c/moved/b\0"s);
	ASSERT_EQ(ctu_rmdir(t.fs, "/c/moved/b"), 0);
	EXPECT_EQ(path_of(fd), std::to_string(-ENOENT));
	EXPECT_EQ(path_of(t.open("/f")), std::to_string(-ENOTDIR));
}

TEST(At, MakesNothingInADirectoryThatWasRemoved)
{
	NewFs t(4 * MiB);
	const std::string too_long(CTU_NAME_MAX + 1, 'n');

	t.put("/f");
	ASSERT_EQ(ctu_mkdir(t.fs, "/gone", 0755), 0);
	const int dir = t.open("/gone", O_PATH);
	const ctu_at file = {CTU_ROOT, "/f", nullptr}, itself = {dir, ".", nullptr};
	ASSERT_EQ(ctu_rmdir(t.fs, "/gone"), 0);

	for (const char *name : {"..", "new", too_long.c_str()}) {
		const ctu_at at = {dir, name, nullptr};
		const int refusal = name[0] == '.' ? -EEXIST : -ENOENT;

		EXPECT_EQ(ctu_mkdirat(t.fs, &at, 0755), refusal);
		EXPECT_EQ(ctu_symlinkat(t.fs, "target", &at), refusal);
		EXPECT_EQ(ctu_linkat(t.fs, &file, &at, 0), refusal);
		EXPECT_EQ(ctu_openat(t.fs, &at, O_RDWR | O_CREAT, 0644), -ENOENT);
		EXPECT_EQ(ctu_unlinkat(t.fs, &at, 0), name[0] == '.' ? -EISDIR : -ENOENT);
	}
	EXPECT_EQ(ctu_openat(t.fs, &itself, O_RDWR | O_TMPFILE, 0644), -EPERM);
	EXPECT_EQ(t.problems(), "");
}

TEST(At, ChangesAnOpenFileOrALinkItself)
{
	NewFs t(4 * MiB);
	const int fd = t.open("/f");
	const ctu_at file = {fd, nullptr, nullptr}, link = {CTU_ROOT, "link", nullptr};
	const ctu_at path_only = {t.open("/f", O_PATH), nullptr, nullptr};
	const timespec times[2] = {{5, 0}, {6, 7}};
	const ctu_identity stranger = {9, 9, 0, nullptr};
	struct stat status = {};

	ASSERT_EQ(ctu_symlink(t.fs, "f", "/link"), 0);
	ASSERT_EQ(ctu_unlink(t.fs, "/f"), 0);
	EXPECT_EQ(ctu_fchmodat(t.fs, &file, 0604, 0), 0);
	EXPECT_EQ(ctu_fchownat(t.fs, &file, 3, 4, 0), 0);
	EXPECT_EQ(ctu_utimensat(t.fs, &file, times, 0), 0);
	EXPECT_EQ(t.stat(fd).st_mode, S_IFREG | 0604U);
	EXPECT_EQ(t.stat(fd).st_gid, 4U);
	EXPECT_EQ(t.stat(fd).st_mtim.tv_nsec, 7);
	EXPECT_EQ(ctu_faccessat(t.fs, &file, R_OK, 0, &stranger), 0);
	EXPECT_EQ(ctu_faccessat(t.fs, &file, W_OK, 0, &stranger), -EACCES);

	EXPECT_EQ(ctu_fchmodat(t.fs, &path_only, 0, 0), -EBADF);
	EXPECT_EQ(ctu_lseek(t.fs, path_only.dir, 0, SEEK_SET), -EBADF);
	t.write(ctu_openat(t.fs, &path_only, O_WRONLY, 0), 0, "reopened");
	EXPECT_EQ(t.read(fd, 0, 20), "reopened");

	EXPECT_EQ(ctu_fchownat(t.fs, &link, 8, 8, AT_SYMLINK_NOFOLLOW), 0);
	EXPECT_EQ(ctu_fchmodat(t.fs, &link, 0, AT_SYMLINK_NOFOLLOW), -EOPNOTSUPP);
	EXPECT_EQ(ctu_lstat(t.fs, "/link", &status), 0);
	EXPECT_EQ(status.st_uid, 8U);
}

/* Has another thread move a directory whenever the walker lets go of a lock, if it can. */
struct Harasser {
	static void unlock(void *context, ctu_lock *lock)
	{
		ctu_env_host()->unlock(context, lock);
		if (!self || ++self->unlocks > 200)
			return;
		if (self->blocked)
			return;
		self->moved = false;
		std::thread mover([harasser = self] {
			ctu_rename(harasser->fs, "/x", "/y");
			ctu_rename(harasser->fs, "/y", "/x");
			harasser->moved = true;
		});
		for (int i = 0; i < 500 && !self->moved; i++)
			usleep(1000);
		self->blocked = !self->moved;
		if (self->blocked)
			self->waiting = std::move(mover);
		else
			mover.join();
	}

	static inline thread_local Harasser *self;
	ctu_fs *fs = nullptr;
	int unlocks = 0;
	bool blocked = false;
	std::atomic<bool> moved{false};
	std::thread waiting;
};

TEST(Path, AWalkEndsThoughDirectoriesKeepMoving)
{
	NewFs t(4 * MiB);
	ctu_env env = *seeded_env();
	struct stat status = {};
	Harasser harasser;

	ASSERT_EQ(ctu_mkdir(t.fs, "/x", 0755), 0);
	t.put("/f");
	ASSERT_EQ(ctu_unmount(t.fs), 0);
	env.unlock = Harasser::unlock;
	t.options.env = &env;
	ASSERT_EQ(t.mount(), 0);

	harasser.fs = t.fs;
	Harasser::self = &harasser;
	EXPECT_EQ(ctu_stat(t.fs, "/f", &status), 0);
	Harasser::self = nullptr;
	if (harasser.blocked)
		harasser.waiting.join();
	EXPECT_LT(harasser.unlocks, 40);
}

} // namespace
