// SPDX-License-Identifier: MIT
#include "support/child.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

namespace crashgen {

std::optional<std::string> Channel::receive()
{
	std::array<char, 16384> chunk; /* NOLINT(cppcoreguidelines-pro-type-member-init) */
	std::string line;

	for (;;) {
		size_t end = buffer_.find('\n');

		line.append(buffer_, 0, std::min(end, max_line + 1 - line.size()));
		if (end != std::string::npos) {
			buffer_.erase(0, end + 1);
			return line;
		}
		buffer_.clear();

		ssize_t count = read(in_, chunk.data(), chunk.size());
		if (count > 0)
			buffer_.assign(chunk.data(), count);
		else if (!count || errno != EINTR)
			return line.empty() ? std::nullopt : std::optional(line);
	}
}

std::optional<std::string> Channel::peek() const
{
	size_t end = buffer_.find('\n');

	return end == std::string::npos ? std::nullopt : std::optional(buffer_.substr(0, end));
}

bool Channel::send(const std::string &line) const
{
	const std::string whole = line + '\n';

	for (size_t done = 0; done < whole.size();) {
		ssize_t count = write(out_, whole.data() + done, whole.size() - done);

		if (count < 0 && errno != EINTR)
			return false;
		done += count < 0 ? 0 : count;
	}
	return true;
}

void die_with_parent(pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(EXIT_FAILURE);
}

Child::Child(const std::function<int(Channel &)> &body)
{
	std::array<int, 2> ends{};
	pid_t parent = getpid();

	must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "socketpair");
	socket_ = Descriptor(ends[0]);

	const Descriptor theirs(ends[1]);
	pid_ = must(fork(), "fork");
	if (pid_ == 0) {
		Channel channel(ends[1], ends[1]);

		die_with_parent(parent);
		close(ends[0]);
		dup2(STDERR_FILENO, STDOUT_FILENO);
		/* The stack below is the parent's, so nothing may unwind into it. */
		try {
			std::exit(body(channel));
		} catch (...) {
			_exit(EXIT_FAILURE);
		}
	}
	channel_ = Channel(ends[0], ends[0]);
}

Child::~Child()
{
	if (pid_ > 0)
		finish();
}

int Child::finish()
{
	int status = 0;

	/* A younger child may hold a copy of the socket, so closing it would not be enough. */
	shutdown(socket_.get(), SHUT_RDWR);
	while (waitpid(pid_, &status, 0) < 0 && errno == EINTR)
		;
	pid_ = 0;
	return status;
}

} // namespace crashgen
