// SPDX-License-Identifier: MIT
/* A file system in a preloaded library: how its calls are made, and whose work they are. */
#include "fs/directory.h"
#include "fs/generator.h"
#include "targets/guest/inside/leftovers.h"
#include "toy_link.h"

#include <filesystem>
#include <gtest/gtest.h>

namespace crashgen::guest {
namespace {

std::string folder_in(const fs::Scratch &scratch, const char *name)
{
	const std::string path = scratch.path() + "/" + name;

	mkdir(path.c_str(), 0755);
	return path;
}

/* The server of the toy, with its root open. */
class LibraryTest : public testing::Test {
protected:
	void start(const Strings &env, const Strings &wrap = {})
	{
		link.fields = {{"env", env}, {"wrap", wrap}};
		agent = std::make_unique<Agent>(link);
		files = std::make_unique<RemoteFiles>(*agent);
		agent->start_server();
		ASSERT_EQ(agent->call(Request::enter, folder_in(link.scratch, "root")), 0);
	}
	void TearDown() override { agent->stop_server(); }

	ToyLink link;
	std::unique_ptr<Agent> agent;
	std::unique_ptr<RemoteFiles> files;
};

class SeededLibraryTest : public LibraryTest, public testing::WithParamInterface<uint64_t> {};

INSTANTIATE_TEST_SUITE_P(, SeededLibraryTest, testing::Range<uint64_t>(1, 9));

TEST_P(SeededLibraryTest, RandomCallsGiveWhatTheyGiveUnderTheKernelsOwnConfinement)
{
	const fs::ExplicitTimes times = fs::Generator::times();

	start({"SOME=thing"});

	fs::Directory near(folder_in(link.scratch, "near"));
	fs::Stepper here(near, times), there(*files, times);
	fs::Generator generator(GetParam(), near, here);
	std::set<fs::Op> succeeded;

	for (int i = 0; i < 6000; i++) {
		fs::Step step = i % 200 ? generator.next() : fs::Generator::opening_of_root();

		if (step.op == fs::Op::sync) /* That would be of the whole disk. */
			continue;
		here.aim(step);

		const fs::StepResult expected = here.run(step);
		fs::StepResult found = there.run(step);

		/* In a guest it is the mount that keeps reads from setting it. */
		found.attributes.atime = expected.attributes.atime;
		ASSERT_TRUE(expected.admits(found))
			<< i << ": " << describe(step) << " gives " << fs::result_name(found.value)
			<< ", not " << fs::result_name(expected.value);
		if (expected.value >= 0)
			succeeded.insert(step.op);
		if (i % 200 == 0)
			generator.study(read_tree(near, times));
	}
	EXPECT_GT(succeeded.size(), 30U);
}

TEST_F(LibraryTest, NoPathLeadsOutOfTheRoot)
{
	struct stat status{};

	start({"SOME=thing"});
	ASSERT_EQ(files->symlink("/", "/top"), 0);
	ASSERT_EQ(files->symlink("../..", "/up"), 0);
	for (const std::string path : {"/../a", "/top/b", "/up/c", "/top/../../d"}) {
		EXPECT_EQ(files->mkdir(path, 0755), 0);
		EXPECT_EQ(stat((link.scratch.path() + "/root/" + path.back()).c_str(), &status), 0);
	}
	EXPECT_EQ(files->rmdir("/"), -EBUSY);
}

TEST_F(LibraryTest, ACallIsPassedOnIfTheKernelGetsItAndNoMore)
{
	start({"LD_PRELOAD=" TOY_PRELOAD});
	ASSERT_EQ(agent->watch_library(), Preloaded::writer);

	const int both = files->open("/f", O_RDWR | O_CREAT, 0600);
	const int one = files->open("/f", O_WRONLY, 0);
	const auto maker_of = [&](int64_t) { return agent->maker(); };

	EXPECT_EQ(maker_of(files->pwrite(both, "ab", 2, 0)), Maker::library);
	EXPECT_EQ(maker_of(files->pwrite(one, "ab", 2, 0)), Maker::kernel);
	EXPECT_EQ(maker_of(files->write(both, "ab", 2)), Maker::kernel);
	EXPECT_EQ(maker_of(files->write(both, "", 0)), Maker::nobody);
	EXPECT_EQ(maker_of(files->ftruncate(both, 5)), Maker::kernel);
	EXPECT_EQ(maker_of(files->ftruncate(both, 7)), Maker::library); /* It syncs as well. */
	/* Only chmod() itself, with a path, reaches this library. */
	EXPECT_EQ(maker_of(files->chmod("/f", 0666)), Maker::library);
	EXPECT_EQ(maker_of(files->chmod("/f", 0644)), Maker::kernel);
	EXPECT_EQ(maker_of(files->chmod("/missing", 0644)), Maker::nobody);
}

TEST_F(LibraryTest, AScriptThatPreloadsIsWatched)
{
	start({}, {"sh", "-c", "LD_PRELOAD=$0 exec \"$@\"", TOY_PRELOAD});
	EXPECT_EQ(agent->watch_library(), Preloaded::writer);
}

TEST_F(LibraryTest, AWrapperThatPreloadsNothingIsNot)
{
	start({}, {"nice"});
	EXPECT_EQ(agent->watch_library(), Preloaded::nothing);
}

TEST(Leftovers, WhatHasComeSinceIsRemovedAndTheRestStays)
{
	const fs::Scratch scratch;
	const std::string shm = folder_in(scratch, "shm");
	const auto make = [](const std::string &path) { close(creat(path.c_str(), 0600)); };
	const auto names = [&] {
		std::set<std::string> all;

		for (const auto &each :
		     std::filesystem::recursive_directory_iterator(scratch.path()))
			all.insert(each.path().filename());
		return all;
	};

	make(shm + "/old");

	const Leftovers leftovers({scratch.path()});

	for (int round = 0; round < 2; round++) {
		make(shm + "/bitmap");
		make(folder_in(scratch, "new") + "/log");
		leftovers.remove();
		EXPECT_EQ(names(), (std::set<std::string>{"shm", "old"}));
	}
}

} // namespace
} // namespace crashgen::guest
