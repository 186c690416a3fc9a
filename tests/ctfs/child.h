// SPDX-License-Identifier: MIT
/* Other processes, for tests. */
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <functional>

#include "rig.h"

/* Zeroed memory that children share. It lasts as long as the process. */
template <typename T>
T *shared_with_children()
{
	return new (mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1,
			 0)) T();
}

/* Runs @body in a child, whose failed expectations become its exit code. */
class Child {
public:
	explicit Child(const std::function<void()> &body) { start(body); }

	/* The child inherits the mount @fs. */
	Child(ctu_fs *fs, const std::function<void()> &body)
	{
		ctu_token token = {};

		EXPECT_EQ(ctu_make_token(fs, CTU_TOKEN_FORK, nullptr, 0, &token), 0);
		start([&] {
			ASSERT_EQ(ctu_forked(fs, &token), 0);
			body();
		});
		close(token.fd);
	}
	Child(const Child &) = delete;
	~Child() { kill(); }

	/* Its exit code, or minus the signal that ended it. */
	int wait()
	{
		int status = 0;

		EXPECT_EQ(waitpid(pid, &status, 0), pid);
		pid = 0;
		return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
	}

	int kill() { return pid && ::kill(pid, SIGKILL) == 0 ? wait() : 0; }

	/* In the child: stays as it is until it is killed or resumed. */
	static void hold() { (void)raise(SIGSTOP); }

	void await_hold() const
	{
		int status = 0;

		ASSERT_EQ(waitpid(pid, &status, WUNTRACED), pid);
		ASSERT_TRUE(WIFSTOPPED(status));
	}

	void resume() const { ::kill(pid, SIGCONT); }

	pid_t pid = 0;

private:
	void start(const std::function<void()> &body)
	{
		(void)fflush(stdout);
		pid = fork();
		if (pid)
			return;
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		body();
		(void)fflush(stdout);
		_exit(testing::Test::HasFailure());
	}
};

/* A new image on the back end under test, with a mount that children can inherit. */
class SharedFs : public ImageFile, public FileFs {
public:
	explicit SharedFs(uint64_t size = 16 * MiB, uint32_t mode = CTU_SYNC, uint32_t flags = 0)
		: ImageFile(test_device()),
		  FileFs(made(*this, size), mode, CTU_MOUNT_HERITABLE | flags), fresh(space())
	{
	}

	/* Whether all the space is back, as it should be once everything is deleted. */
	void expect_empty() const
	{
		EXPECT_EQ(space().f_bfree, fresh.f_bfree);
		EXPECT_EQ(space().f_ffree, fresh.f_ffree);
		EXPECT_EQ(problems(), "");
	}

	const struct statfs fresh;

private:
	static const std::string &made(ImageFile &image, uint64_t size)
	{
		EXPECT_EQ(image.mkfs(size, CTU_MKFS_FORCE), 0) << image.error.message;
		return image.path;
	}
};
