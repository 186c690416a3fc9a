// SPDX-License-Identifier: MIT
/*
 * The user's program and command in a guest, and the copying of their directory. All of them run
 * under the target's `env` and `wrap`. inside/helper.h has the guest's side.
 *
 * Everything here may throw Lost, and Broken for what the file system does wrong.
 */
#pragma once

#include <set>

#include "diary.h"
#include "targets/guest/volume.h"
#include "worker/job.h"

namespace crashgen::program {

/* Paths outside the directory that a traced program has used. */
struct Outside {
	std::set<std::string> written, missing;
};

/* The first few, for a message. */
std::string some_of(const std::vector<std::string> &paths);

class Stage {
public:
	/* It is shown each marker and sync, and says whether the directory is to be copied there.
	 */
	using OnHalt = std::function<bool(Halt halt, const std::string &text)>;
	/* It is shown each call that changes the directory, and says whether to hold the program.
	 */
	using OnChange = std::function<bool(const std::string &call)>;
	using OnCopy = std::function<void(const std::string &copy)>;

	Stage(guest::Link &link, const command::Options &check, const GuestProgram &program);

	guest::Volume &volume() { return volume_; }

	/* Leaves a new file system mounted, whose directory holds @copy. */
	void lay_out(const std::string &copy, guest::Era era);
	void mount(guest::Era era);
	void unmount();
	/* Of the mounted directory, or of a @folder outside the target. */
	std::string copy(const std::string &folder = "");
	/* Has the file system write back all that it holds in DRAM. */
	void sync();

	/* Before the mount of a run that is held. It lasts until the guest restarts. */
	void hasten_commits();
	/* Throws std::runtime_error unless the program exits with 0. */
	void run_program(const OnHalt &on_halt, const OnCopy &on_copy, const OnChange &on_change);
	/* Whether the target gave it a library. */
	bool is_preloaded() const { return is_preloaded_; }

	/*
	 * These run the command, which is told of the markers in @lines. The first returns at
	 * ctfs_marker("recovered"), or else at the command's end.
	 */
	void begin_check(const std::string &lines, command::Role role, bool is_traced = false);
	command::Ending end_check();
	/* Whether the last command has made that marker. */
	bool has_paused() const { return has_paused_; }

	/* Of all that was traced since the last call. */
	Outside take_outside() { return std::exchange(outside_, {}); }
	/* Those of @paths that this machine has, with its own settings left out. */
	std::vector<std::string> not_brought(const std::set<std::string> &paths) const;
	/* A line about them to end a message with, or nothing. */
	std::string advice(const Outside &outside) const;

private:
	guest::Command traced(guest::Command command, const std::string &shim) const;
	guest::Command as_the_user(json::Strings argv) const;
	/* Until the command ends, or until @on_halt has set `pauses_`. */
	void listen(const OnHalt &on_halt, const OnCopy &on_copy,
		    const OnChange &on_change = nullptr);
	void hold();
	void after_sync();
	void help(guest::Command command, const OnCopy &on_copy = nullptr);
	void tell_markers(const std::string &lines);

	guest::Volume &volume_;
	guest::Agent &agent_;
	const command::Options &check_;
	const GuestProgram &program_;
	const std::string script_;

	bool pauses_ = false, has_paused_ = false, is_preloaded_ = false;
	std::optional<int> status_; /* of a traced program that has ended */
	Outside outside_;
	std::string_view unsent_; /* of the copy that is being laid out */
};

} // namespace crashgen::program
