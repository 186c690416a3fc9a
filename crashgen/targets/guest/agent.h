// SPDX-License-Identifier: MIT
/*
 * The agent, as the worker sees it: calls that run in the guest. Each may throw Lost.
 *
 * Whatever comes back is checked against the room that was left for it, since a broken kernel can
 * write anything to the mailbox.
 */
#pragma once

#include "fs/broken.h"
#include "passed_calls.h"
#include "record/qemu/link.h"

namespace crashgen::guest {

using json::Strings;

struct Command {
	Strings argv;
	Strings env{};           /* K=V. PATH is /bin unless it is among them */
	std::string directory{}; /* in which it starts; / if empty */
	std::string input{};
	bool on_target = false;    /* it runs under the target's `env` and `wrap` */
	uint32_t milliseconds = 0; /* of the guest's time, after which it is killed; 0 for never */
	unsigned int patience = 1; /* as in Link::resume() */
	/* It has a SOCK_SEQPACKET socket as descriptor 63, and the agent goes first when it can. */
	bool talks = false;
	bool leaves = false; /* what it leaves running is not killed */
};

struct Finished {
	int status = 0; /* as from waitpid(). A command that cannot start exits with 127 */
	bool timed_out = false;
	std::string output; /* one byte more than most_output gets it killed */
	std::string errors; /* the last most_errors bytes */

	/* "exits with 1" or "is killed by SIGSEGV", and then its last words, on one line. */
	std::string describe() const;
};

/* Arguments that are more than a word. */
struct Given { /* bytes for the agent to read, or null */
	const void *data;
	size_t size;
};
struct Taken { /* a structure that it fills, unless the call fails */
	void *data;
	size_t size;
};
struct Filled { /* a buffer, of which it fills as many bytes as the result says */
	void *data;
	size_t size;
};
struct Pieces {
	const iovec *all;
	int count;
	bool filled;
};
struct Said { /* a text of any length that it gives; one a call */
	std::string &text;
};

class Agent {
public:
	explicit Agent(Link &link);

	/*
	 * Throws BadInput if the arguments do not fit the mailbox, and Broken if a server has died.
	 */
	template <typename... Arguments>
	int64_t call(Request request, const Arguments &...arguments)
	{
		return call_with_patience(1, request, arguments...);
	}

	template <typename... Arguments>
	int64_t call_with_patience(unsigned int patience, Request request,
				   const Arguments &...arguments)
	{
		begin(request);
		(put(arguments), ...);
		return complete(patience);
	}

	/* One command runs at a time: start() it, listen() and tell() if it talks, and finish(). */
	void start(const Command &command);
	/* The next packet that it sends, or nothing once it has ended. */
	std::optional<std::string> listen();
	void tell(const std::string &packet);
	/* Waits for its end. */
	Finished finish();
	Finished run(const Command &command);

	/* Whether the target has `env` or `wrap`, so that its calls need a process of their own. */
	bool needs_server() const { return !env_.empty() || !wrap_.empty(); }
	/* That process then answers in the agent's place. Both throw Broken if it dies. */
	void start_server(const Strings &more_env = {});
	/* The same with a fork of the agent, which has neither `env` nor `wrap`. */
	void fork_server();
	/* It exits as a program does, so that a library can tidy up. */
	void stop_server();
	/* What `{mode}` stands for in `wrap`. */
	void set_mode(const std::string &mode) { mode_ = mode; }

	/* Whoever answers makes its later calls as @identity. */
	void act_for(const fs::Identity &identity);
	/*
	 * If the server has a preloaded library, the link hears for the rest of that server's life
	 * who makes each call.
	 */
	Preloaded watch_library();
	/* Of the last call. */
	Maker maker() const { return maker_; }

private:
	void begin(Request request);
	void put(uint64_t word);
	void put(const Given &given);
	void put(const Taken &taken);
	void put(const Filled &filled);
	void put(const Pieces &pieces);
	void put(const Said &said) { said_ = &said.text; }
	void put(const std::string &text);
	void put(const Strings &words);
	void put(const fs::At &at);
	uint64_t reserve(size_t size, const void *bytes = nullptr);
	int64_t complete(unsigned int patience);
	void copy_out(int64_t result);
	Strings wrap() const;

	struct Return {
		void *to;
		uint64_t offset, size;
		bool counted;
	};

	Link &link_;
	const Strings env_, wrap_;
	std::string mode_ = "sync";
	Maker maker_ = Maker::nobody;
	Preloaded preloaded_ = Preloaded::nothing;
	unsigned int patience_ = 1;           /* of the command that runs */
	std::optional<uint64_t> server_life_; /* of the guest, if a server was started */
	std::optional<Violation> death_;      /* of that server, which every later call meets */

	Letterhead head_{}; /* these are of the request in hand */
	size_t words_ = 0;
	std::vector<Return> returns_;
	std::string *said_ = nullptr;
};

/* The last lines of what a program or the kernel printed, as one line of printable text. */
std::string last_words(std::string_view text);

} // namespace crashgen::guest
