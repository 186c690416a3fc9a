// SPDX-License-Identifier: MIT
/* A Link whose guest is toy-agent, and whose device is a file. */
#pragma once

#include "fs/scratch.h"
#include "support/files.h"
#include "targets/guest/volume.h"
#include "toy_agent.h"

#include <cstring>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace crashgen::guest {

class ToyLink final : public Link {
public:
	static constexpr uint64_t size = 1 << 20;

	ToyLink() { start(); }
	~ToyLink() override { stop(); }

	const json::Fields &description() const override { return fields; }
	uint8_t *mailbox() override { return mailbox_.data(); }
	size_t mailbox_size() const override { return toy_mailbox_size; }
	uint64_t life() const override { return 0; }
	std::string take_console() override { return ""; }
	void spoil() override { spoilt = true; }
	void note_output(std::string_view text) override { output += text; }
	int device_file() const override { return file_.get(); }
	const uint8_t *device() const override { return bytes.data(); }
	uint64_t device_size() const override { return size; }
	void note_load(uint64_t offset, uint64_t length) override
	{
		loads.emplace_back(offset, length);
	}

	void resume(unsigned int) override
	{
		resumes++;
		must(write(socket_.get(), "", 1), "write");
		wait();
		if (meddle)
			meddle(*reinterpret_cast<Letterhead *>(mailbox()));
	}

	void format_once(const std::string &kind, const std::function<void()> &format) override
	{
		if (!formats.count(kind)) {
			std::memset(bytes.data(), poison, size);
			format();
			formats[kind].assign(bytes.data(), bytes.data() + size);
		}
		std::memcpy(bytes.data(), formats[kind].data(), size);
	}

	const fs::Scratch scratch;
	const std::string device_path = scratch.path() + "/device";
	json::Fields fields;
	std::map<std::string, std::vector<uint8_t>> formats;
	std::function<void(Letterhead &)> meddle; /* with each answer */
	std::vector<std::pair<uint64_t, uint64_t>> loads;
	std::string output;
	size_t resumes = 0;
	bool spoilt = false;

private:
	static Descriptor sized(int file, off_t length)
	{
		must(ftruncate(file, length), "ftruncate");
		return Descriptor(file);
	}

	void start()
	{
		char *const argv[] = {const_cast<char *>(TOY_AGENT), nullptr};
		posix_spawn_file_actions_t actions;
		int ends[2];

		must(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), "socketpair");
		socket_ = Descriptor(ends[0]);
		posix_spawn_file_actions_init(&actions);
		posix_spawn_file_actions_adddup2(&actions, ends[1], toy_socket);
		posix_spawn_file_actions_adddup2(&actions, mailbox_file_.get(), toy_mailbox);
		invariant(!posix_spawn(&pid_, argv[0], &actions, nullptr, argv, environ));
		posix_spawn_file_actions_destroy(&actions);
		close(ends[1]);
		wait();
	}

	void wait()
	{
		char byte = 0;

		if (read(socket_.get(), &byte, 1) != 1)
			throw Lost({"oops", "the agent lives", "it does not"}, "");
	}

	void stop()
	{
		shutdown(socket_.get(), SHUT_RDWR);
		waitpid(pid_, nullptr, 0);
	}

	const Descriptor file_ =
		sized(open(device_path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600), size);
	const Descriptor mailbox_file_ = sized(memfd_create("", MFD_CLOEXEC), toy_mailbox_size);
	const Mapping mailbox_{toy_mailbox_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			       mailbox_file_.get()};
	Descriptor socket_;
	pid_t pid_ = 0;

public:
	const Mapping bytes{size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get()};
};

/* What @body throws, or "". */
inline std::string thrown_by(const std::function<void()> &body)
{
	try {
		body();
	} catch (const std::exception &error) {
		return error.what();
	}
	return "";
}

} // namespace crashgen::guest
