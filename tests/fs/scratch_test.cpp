// SPDX-License-Identifier: MIT
#include "fs/linux_fs.h"

#include <csignal>
#include <filesystem>
#include <fstream>
#include <gtest/gtest.h>
#include <sys/wait.h>

namespace crashgen::fs {
namespace {

namespace fs = std::filesystem;

TEST(Scratch, RemovesShutAndDeepTreesButNotWhatLinksLeadTo)
{
	const Scratch outside;
	std::string path;

	std::ofstream(outside.path() + "/kept") << "data";
	{
		const Scratch scratch;
		Descriptor here(open(scratch.path().c_str(), O_PATH));

		path = scratch.path();
		for (int depth = 0; depth < 3000; depth++) {
			ASSERT_EQ(symlinkat(outside.path().c_str(), here.get(), "link"), 0);
			ASSERT_EQ(mkdirat(here.get(), "deeper", 0700), 0);

			Descriptor inner(openat(here.get(), "deeper", O_RDONLY));

			fchmod(here.get(), 0);
			here = std::move(inner);
		}
	}
	EXPECT_FALSE(fs::exists(path));
	EXPECT_TRUE(fs::exists(outside.path() + "/kept"));
}

TEST(Scratch, GoesWhenItsOwnersWholeGroupIsKilled)
{
	const Scratch parent;

	for (const int signal : {SIGINT, SIGKILL}) {
		const pid_t child = fork();
		int status = 0;

		if (!child) {
			setsid();
			std::signal(SIGINT, SIG_DFL);
			setenv("TMPDIR", parent.path().c_str(), 1);

			const Scratch scratch;
			LinuxFs oracle(scratch);

			if (!oracle.mkdir("/d", 0700) && !oracle.mkdir("/d/e", 0) &&
			    !oracle.chmod("/d", 0))
				kill(-getpid(), signal);
			_exit(1);
		}
		ASSERT_EQ(waitpid(child, &status, 0), child);
		ASSERT_TRUE(WIFSIGNALED(status));
		for (int tries = 0; tries < 3000 && !fs::is_empty(parent.path()); tries++)
			usleep(10000);
		EXPECT_TRUE(fs::is_empty(parent.path()));
	}
}

} // namespace
} // namespace crashgen::fs
