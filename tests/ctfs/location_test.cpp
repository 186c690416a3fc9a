// SPDX-License-Identifier: MIT
/* The names of open files, and files that have none. */
#include "child.h"

namespace {

std::string path_of(const Calls &t, int fd)
{
	char text[CTU_PATH_MAX];
	const ssize_t len = ctu_file_path(t.fs, fd, text, sizeof(text));

	return len < 0 ? std::to_string(len) : std::string(text, len);
}

int give_name(const Calls &t, int fd, const char *path)
{
	const ctu_at from = {fd, "", nullptr}, to = {CTU_ROOT, path, nullptr};

	return ctu_linkat(t.fs, &from, &to, AT_EMPTY_PATH);
}

TEST(Locations, AreTheNamesThatFilesWereOpenedByAsRenamesLeaveThem)
{
	SharedFs t;
	const ctu_at one_at = {CTU_ROOT, "/e/moved", nullptr}, d_at = {CTU_ROOT, "/d", nullptr};

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755) | ctu_mkdir(t.fs, "/e", 0755), 0);
	const int one = t.open("/d/one"), dir = t.open("/d", O_PATH);
	ASSERT_EQ(ctu_link(t.fs, "/d/one", "/d/two") | ctu_symlink(t.fs, "d/two", "/link"), 0);
	const int two = t.open("/link");
	const ctu_at itself = {two, nullptr, nullptr};
	const int again = ctu_openat(t.fs, &itself, O_RDONLY, 0);
	EXPECT_EQ(path_of(t, one) + path_of(t, two) + path_of(t, again), "/d/one/d/two/d/two");

	EXPECT_EQ(Child(t.fs,
			[&] {
				for (int i = 0; i < 500; i++)
					t.put("/d/" + std::to_string(i));
				EXPECT_EQ(ctu_rename(t.fs, "/d/one", "/e/moved"), 0);
				EXPECT_EQ(ctu_renameat(t.fs, &one_at, &d_at, RENAME_EXCHANGE), 0);
			}).wait(),
		  0);
	EXPECT_EQ(path_of(t, one) + " " + path_of(t, two) + " " + path_of(t, dir),
		  "/d /e/moved/two /e/moved");

	ASSERT_EQ(ctu_rename(t.fs, "/link", "/d"), 0);
	EXPECT_EQ(path_of(t, one), std::to_string(-ENOENT));
	EXPECT_EQ(path_of(t, two), "/e/moved/two");
}

/* A search of the directory would read its other buckets, which this makes unreadable. */
TEST(Location, IsFoundInOneBucket)
{
	MemoryFs t(16 * MiB);

	ASSERT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	for (int i = 0; i < 2000; i++)
		ASSERT_EQ(ctu_mkdir(t.fs, ("/d/" + std::to_string(i)).c_str(), 0755), 0);
	t.put("/d/1234/f");
	t.crash();
	ASSERT_EQ(t.mount(), 0);

	const int dir = t.open("/d", O_RDONLY), fd = t.open("/d/1234/f");
	int needed = 0;
	for (off_t at = 0; at < t.stat(dir).st_size; at += page) {
		const int64_t bucket = t.place(dir, at).physical;

		needed += bucket >= 0 && Child([&] {
						 (void)signal(SIGSEGV, [](int) { _exit(1); });
						 mprotect(t.image.data + bucket, page, PROT_NONE);
						 EXPECT_EQ(path_of(t, fd), "/d/1234/f");
					 }).wait();
	}
	EXPECT_EQ(needed, 1);
}

TEST(Unnamed, AFileGetsOneChanceOfANameAndElseLeavesNothing)
{
	SharedFs t;
	const int fd = t.open("/", O_TMPFILE | O_RDWR),
		  never = t.open("/", O_TMPFILE | O_RDWR | O_EXCL);

	t.write(fd, 0, "text");
	t.write(never, 0, pattern(1, 9 * page));
	EXPECT_EQ(t.stat(fd).st_nlink, 0U);
	EXPECT_EQ(t.problems(), "");
	EXPECT_EQ(give_name(t, never, "/g"), -ENOENT);
	ASSERT_EQ(give_name(t, fd, "/f"), 0);
	EXPECT_EQ(t.get("/f"), "text");
	EXPECT_EQ(ctu_open(t.fs, "/f", O_TMPFILE | O_RDWR, 0), -ENOTDIR);
	EXPECT_EQ(ctu_open(t.fs, "/", O_TMPFILE | O_RDONLY, 0), -EINVAL);
	ASSERT_EQ(ctu_unlink(t.fs, "/f"), 0);
	EXPECT_EQ(give_name(t, fd, "/f"), -ENOENT);

	Child(t.fs, [&] {
		t.write(t.open("/", O_TMPFILE | O_WRONLY), 0, "lost");
		(void)raise(SIGKILL);
	}).wait();
	EXPECT_EQ(ctu_close(t.fs, fd) | ctu_close(t.fs, never), 0);
	t.expect_empty();
}

} // namespace
