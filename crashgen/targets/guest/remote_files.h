// SPDX-License-Identifier: MIT
/* A FileSystem whose calls the agent makes, in the folder that it has entered. */
#pragma once

#include "agent.h"

namespace crashgen::guest {

class RemoteFiles final : public fs::FileSystem {
public:
	using At = fs::At;

	explicit RemoteFiles(Agent &agent) : agent_(agent) {}

#define DEFINE(result, name, parameters, sent)                                                     \
	result name parameters override                                                            \
	{                                                                                          \
		return static_cast<result>(caller(Request::name) sent);                            \
	}

private:
	struct Caller {
		Agent &agent;
		Request request;

		template <typename... Arguments>
		int64_t operator()(const Arguments &...arguments) const
		{
			return agent.call(request, arguments...);
		}
	};

	Caller caller(Request request);

public:
	GUEST_FILE_CALLS(DEFINE)
#undef DEFINE

	/*
	 * After so many more calls, each throws Broken. A damaged folder may list names for ever,
	 * and a damaged file be as large as any, while every single call returns in good time.
	 */
	void allow(uint64_t calls) { calls_left_ = calls; }

private:
	Agent &agent_;
	uint64_t calls_left_ = UINT64_MAX;
};

inline RemoteFiles::Caller RemoteFiles::caller(Request request)
{
	if (!calls_left_)
		throw fs::Broken("hang", "the tree can be read to its end",
				 "a file or a folder goes on and on");
	calls_left_--;
	return {agent_, request};
}

} // namespace crashgen::guest
