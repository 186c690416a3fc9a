// SPDX-License-Identifier: MIT
#include "agent.h"

#include "support/keys.h"

#include <algorithm>
#include <cstring>
#include <sys/wait.h>
#include <utility>

namespace crashgen::guest {
namespace {

constexpr uint64_t argument_alignment = 64;
/* A library may make large files as it starts. */
constexpr unsigned int server_patience = 8;

Violation death_of_server(int64_t status, std::string printed)
{
	return {"fault", "the process that makes the calls runs to its end",
		"it " + Finished{static_cast<int>(status), false, "", std::move(printed)}
				.describe()};
}

[[noreturn]] void throw_broken(const Violation &violation)
{
	throw fs::Broken(violation.rule, violation.expected, violation.found);
}

} // namespace

std::string last_words(std::string_view text)
{
	constexpr size_t most = 400;
	std::string line;

	while (!text.empty() && (text.back() & 0xff) <= ' ')
		text.remove_suffix(1);
	if (text.size() > most) {
		text.remove_prefix(text.size() - most);
		text.remove_prefix(text.find('\n') + 1);
	}
	for (const char byte : text) {
		if (byte != '\n')
			line += byte < ' ' || byte == 0x7f ? ' ' : byte;
		else if (!line.empty() && line.back() != ' ')
			line += "; ";
	}
	return line;
}

std::string Finished::describe() const
{
	const std::string words = last_words(errors.empty() ? output : errors);
	const std::string end =
		timed_out           ? "does not finish"
		: WIFEXITED(status) ? "exits with " + std::to_string(WEXITSTATUS(status))
				    : "is killed by signal " + std::to_string(WTERMSIG(status)) +
					      " (" + strsignal(WTERMSIG(status)) + ")";

	return words.empty() ? end : end + ": " + words;
}

Agent::Agent(Link &link)
	: link_(link), env_(Keys(link.description()).list("env")),
	  wrap_(Keys(link.description()).list("wrap"))
{
	if (link.mailbox_size() <= mailbox_overhead)
		throw BadInput("the guest's mailbox is too small");
}

void Agent::begin(Request request)
{
	if (server_life_ != link_.life())
		death_.reset();
	if (death_)
		throw_broken(*death_);
	head_ = {};
	head_.request = request;
	head_.text_offset = sizeof(head_);
	words_ = 0;
	returns_.clear();
	said_ = nullptr;
}

uint64_t Agent::reserve(size_t size, const void *bytes)
{
	const uint64_t room = link_.mailbox_size();
	const uint64_t offset = (head_.text_offset + argument_alignment - 1) & -argument_alignment;

	if (size > room - mailbox_overhead || offset + size > room)
		throw BadInput("a call in a guest can move at most " +
			       std::to_string(room - mailbox_overhead) + " bytes");
	if (bytes)
		std::memcpy(link_.mailbox() + offset, bytes, size);
	head_.text_offset = offset + size;
	return offset;
}

void Agent::put(uint64_t word)
{
	invariant(words_ < std::size(head_.words));
	head_.words[words_++] = word;
}

void Agent::put(const Given &given)
{
	put(given.data ? reserve(given.size, given.data) : 0);
}

void Agent::put(const Taken &taken)
{
	put(returns_.emplace_back(Return{taken.data, reserve(taken.size), taken.size, false})
		    .offset);
}

void Agent::put(const Filled &filled)
{
	put(Taken{filled.data, filled.size});
	returns_.back().counted = true;
}

void Agent::put(const Pieces &pieces)
{
	std::vector<uint64_t> sent; /* an iovec each, with an offset for its address */

	for (int i = 0; i < pieces.count; i++) {
		const auto &[data, size] = pieces.all[i];
		const uint64_t offset = reserve(size, pieces.filled ? nullptr : data);

		sent.insert(sent.end(), {offset, size});
		if (pieces.filled)
			returns_.push_back({data, offset, size, true});
	}
	put(reserve(sent.size() * sizeof(uint64_t), sent.data()));
	put(pieces.count);
}

void Agent::put(const std::string &text)
{
	fs::Writer out;

	out.text(text);
	put(reserve(out.bytes().size(), out.bytes().data()));
}

void Agent::put(const Strings &words)
{
	fs::Writer out;

	out.number(words.size());
	for (const std::string &word : words)
		out.text(word);
	put(reserve(out.bytes().size(), out.bytes().data()));
}

void Agent::put(const fs::At &at)
{
	put(at.dir);
	put(Given{at.path, at.path ? std::strlen(at.path) + 1 : 0});
}

void Agent::copy_out(int64_t result)
{
	uint64_t left = result;
	bool counts = false;

	for (const Return &each : returns_) {
		const uint64_t size = each.counted ? std::min(left, each.size) : each.size;

		std::memcpy(each.to, link_.mailbox() + each.offset, size);
		left -= each.counted ? size : 0;
		counts |= each.counted;
	}
	if (counts && left)
		throw fs::Broken("usable", "a read gives no more than was asked for",
				 "it gives " + std::to_string(left) + " bytes more");
}

int64_t Agent::complete(unsigned int patience)
{
	Letterhead answer{};

	std::memcpy(link_.mailbox(), &head_, sizeof(head_));
	/* A guest that has just started may be in front of its trap, and not yet have looked. */
	for (int tries = 0; tries < 2 && answer.reply == Reply::none; tries++) {
		link_.resume(patience);
		std::memcpy(&answer, link_.mailbox(), sizeof(answer));
	}
	if (answer.reply == Reply::none || answer.reply > Reply::ended ||
	    answer.text_size > link_.mailbox_size() - head_.text_offset) {
		link_.spoil();
		throw fs::Broken("fault", "the guest's memory is left alone",
				 "the answer to a call is garbled");
	}

	std::string text(reinterpret_cast<const char *>(link_.mailbox()) + head_.text_offset,
			 answer.text_size);

	if (answer.reply == Reply::failed) {
		link_.spoil();
		throw std::runtime_error("in the guest: " + last_words(text));
	}
	if (answer.reply == Reply::ended) {
		if (head_.request == Request::stop_server && !answer.result)
			return 0;
		link_.note_output(text);
		throw_broken(death_.emplace(death_of_server(answer.result, std::move(text))));
	}
	maker_ = answer.maker;
	if (const CallSort *sort = maker_ == Maker::nobody ? nullptr : sort_of(head_.request))
		link_.note_call(sort->name, maker_ == Maker::library,
				preloaded_ == Preloaded::layer);
	if (answer.result >= 0)
		copy_out(answer.result);
	if (said_ && (answer.result >= 0 || !text.empty()))
		*said_ = std::move(text);
	return answer.result;
}

Strings Agent::wrap() const
{
	Strings words = wrap_;

	std::replace(words.begin(), words.end(), std::string("{mode}"), mode_);
	return words;
}

void Agent::start(const Command &command)
{
	Strings argv = command.argv, env = command.env;

	if (command.on_target) {
		argv = wrap();
		argv.insert(argv.end(), command.argv.begin(), command.argv.end());
		env.insert(env.end(), env_.begin(), env_.end());
	}
	invariant(!argv.empty());
	patience_ = command.patience;
	call_with_patience(patience_, Request::start, argv, env, command.directory,
			   Given{command.input.data(), command.input.size()}, command.input.size(),
			   command.milliseconds,
			   command.talks * command_talks | command.leaves * command_leaves);
}

std::optional<std::string> Agent::listen()
{
	std::string packet;

	if (call_with_patience(patience_, Request::listen, Said{packet}) < 0)
		return std::nullopt;
	return packet;
}

void Agent::tell(const std::string &packet)
{
	call_with_patience(patience_, Request::tell, packet);
}

Finished Agent::finish()
{
	std::string text;
	Finished finished;

	finished.status =
		static_cast<int>(call_with_patience(patience_, Request::finish, Said{text}));

	fs::Reader in(text);

	finished.timed_out = in.number();
	finished.output = in.text();
	finished.errors = in.text();
	return finished;
}

Finished Agent::run(const Command &command)
{
	start(command);
	return finish();
}

void Agent::start_server(const Strings &more_env)
{
	Strings env = env_;

	env.insert(env.end(), more_env.begin(), more_env.end());
	server_life_ = link_.life();
	call_with_patience(server_patience, Request::start_server, wrap(), env);
}

void Agent::fork_server()
{
	server_life_ = link_.life();
	call(Request::fork_server);
}

void Agent::act_for(const fs::Identity &identity)
{
	call(Request::act_for, identity.uid, identity.gid,
	     Given{identity.groups.data(), identity.groups.size() * sizeof(gid_t)},
	     identity.groups.size());
}

/* A wrapper may be `nice`, or a script that preloads. Only the server can tell. */
Preloaded Agent::watch_library()
{
	const auto preloads = [](const std::string &word) {
		return word == "--preload" || !word.rfind("LD_PRELOAD=", 0) ||
		       !word.rfind("LD_AUDIT=", 0);
	};

	const bool is_declared = std::any_of(env_.begin(), env_.end(), preloads) ||
				 std::any_of(wrap_.begin(), wrap_.end(), preloads);

	if (needs_server())
		preloaded_ = static_cast<Preloaded>(call(Request::watch_library, is_declared));
	return preloaded_;
}

void Agent::stop_server()
{
	const bool runs = server_life_ == link_.life() && !death_;

	try {
		if (runs)
			call_with_patience(server_patience, Request::stop_server);
	} catch (const fs::Broken &) {
		server_life_.reset();
		throw;
	}
	server_life_.reset();
}

} // namespace crashgen::guest
