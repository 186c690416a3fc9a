// SPDX-License-Identifier: MIT
/* Hashed directories: growth, listing, and cookies. */
#include <map>
#include <set>

#include "rig.h"

namespace {

std::string name_of(int number, size_t len = 0)
{
	std::string name = "n" + std::to_string(number);

	name.resize(std::max(len, name.size()), '-');
	return name;
}

void add_name(const NewFs &t, const std::string &name)
{
	ASSERT_EQ(ctu_link(t.fs, "/file", ("/d/" + name).c_str()), 0) << name;
}

std::vector<std::string> list_rest(const NewFs &t, int fd)
{
	std::vector<std::string> names;
	ctu_dirent entry = {};

	while (ctu_readdir(t.fs, fd, &entry) == 1)
		names.emplace_back(entry.name);
	return names;
}

int open_empty_directory(const NewFs &t)
{
	t.put("/file");
	EXPECT_EQ(ctu_mkdir(t.fs, "/d", 0755), 0);
	return t.open("/d", O_RDONLY);
}

void fill_list_and_empty(uint64_t image, int count, size_t longest)
{
	NewFs t(image);
	int fd = open_empty_directory(t);
	const uint64_t fresh = t.space().f_bfree;
	std::set<std::string> expected = {".", ".."};
	uint64_t most_pages_added = 0;

	for (int i = 0; i < count; i++) {
		const uint64_t free = t.space().f_bfree;

		ASSERT_NO_FATAL_FAILURE(add_name(t, name_of(i, i % (longest + 1))));
		expected.insert(name_of(i, i % (longest + 1)));
		most_pages_added =
			std::max(most_pages_added, free - std::min(free, t.space().f_bfree));
	}
	EXPECT_LE(most_pages_added, 8U) << "a directory grows step by step";
	EXPECT_EQ(t.problems(), "");

	const std::vector<std::string> listed = list_rest(t, fd);
	EXPECT_EQ(listed.size(), expected.size());
	EXPECT_TRUE(std::set(listed.begin(), listed.end()) == expected);

	for (size_t i = 2; i < listed.size(); i++)
		ASSERT_EQ(ctu_unlink(t.fs, ("/d/" + listed[i]).c_str()), 0);
	EXPECT_EQ(t.space().f_bfree, fresh);
	EXPECT_EQ(t.problems(), "");
}

TEST(Directory, HoldsNamesOfEveryLength)
{
	fill_list_and_empty(32 * MiB, 20000, CTU_NAME_MAX);
}

TEST(SlowDirectory, HoldsAMillionNames)
{
	fill_list_and_empty(512 * MiB, 1000000, 0);
}

TEST(Directory, AListingSeesEachLastingEntryOnceWhileBucketsSplit)
{
	NewFs t(32 * MiB);
	int fd = open_empty_directory(t);
	std::map<std::string, int> seen;
	ctu_dirent entry = {};
	int added = 1000;

	for (int i = 0; i < 200; i++)
		add_name(t, name_of(i));
	while (ctu_readdir(t.fs, fd, &entry) == 1) {
		seen[entry.name]++;
		for (int i = 0; i < 5 && added < 6000; i++)
			add_name(t, name_of(added++));
		if (added < 6000) {
			ASSERT_EQ(ctu_unlink(t.fs, ("/d/" + name_of(added - 3)).c_str()), 0);
		}
	}
	for (int i = 0; i < 200; i++)
		EXPECT_EQ(seen[name_of(i)], 1);
	for (const auto &[name, times] : seen)
		EXPECT_EQ(times, 1) << name;
}

TEST(Directory, ACookieOutlivesItsEntryAndTheMount)
{
	NewFs t(4 * MiB);
	int fd = open_empty_directory(t);
	ctu_dirent entry = {};

	for (int i = 0; i < 300; i++)
		add_name(t, name_of(i));
	for (int i = 0; i < 100; i++)
		ASSERT_EQ(ctu_readdir(t.fs, fd, &entry), 1);
	const std::vector<std::string> rest = list_rest(t, fd);
	ASSERT_EQ(rest.size(), 202U);

	ASSERT_EQ(ctu_unlink(t.fs, (std::string("/d/") + entry.name).c_str()), 0);
	t.crash();
	ASSERT_EQ(t.mount(), 0);
	fd = t.open("/d", O_RDONLY);
	ASSERT_EQ(ctu_lseek(t.fs, fd, entry.next, SEEK_SET), entry.next);
	EXPECT_EQ(list_rest(t, fd), rest);
}

TEST(Directory, RenameFindsItsOldEntryAfterTheSplitThatItCauses)
{
	NewFs t(4 * MiB);
	int fd = open_empty_directory(t);

	for (int i = 0; i < 300; i++) {
		add_name(t, "x" + name_of(i));
		ASSERT_EQ(ctu_rename(t.fs, ("/d/x" + name_of(i)).c_str(),
				     ("/d/" + name_of(i, 255)).c_str()),
			  0);
	}
	for (const std::string &name : list_rest(t, fd))
		EXPECT_NE(name[0], 'x');
	EXPECT_EQ(t.problems(), "");
}

TEST(Path, FollowsFortyLinksAndNoMore)
{
	NewFs t(4 * MiB);
	struct stat status = {};

	t.put(name_of(0));
	for (int i = 1; i <= 41; i++)
		ASSERT_EQ(ctu_symlink(t.fs, name_of(i - 1).c_str(), name_of(i).c_str()), 0);
	EXPECT_EQ(ctu_stat(t.fs, name_of(40).c_str(), &status), 0);
	EXPECT_EQ(ctu_stat(t.fs, name_of(41).c_str(), &status), -ELOOP);
	EXPECT_EQ(ctu_stat(t.fs, std::string(CTU_PATH_MAX - 1, '/').c_str(), &status), 0);
	EXPECT_EQ(ctu_stat(t.fs, std::string(CTU_PATH_MAX, '/').c_str(), &status), -ENAMETOOLONG);
}

} // namespace
