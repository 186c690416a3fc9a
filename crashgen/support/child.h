// SPDX-License-Identifier: MIT
/* Lines over a descriptor, and a forked child at the other end of them. */
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>

#include "support/posix.h"

namespace crashgen {

class Channel {
public:
	/* Longer lines are cut to one byte more than this. */
	static constexpr size_t max_line = 64 << 20;

	Channel(int in, int out) : in_(in), out_(out) {}

	/* To poll. A line that came with the last one does not make it readable. */
	int input() const { return in_; }
	/* Nothing at the end of the input. */
	std::optional<std::string> receive();
	/* What receive() will give, if all of it has been read already. */
	std::optional<std::string> peek() const;
	/* Returns false if nobody listens. */
	bool send(const std::string &line) const;

private:
	int in_;
	int out_;
	std::string buffer_;
};

/* Makes the kernel kill this process when its parent ends, which must still be @parent. */
void die_with_parent(pid_t parent);

class Child {
public:
	/* @body returns the exit code. What the child prints goes to standard error. */
	explicit Child(const std::function<int(Channel &)> &body);
	Child(const Child &) = delete;
	Child &operator=(const Child &) = delete;
	~Child();

	Channel &channel() { return channel_; }
	/* Ends its input, waits for it, and returns its status as waitpid() gives it. */
	int finish();

private:
	pid_t pid_ = 0;
	Descriptor socket_;
	Channel channel_{-1, -1};
};

} // namespace crashgen
