// SPDX-License-Identifier: MIT
/* Calls and commands through the mailbox. */
#include "fs/directory.h"
#include "fs/generator.h"
#include "targets/guest/plain_mount.h"
#include "toy_link.h"

#include <csignal>
#include <gtest/gtest.h>

namespace crashgen::guest {
namespace {

class AgentTest : public testing::Test {
protected:
	std::string folder(const char *name) const
	{
		const std::string path = link.scratch.path() + "/" + name;

		mkdir(path.c_str(), 0755);
		return path;
	}

	int open_file()
	{
		agent.call(Request::enter, folder("root"));
		return files.open("/f", O_RDWR | O_CREAT, 0600);
	}

	static Command shell(const std::string &script) { return {{"sh", "-c", script}}; }

	ToyLink link;
	Agent agent{link};
	RemoteFiles files{agent};
};

TEST_F(AgentTest, RandomCallsGiveWhatTheyGiveInThisProcess)
{
	const fs::ExplicitTimes times = fs::Generator::times();
	fs::Directory near(folder("near"));
	fs::Stepper here(near, times), there(files, times);
	fs::Generator generator(1, near, here);
	std::set<fs::Op> succeeded;

	ASSERT_EQ(agent.call(Request::enter, folder("far")), 0);
	for (int i = 0; i < 4000; i++) {
		fs::Step step = i % 200 ? generator.next() : fs::Generator::opening_of_root();

		if (step.op == fs::Op::sync) /* That would be of the whole disk. */
			continue;
		here.aim(step);

		const fs::StepResult expected = here.run(step);

		ASSERT_TRUE(expected.admits(there.run(step))) << describe(step);
		if (expected.value >= 0)
			succeeded.insert(step.op);
		if (i % 200 == 0)
			generator.study(read_tree(near, times));
	}
	EXPECT_GT(succeeded.size(), 30U);
}

TEST_F(AgentTest, ALargeWriteIsOneCallOrIsRefused)
{
	const int fd = open_file();
	const std::string bytes(toy_mailbox_size - mailbox_overhead + 1, 'x');
	const size_t before = link.resumes;

	EXPECT_EQ(files.write(fd, bytes.data(), bytes.size() - 1), bytes.size() - 1);
	EXPECT_THROW(files.write(fd, bytes.data(), bytes.size()), BadInput);
	EXPECT_EQ(link.resumes, before + 1);
}

TEST_F(AgentTest, NoAnswerReachesPastTheRoomThatWasLeftForIt)
{
	const int fd = open_file();
	std::string bytes = "....", path;

	link.meddle = [](Letterhead &head) { head.result = 4; };
	EXPECT_THROW(files.pread(fd, bytes.data(), 2, 0), fs::Broken);
	EXPECT_EQ(bytes.substr(2), "..");
	link.meddle = [](Letterhead &head) { head.text_size = toy_mailbox_size; };
	EXPECT_THROW(files.file_path(fd, path), fs::Broken);
	EXPECT_TRUE(link.spoilt);
}

TEST_F(AgentTest, AListingThatIsGarbledOrEndlessIsGivenUp)
{
	open_file();

	const int root = files.open("/", O_RDONLY, 0);
	std::vector<fs::Name> names;
	int64_t length = 0;

	link.meddle = [&](Letterhead &head) {
		head.result = length = std::max(length, head.result);
	};
	files.allow(100);
	EXPECT_THROW(files.list(root, names), fs::Broken);
	files.allow(100);
	link.meddle = [&](Letterhead &head) {
		std::memset(link.mailbox() + head.words[1], 0x70, head.result = 64);
	};
	EXPECT_EQ(files.list(root, names), -EIO);
}

TEST_F(AgentTest, ACommandGetsItsSurroundingsAndGivesItsEnd)
{
	Command command = shell("cat; echo $A$B; pwd; echo why >&2; exit 3");

	command.env = {"A=1", "B=2", "A=3"};
	command.directory = "/dev";
	command.input = std::string(200000, 'x');

	const Finished finished = agent.run(command);

	EXPECT_EQ(finished.output, command.input + "32\n/dev\n");
	EXPECT_EQ(finished.describe(), "exits with 3: why");
	EXPECT_EQ(agent.run({{"/no/program"}}).describe(),
		  "exits with 127: cannot start /no/program: No such file or directory");
}

TEST_F(AgentTest, ACommandThatTakesTooLongOrSaysTooMuchIsKilled)
{
	Command sleeper{{"sleep", "1000"}};

	sleeper.milliseconds = 20;
	EXPECT_TRUE(agent.run(sleeper).timed_out);
	EXPECT_EQ(agent.run({{"yes"}}).output.size(), most_output + 1);
}

TEST_F(AgentTest, WhatACommandLeavesRunningIsKilled)
{
	const Finished finished =
		agent.run(shell("setsid -f sh -c 'echo $$; exec sleep 1000' | head -n 1"));

	EXPECT_EQ(kill(std::stoi(finished.output), 0), -1);
}

TEST_F(AgentTest, ACommandCanTalk)
{
	Command command{{"bash", "-c", "echo one >&63; dd bs=99 count=1 <&63; echo two >&63"}};

	command.talks = true;
	agent.start(command);
	EXPECT_EQ(agent.listen(), "one\n");
	agent.tell("go on");
	EXPECT_EQ(agent.listen(), "two\n");
	EXPECT_EQ(agent.listen(), std::nullopt);
	EXPECT_EQ(agent.finish().output, "go on");
}

TEST(PlainMountTest, OnlyWhatNeedsNoProgramBecomesASystemCall)
{
	const auto with = [](const char *type, const char *options, const char *source) {
		return PlainMount::of({"mount", "-t", type, "-o", options, source, "/mnt"});
	};

	EXPECT_EQ(with("ext4", "dax,nobarrier", "/dev/pmem0").value_or(PlainMount{}).options,
		  "dax,nobarrier");
	EXPECT_FALSE(with("ext4", "dax,nosuid", "/dev/pmem0"));
	EXPECT_FALSE(with("ext4", "dax", "/image"));
	EXPECT_FALSE(with("ext4,xfs", "dax", "/dev/pmem0"));
	EXPECT_FALSE(PlainMount::of({"mount", "-r", "-t", "xfs", "/dev/pmem0", "/mnt"}));
	EXPECT_TRUE(is_plain_unmount({"umount", "/mnt"}));
	EXPECT_FALSE(is_plain_unmount({"umount", "-l", "/mnt"}));
}

} // namespace
} // namespace crashgen::guest
