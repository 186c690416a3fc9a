// SPDX-License-Identifier: MIT
#include "fs/stamps.h"

#include <gtest/gtest.h>

namespace crashgen::fs {
namespace {

constexpr int64_t long_ago = 2200000000 * nanoseconds, of_the_call = long_ago + 5;

class StampsTest : public testing::Test {
protected:
	StampsTest()
	{
		for (const std::string path : {"/", "/d", "/d/f", "/e"}) {
			Entry &entry = before.entries.emplace_back();

			entry.path = path;
			entry.inode = before.entries.size();
			entry.attributes.mode = path == "/d/f" ? S_IFREG : S_IFDIR;
			entry.attributes.mtime = entry.attributes.ctime = long_ago;
		}
		after = before;
	}

	std::string broken(Touch touch = Touch::perhaps) const
	{
		const auto violation =
			check_stamps("it", before, after, of_the_call, of_the_call, touch);

		return violation ? violation->expected : "";
	}

	Attributes &at(size_t index) { return after.entries.at(index).attributes; }

	Tree before, after;
};

TEST_F(StampsTest, ARenameDatesTheFileAndBothDirectories)
{
	std::swap(after.entries[2], after.entries[3]);
	after.entries[3].path = "/e/f";

	EXPECT_EQ(broken(), "it sets the mtime of /d");
	at(1).mtime = of_the_call;
	EXPECT_EQ(broken(), "it sets the ctime of /d");
	at(1).ctime = of_the_call;
	EXPECT_EQ(broken(), "it sets the ctime of /e/f");
	at(3).ctime = of_the_call;
	EXPECT_EQ(broken(), "it sets the mtime of /e");
	at(2).mtime = at(2).ctime = of_the_call;
	EXPECT_EQ(broken(), "");
}

TEST_F(StampsTest, ACtimeMovesAloneOnlyIfTheCallMayTouchIt)
{
	EXPECT_EQ(broken(Touch::none), "");
	EXPECT_EQ(broken(Touch::surely), "it sets the ctime of its file");
	at(2).ctime = of_the_call;
	EXPECT_EQ(broken(Touch::surely), "");
	EXPECT_EQ(broken(Touch::none), "it leaves the ctime of /d/f");
	at(2).ctime = long_ago - 1;
	EXPECT_EQ(broken(), "it leaves the ctime of /d/f");
}

TEST_F(StampsTest, ATreeInsideACallKeepsOnlyTheTimesThatTheCallLeaves)
{
	Tree inside = before;

	for (Entry &entry : inside.entries)
		entry.attributes.mtime = entry.attributes.ctime = clock_time;
	at(2).ctime = of_the_call;
	take_stamps(inside, after, &before);
	EXPECT_EQ(inside.entries[2].attributes.mtime, long_ago);
	EXPECT_EQ(inside.entries[2].attributes.ctime, clock_time);

	take_stamps(inside, after);
	EXPECT_TRUE(inside.entries[2].admits(after.entries[2]));
	EXPECT_FALSE(inside.entries[2].admits(before.entries[2]));
}

} // namespace
} // namespace crashgen::fs
