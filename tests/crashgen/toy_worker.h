// SPDX-License-Identifier: MIT
/* Drives a real worker process, with toy_subject.cpp in it. */
#pragma once

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <map>
#include <utility>
#include <vector>

#include "support/child.h"
#include "support/json.h"
#include "toy_paths.h"

namespace crashgen::test {

/* The first string or number for @key in an answer, after the key @after. */
inline std::string field(const std::string &line, const std::string &key,
			 const std::string &after = "type")
{
	size_t at = line.find('"' + key + "\": ", line.find('"' + after + "\": "));

	if (at == std::string::npos)
		return "(no " + key + ")";
	at += key.size() + 4;
	if (line[at] == '"')
		return line.substr(at + 1, line.find('"', at + 1) - at - 1);
	return line.substr(at, line.find_first_of(",}", at) - at);
}

inline json::Object job(const std::string &bug, const std::string &mode = "")
{
	return json::Object().text("workload", bug).text("mode", mode);
}

struct Answers {
	std::vector<std::string> failures;
	std::map<std::string, std::string> sites;
	std::string last;
};

class Worker {
public:
	explicit Worker(const std::string &library = toy_library())
	{
		std::array<int, 2> ends{};

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()))
			throw std::runtime_error("no socket");
		pid_ = fork();
		if (pid_ < 0)
			throw std::runtime_error("no process");
		if (!pid_) {
			dup2(ends[1], STDIN_FILENO);
			dup2(ends[1], STDOUT_FILENO);
			execl(TOY_WORKER, TOY_WORKER, "--library", library.c_str(), nullptr);
			_exit(127);
		}
		close(ends[1]);
		socket_ = ends[0];
		channel_ = Channel(socket_, socket_);
		greeting = channel_.receive().value_or("");
	}

	Worker(const Worker &) = delete;
	Worker &operator=(const Worker &) = delete;
	~Worker() { finish(); }

	pid_t pid() const { return pid_; }
	void send(const std::string &line) const { channel_.send(line); }

	Answers collect()
	{
		Answers answers;

		while (answers.last.empty()) {
			std::string line = channel_.receive().value_or(R"({"type": "died"})");
			std::string type = field(line, "type");

			if (type == "failure")
				answers.failures.push_back(line);
			else if (type == "site")
				answers.sites[field(line, "site")] = line;
			else if (type != "progress")
				answers.last = line;
		}
		return answers;
	}

	Answers ask(const json::Object &request)
	{
		send(request.str());
		return collect();
	}

	/* The exit code. */
	int finish()
	{
		if (socket_ >= 0) {
			close(std::exchange(socket_, -1));
			waitpid(pid_, &status_, 0);
		}
		return WIFEXITED(status_) ? WEXITSTATUS(status_) : -1;
	}

	std::string greeting;

private:
	pid_t pid_ = 0;
	int socket_ = -1;
	int status_ = 0;
	Channel channel_{-1, -1};
};

} // namespace crashgen::test
