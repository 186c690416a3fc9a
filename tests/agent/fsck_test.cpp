// SPDX-License-Identifier: MIT
/* An fsck on this machine, and what it is seen to read. */
#include "targets/guest/watched_run.h"
#include "toy_link.h"

#include <filesystem>
#include <gtest/gtest.h>

namespace crashgen::guest {
namespace {

class FsckTest : public testing::Test {
protected:
	using Loads = decltype(ToyLink::loads);

	FsckTest() { std::memset(link.bytes.data(), 'a', ToyLink::size); }

	/* The script has the image as $0, and each of its runs is counted. */
	HostFsck script(const std::string &text) const
	{
		return HostFsck({"sh", "-c", "echo >>" + count_ + "; " + text, "{image}"});
	}
	uint64_t runs() const { return std::filesystem::file_size(count_); }

	Loads loads_of(HostFsck &fsck, const std::optional<std::string> &problem = std::nullopt)
	{
		link.loads.clear();
		EXPECT_EQ(fsck.check(link, true), problem);
		return link.loads;
	}

	ToyLink link;
	const Loads everything = {{0, ToyLink::size}};

private:
	const std::string count_ = link.scratch.path() + "/runs";
};

TEST_F(FsckTest, ItRunsAgainOnlyIfAByteThatItReadHasChanged)
{
	HostFsck fsck = script("test $(dd if=$0 bs=3 skip=2000 count=1 status=none) = aaa || "
			       "{ echo $0 is bad; exit 4; }");
	const Loads loads = loads_of(fsck);

	if (loads == everything)
		GTEST_SKIP() << "this kernel offers no seccomp filter that notifies";
	EXPECT_EQ(loads, (Loads{{6000, 3}}));
	link.bytes.data()[6003] = 'b';
	EXPECT_EQ(loads_of(fsck), loads);
	EXPECT_EQ(runs(), 1U);
	link.bytes.data()[6002] = 'b';
	EXPECT_EQ(loads_of(fsck, "fsck exits with 4: image is bad"), loads);
	EXPECT_EQ(link.output, "image is bad\n");
}

TEST_F(FsckTest, ACopyWithNoReadCallHasReadEverything)
{
	HostFsck fsck = script("cp $0 " + link.scratch.path() + "/copy");

	EXPECT_EQ(loads_of(fsck).back(), everything[0]);
	EXPECT_EQ(std::ifstream(link.scratch.path() + "/copy").seekg(700000).get(), 'a');
}

TEST_F(FsckTest, ItCannotChangeTheDeviceButSeesItsOwnChanges)
{
	HostFsck fsck = script("printf b | dd of=$0 conv=notrunc && test $(head -c 2 $0) = ba");

	loads_of(fsck);
	EXPECT_EQ(link.device()[0], 'a');
}

TEST_F(FsckTest, OneThatHangsIsAProblemAndOneThatIsMissingIsAnError)
{
	const auto run = [](const Strings &command) {
		return run_watched(command, "{image}", "bytes", std::chrono::milliseconds(1));
	};

	EXPECT_EQ(fsck_problem(run({"sleep", "1000"}).finished), "fsck does not finish");
	EXPECT_EQ(thrown_by([&] { run({"/no/fsck"}); }),
		  "cannot start /no/fsck: No such file or directory");
}

TEST_F(FsckTest, AQuestionOfE2fsckIsAProblemWhateverItsExitCode)
{
	const std::string hints = "e2fsck 1.47.0\nPass 5: Checking group summary information\n"
				  "Free blocks count wrong (7, counted=8).\nFix? no\n\n";

	EXPECT_EQ(fsck_problem({0, false, hints, ""}), std::nullopt);
	EXPECT_EQ(fsck_problem(
			  {0, false, hints + "Unattached zero-length inode 13.  Clear? no\n", ""}),
		  "Unattached zero-length inode 13.  Clear? no");
}

} // namespace
} // namespace crashgen::guest
