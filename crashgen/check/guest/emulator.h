// SPDX-License-Identifier: MIT
/*
 * One QEMU at a time, started from the snapshot that the harness has made. It dies with this
 * process, and all its files are in memory, so nothing can be left behind.
 */
#pragma once

#include <sys/types.h>

#include "record/qemu/desk.h"
#include "support/posix.h"

namespace crashgen::guest {

class Emulator {
public:
	/* @memory is the file that holds the device and the mailbox. */
	Emulator(const json::Fields &description, int memory, Desk &desk);
	Emulator(const Emulator &) = delete;
	Emulator &operator=(const Emulator &) = delete;
	~Emulator() { end(); }

	/* Returns once the guest is in its trap. Throws if it never gets there. */
	void start();
	void stop();

	/*
	 * Lets the guest run to its next trap, for up to @seconds of a processor. If it does not
	 * get there, this says why, and QEMU has ended.
	 */
	std::optional<Violation> run(double seconds);

	/* What has been printed since the last call, by this guest or an earlier one. */
	std::string take_console();

private:
	enum class End : uint8_t {
		trapped,
		exited,
		out_of_time,
	};

	void spawn();
	void end() noexcept;
	End wait(double seconds);
	double processor_seconds() const;
	void read_console();
	std::string last_words() const;

	const json::Strings argv_;
	const json::Strings environment_;
	const int memory_;
	Desk &desk_;

	pid_t pid_ = 0;
	int status_ = 0; /* of the last one that ended */
	Descriptor console_;
	Descriptor messages_; /* QEMU's own */
	Descriptor monitor_;
	uint64_t console_read_ = 0;
	std::string unread_;
};

} // namespace crashgen::guest
