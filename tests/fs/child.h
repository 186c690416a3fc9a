// SPDX-License-Identifier: MIT
#pragma once

#include <functional>
#include <grp.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Whether @body returns true, in a child process. */
inline bool holds_in_child(const std::function<bool()> &body)
{
	const pid_t child = fork();
	int status = 0;

	if (!child)
		_exit(!body());
	return waitpid(child, &status, 0) == child && status == 0;
}

inline bool become(uid_t user)
{
	return !user || (!setgroups(0, nullptr) && !setgid(user) && !setuid(user) &&
			 !prctl(PR_SET_DUMPABLE, 1));
}
