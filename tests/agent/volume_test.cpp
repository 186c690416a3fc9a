// SPDX-License-Identifier: MIT
/* The guest's target, on a file system that is a tar archive: to mount it is to unpack it. */
#include "canonical.h"
#include "memory_machine.h"
#include "targets/targets.h"
#include "toy_link.h"

#include <filesystem>

namespace crashgen::guest {
namespace {

class VolumeTest : public testing::Test, public MemoryMachine {
protected:
	VolumeTest()
	{
		link.fields = {{"dir", dir}, {"in_library", true}, {"shared_space", true}};
		set("format.0", "head -c 10240 /dev/zero 1<>$0");
		set("mount.0", "tar -xpf $0 -C $1");
		set("unmount.0", "tar -cf - -C $1 . 1<>$0 && rm -rf $1/*");
	}

	/* The script has the device as $0 and the folder as $1. */
	void set(const std::string &key, const std::string &script)
	{
		link.fields[key] = Strings{"sh", "-c", script, link.device_path, dir};
	}

	/* What is wrong once @damage has followed the run, or "". */
	std::string
	verdict(const std::vector<std::string> &calls, const std::function<void()> &damage = [] {})
	{
		fs::Workload workload = fs::Workload::parse(canonical(calls));
		Volume volume(link);

		link.formats.clear();
		workload.user = fs::User::process;

		const auto subject = make_file_subject(
			make_guest_target(workload, [&](auto &) -> Volume & { return volume; }),
			workload, fs::Guarantee::strict, true);
		auto violation = run(*subject);

		volume.release();
		if (!violation) {
			damage();
			violation = recover_and_judge(*subject);
			volume.release();
		}
		return violation ? violation->rule + ": " + violation->found : "";
	}

	std::string refusal()
	{
		return thrown_by([&] { verdict(usual); });
	}

	ToyLink link;
	const std::string dir = link.scratch.path() + "/mnt";
	const std::vector<std::string> usual = {
		"mkdir :/d 493",     "create :/d/f 420",     "---",
		"append :/d/f 5000", "symlink :/d/f :/link", "append :/link 10"};
};

#define EXPECT_SAYS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

TEST_F(VolumeTest, ASoundTargetPassesAndIsLeftUnmounted)
{
	EXPECT_EQ(verdict(usual), "");
	EXPECT_TRUE(std::filesystem::is_empty(dir));
	EXPECT_FALSE(link.spoilt);
}

TEST_F(VolumeTest, AnImageThatDoesNotMountIsAFinding)
{
	EXPECT_SAYS(verdict(usual, [&] { link.bytes.data()[0] ^= 1; }),
		    "recovery: mount gives an error, as `sh -c tar");
	EXPECT_TRUE(link.spoilt);
}

TEST_F(VolumeTest, EitherKindOfFsckSeesTheTreeBeforeItIsDeleted)
{
	link.fields["fsck.0"] = Strings{"sh", "-c", "! tar -tf $0 | grep d/f", "{image}"};
	EXPECT_EQ(verdict(usual), "fsck: fsck exits with 1: ./workload/d/f");
	set("fsck.0", "! tar -tf $0 | grep link");
	EXPECT_EQ(verdict(usual), "fsck: fsck exits with 1: ./workload/link");
}

TEST_F(VolumeTest, ATargetThatDoesNotFormatIsRefused)
{
	set("format.0", "echo too small >&2; exit 1");
	EXPECT_SAYS(refusal(), "does not format");
}

TEST_F(VolumeTest, AMountThatFormatsIsNamed)
{
	set("mount.0", "true");
	EXPECT_SAYS(refusal(), "its `mount` formats it");
}

TEST_F(VolumeTest, ATargetThatKeepsItsFilesElsewhereIsRefused)
{
	set("mount.0", "true");
	set("unmount.0", "true");
	EXPECT_SAYS(refusal(), "does not store to the device");
}

TEST_F(VolumeTest, ATargetThatMountsNothingIsRefused)
{
	link.fields.erase("in_library");
	EXPECT_SAYS(refusal(), "mounts nothing on");
}

TEST_F(VolumeTest, ATargetThatLosesASyncedFileIsRefused)
{
	set("mount.0", "tar -xpf $0 -C $1 --exclude proof");
	EXPECT_SAYS(refusal(), "loses a synced file");
}

TEST_F(VolumeTest, AnFsckThatIsNeverContentIsRefused)
{
	set("fsck.0", "false");
	EXPECT_SAYS(refusal(), "not content with a sound file system");
}

TEST_F(VolumeTest, ALibrarysCallsAreMadeByAProcessWhoseDeathIsAFinding)
{
	link.fields["wrap"] = Strings{"env", "LD_PRELOAD=" TOY_PRELOAD};
	EXPECT_EQ(verdict(usual), "");
	EXPECT_EQ(verdict({"open :a :/f 66 420", "---", "ftruncate :a 666", "close :a"}),
		  "fault: it exits with 7: toy: no such size");
	EXPECT_EQ(verdict(usual), "");
}

TEST_F(VolumeTest, ALibraryThatDoesNotLoadIsRefused)
{
	link.fields["env"] = Strings{"LD_PRELOAD=" TOY_PRELOAD ".misspelt"};
	EXPECT_SAYS(refusal(), "a test of the file system beneath it");
}

} // namespace
} // namespace crashgen::guest
