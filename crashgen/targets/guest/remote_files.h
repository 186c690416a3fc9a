// SPDX-License-Identifier: MIT
/* A FileSystem whose calls the agent makes, in the folder that it has entered. */
#pragma once

#include "agent.h"

namespace crashgen::guest {

class RemoteFiles final : public fs::FileSystem {
	using At = fs::At;

	/* Takes the arguments of @request. */
	auto caller(Request request)
	{
		count_call();
		return [this, request](const auto &...sent) {
			const int64_t result = agent_.call(request, sent...);

			if (request == Request::sync && fences_after_sync)
				agent_.call(Request::fence);
			return result;
		};
	}

public:
	explicit RemoteFiles(Agent &agent) : agent_(agent) {}

/* NOLINTBEGIN(bugprone-macro-parentheses): @sent has its own */
#define DEFINE(result, name, parameters, sent)                                                     \
	result name parameters override                                                            \
	{                                                                                          \
		return static_cast<result>(caller(Request::name) sent);                            \
	}
	GUEST_FILE_CALLS(DEFINE)
#undef DEFINE
	/* NOLINTEND(bugprone-macro-parentheses) */

	uint64_t kept_pages(int fd, const struct stat &status) override
	{
		return counts_kept_pages ? FileSystem::kept_pages(fd, status) : 0;
	}

	/*
	 * After so many more calls, each throws Broken. A damaged folder may list names for ever,
	 * and a damaged file be as large as any, while every single call returns in good time.
	 */
	void allow(uint64_t calls) { calls_left_ = calls; }

	/*
	 * With a clean log, XFS's syncfs sends the device no flush. So no fence follows the clwb of
	 * a mapped page, or of an overwrite's last bytes. On a processor, the locked instruction
	 * with which every syncfs ends is one. It counts for a file system that was designed for
	 * disks.
	 */
	bool fences_after_sync = false;
	bool is_walked = false; /* From the next mount on, no path has a link or ".." in it. */
	bool counts_kept_pages = true; /* That takes calls, and only some workloads ask. */

private:
	void count_call()
	{
		if (!calls_left_)
			throw fs::Broken("usable", "the tree can be read to its end",
					 "a file or a folder goes on and on");
		calls_left_--;
	}

	Agent &agent_;
	uint64_t calls_left_ = UINT64_MAX;
};

} // namespace crashgen::guest
