// SPDX-License-Identifier: MIT
#include "stage.h"

#include <sys/wait.h>

#include <cmath>
#include <cstring>
#include <filesystem>

#include "check/command/markers.h"
#include "check/command/pipeline.h"
#include "check/command/refusals.h"
#include "holds.h"

namespace crashgen::program {
namespace {

using command::Ending;
using command::Role;

static_assert(NOTE_DESCRIPTOR == guest::talk_descriptor && NOTE_MAX_BYTES <= guest::most_packet);

/* In the guest. */
constexpr const char *own_files = "/.check", *markers_file = "/.check.markers";

/* For the program, in the guest's time, which passes at once while everything waits. */
constexpr uint32_t milliseconds_of_a_run = 3600 * 1000;
/* In this machine's time, from one marker or sync to the next; and for a copy. */
constexpr double seconds_of_a_stretch = 600;
/* A command that loops is stopped by this machine's clock, and the emulator is slow. */
constexpr unsigned int patience_with_a_check = 3;
constexpr size_t largest_copy = 1 << 30;
constexpr size_t most_paths = 4096;
constexpr size_t paths_named = 4;

std::string script_of(const std::string &text, Role role, const std::string &root)
{
	const std::string word = command::shell_word(root);
	std::optional<recorded::SimpleCommand> simple = recorded::SimpleCommand::parse(text);

	if (!simple || simple->filter.empty())
		return replace_all(text, "{}", word);
	for (std::string *part : {&simple->assignments, &simple->rest})
		*part = replace_all(*part, "{}", word);
	return std::string(": >") + own_files + ".status; " +
	       command::Pipeline(*simple, role, own_files).whole();
}

uint32_t take_number(std::string_view &bytes)
{
	uint32_t number = 0;

	if (bytes.size() < sizeof(number))
		throw std::runtime_error("a note from the guest is garbled");
	std::memcpy(&number, bytes.data(), sizeof(number));
	bytes.remove_prefix(sizeof(number));
	return number;
}

/* From outside, a command that loops looks like a file system that does. */
void name_suspects(guest::Lost &lost, Role role)
{
	if (lost.violation.rule != rule_of_hang)
		return;
	lost.violation.expected = std::string("the ") + name_of(role) + " ends";
	lost.violation.found += "; the console shows whether it or the kernel was running";
}

bool starts_with_any(const std::string &path, std::initializer_list<const char *> folders)
{
	return std::any_of(folders.begin(), folders.end(),
			   [&](const char *folder) { return path.rfind(folder, 0) == 0; });
}

} // namespace

Stage::Stage(guest::Link &link, const command::Options &check, const GuestProgram &program)
	: volume_(guest::Volume::of(link)), agent_(volume_.agent()), check_(check),
	  program_(program), script_(script_of(check.command, check.role, volume_.root()))
{
}

void Stage::lay_out(const std::string &copy, guest::Era era)
{
	volume_.format({});
	mount(era);
	unsent_ = copy;
	if (!copy.empty())
		help({{program_.helper, "unpack", volume_.root()}, {}, "", "", true});
}

void Stage::mount(guest::Era era)
{
	volume_.set_clock(era);
	if (const auto refusal = volume_.mount())
		throw fs::Broken(rule_of_refusal, "the file system mounts",
				 "mount gives " + *refusal);
}

void Stage::unmount()
{
	if (const auto refusal = volume_.unmount())
		throw fs::Broken("usable", "the file system unmounts", "unmount gives " + *refusal);
}

std::string Stage::copy(const std::string &folder)
{
	std::string taken;

	help({{program_.helper, "pack", folder.empty() ? volume_.root() : folder},
	      {},
	      "",
	      "",
	      folder.empty()},
	     [&](const std::string &copy) { taken = copy; });
	return taken;
}

void Stage::sync()
{
	help({{program_.helper, "sync"}, {}, "", "", true});
	after_sync();
}

void Stage::help(guest::Command command, const OnCopy &on_copy)
{
	command.talks = true;
	command.milliseconds = milliseconds_of_a_run;
	command.patience = std::ceil(seconds_of_a_stretch / check_.timeout);
	agent_.start(command);
	listen(nullptr, on_copy);
	if (const guest::Finished end = agent_.finish(); end.status || end.timed_out)
		throw std::runtime_error("with no crash, a program that was to " + command.argv[1] +
					 " the directory " + end.describe());
}

guest::Command Stage::as_the_user(json::Strings argv) const
{
	guest::Command command{std::move(argv), program_.environment, program_.directory, "", true};

	command.env.push_back("CTFS_IMAGE=" + volume_.root());
	return command;
}

guest::Command Stage::traced(guest::Command command, const std::string &shim) const
{
	command.argv.insert(command.argv.begin(), {program_.helper, "trace", volume_.root(), shim});
	command.talks = true;
	return command;
}

void Stage::hasten_commits()
{
	agent_.run({{"/bin/busybox", "sh", "-c", "echo 500 >/proc/sys/fs/xfs/xfssyncd_centisecs"}});
}

void Stage::hold()
{
	agent_.call_with_patience(std::ceil(seconds_of_a_stretch / check_.timeout),
				  guest::Request::nap, 1000 * seconds_of_a_hold);
}

/* As after the sync of a workload. */
void Stage::after_sync()
{
	if (volume_.files().fences_after_sync)
		agent_.call(guest::Request::fence);
}

void Stage::listen(const OnHalt &on_halt, const OnCopy &on_copy, const OnChange &on_change)
{
	std::optional<std::string> note;
	std::string copy;

	for (pauses_ = false; !pauses_ && (note = agent_.listen());) {
		const char kind = note->empty() ? '\0' : note->front();
		std::string_view rest = std::string_view(*note).substr(!note->empty());

		if (kind == NOTE_MARKER || kind == NOTE_SYNC || kind == NOTE_CHANGE) {
			Halt halt{kind == NOTE_SYNC, {}};

			for (uint32_t left = take_number(rest); left; left--)
				halt.threads.push_back(take_number(rest));

			const std::string text(rest);
			if (kind == NOTE_CHANGE && on_change && on_change(text))
				hold();
			if (kind == NOTE_SYNC && text.rfind("sync", 0) == 0)
				after_sync();
			agent_.tell(kind != NOTE_CHANGE && on_halt && on_halt(std::move(halt), text)
					    ? ANSWER_COPY
					    : ANSWER_GO_ON);
		} else if (kind == NOTE_COPY) {
			if (copy.append(rest).size() > largest_copy)
				throw std::runtime_error("the directory holds over 1 GiB");
		} else if (kind == NOTE_WANTS) {
			agent_.tell("+" + std::string(take_records(unsent_, NOTE_MAX_BYTES - 1)));
		} else if (kind == NOTE_COPIED && on_copy) {
			on_copy(std::exchange(copy, {}));
		} else if (kind == NOTE_PRELOADED) {
			is_preloaded_ = true;
		} else if (kind == NOTE_ENDED) {
			status_ = take_number(rest);
		} else if (kind == NOTE_MISSING && outside_.missing.size() < most_paths) {
			outside_.missing.emplace(rest);
		} else if (kind == NOTE_WROTE && outside_.written.size() < most_paths) {
			if (const std::string path(rest);
			    path.rfind('/', 0) == 0 &&
			    !starts_with_any(path, {"/dev/", "/proc/", "/sys/", "/memfd:"}))
				outside_.written.insert(path);
		}
	}
}

void Stage::run_program(const OnHalt &on_halt, const OnCopy &on_copy, const OnChange &on_change)
{
	const std::string &name = program_.argv.at(0);
	json::Strings argv;

	for (const std::string &word : program_.argv)
		argv.push_back(replace_all(word, "{}", volume_.root()));

	guest::Command command = traced(as_the_user(argv), program_.shim);
	command.milliseconds = milliseconds_of_a_run;
	command.patience = std::ceil(seconds_of_a_stretch / check_.timeout);
	status_.reset();
	agent_.start(command);
	listen(on_halt, on_copy, on_change);

	const guest::Finished end = agent_.finish();
	if (status_ == 0)
		return;
	if (end.timed_out)
		throw std::runtime_error(name + ", or a process that it left running, did not end "
						"within an hour of the guest's time");
	if (!status_ && end.output.size() > guest::most_output)
		throw std::runtime_error(name + " printed more than the limit of 8 MiB");
	if (!status_)
		throw std::runtime_error("what runs " + name + " on the target " + end.describe());
	throw std::runtime_error(name + " failed in the guest, with no crash: " +
				 command::ending_of(*status_, {}).found +
				 command::last_lines(end.errors.empty() ? end.output : end.errors) +
				 advice(outside_));
}

/* For each check, since a mount may remove the file, and a checker may change it. */
void Stage::tell_markers(const std::string &lines)
{
	if (lines.empty())
		return;
	if (const guest::Finished end =
		    agent_.run({{"/bin/busybox", "dd", "bs=64k", std::string("of=") + markers_file},
				{},
				"",
				lines});
	    end.status)
		throw std::runtime_error("dd, which was to write the markers, " + end.describe());
}

void Stage::begin_check(const std::string &lines, Role role, bool is_traced)
try {
	/* Of a checker's output only the end is kept, and there is no limit. */
	guest::Command command =
		as_the_user({program_.shell, "-c",
			     (role == Role::checker ? "exec >&2; " : "") + script_, "sh"});

	if (check_.role == Role::checker) {
		const auto count = std::count(lines.begin(), lines.end(), '\n');

		for (const std::string &variable : command::Markers(lines).variables(count))
			command.env.push_back(variable);
		command.env.push_back(std::string("CTFS_MARKERS_FILE=") +
				      (count ? markers_file : "/dev/null"));
		tell_markers(lines);
	}
	command.milliseconds = std::ceil(1000 * check_.timeout);
	command.patience = patience_with_a_check;
	status_.reset();
	agent_.start(is_traced || program_.check_has_markers ? traced(command, "") : command);
	listen(
		[this](const Halt &halt, const std::string &text) {
			pauses_ = !halt.is_sync && text == recorded::end_of_recovery;
			return false;
		},
		nullptr);
} catch (guest::Lost &lost) {
	name_suspects(lost, check_.role);
	throw;
}

Ending Stage::end_check()
try {
	has_paused_ = pauses_;
	if (has_paused_)
		listen(nullptr, nullptr);

	guest::Finished end = agent_.finish();
	command::Printed printed{std::move(end.errors), std::move(end.output)};
	Ending ending = end.timed_out ? command::ending_of_hang(check_.timeout, std::move(printed))
				      : command::ending_of(status_.value_or(end.status),
							   std::move(printed));

	command::hide_copy(ending, volume_.root());
	return ending;
} catch (guest::Lost &lost) {
	name_suspects(lost, check_.role);
	throw;
}

std::vector<std::string> Stage::not_brought(const std::set<std::string> &paths) const
{
	std::vector<std::string> found;

	for (const std::string &path : paths) {
		const auto whole = std::filesystem::path(program_.directory) / path;
		std::error_code ignored;

		if (!starts_with_any(path,
				     {"/dev/", "/etc/", "/proc/", "/run/", "/sys/", "/var/run/",
				      "/usr/lib/locale", "/usr/share/locale", "/usr/share/zoneinfo",
				      "/usr/lib/x86_64-linux-gnu/gconv"}) &&
		    std::filesystem::exists(whole, ignored))
			found.push_back(whole.lexically_normal());
	}
	return found;
}

std::string Stage::advice(const Outside &outside) const
{
	const std::vector<std::string> lacking = not_brought(outside.missing);

	if (lacking.empty())
		return "";
	return "\nIt looked for " + some_of(lacking) +
	       ", which this machine has and the guest lacks. --bring PATH copies a file or a "
	       "folder there";
}

std::string some_of(const std::vector<std::string> &paths)
{
	std::string text;

	for (size_t i = 0; i < std::min(paths.size(), paths_named); i++)
		text += (i ? ", " : "") + paths[i];
	if (paths.size() > paths_named)
		text += " and " + std::to_string(paths.size() - paths_named) + " more";
	return text;
}

} // namespace crashgen::program
