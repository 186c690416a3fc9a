// SPDX-License-Identifier: MIT
#include "volume.h"

#include "fs/probe.h"
#include "plain_mount.h"
#include "support/keys.h"

#include <algorithm>
#include <sys/mount.h>
#include <utility>

namespace crashgen::guest {
namespace {

/* To start a program, or to format a device, takes a guest far longer than any one call. */
constexpr unsigned int command_patience = 4, format_patience = 30;

std::vector<Strings> commands_named(Keys &keys, const std::string &name)
{
	std::vector<Strings> commands;

	for (;;) {
		Strings command = keys.list(name + "." + std::to_string(commands.size()));

		if (command.empty())
			return commands;
		commands.push_back(std::move(command));
	}
}

std::string show_command(const Strings &command)
{
	std::string line;

	for (const std::string &word : command)
		line += (line.empty() ? "" : " ") + word;
	return "`" + last_words(line) + "`";
}

} // namespace

Volume &Volume::of(Link &link)
{
	static Volume volume(link);

	invariant(&link == &volume.link_);
	return volume;
}

Volume::Volume(Link &link) : link_(link)
{
	Keys keys(link.description());

	dir_ = keys.text("dir");
	if (dir_.empty())
		throw BadInput("the guest's description has no dir");
	is_ctfs_ = keys.flag("is_ctfs");
	files_.fences_after_sync = keys.take<uint64_t>("unit", "a number") > sizeof(uint64_t);
	format_ = commands_named(keys, "format");
	mount_ = commands_named(keys, "mount");
	unmount_ = commands_named(keys, "unmount");
	for (Strings &command : commands_named(keys, "fsck")) {
		if (std::any_of(command.begin(), command.end(), [](const std::string &word) {
			    return word.find(HostFsck::placeholder) != std::string::npos;
		    }))
			host_fscks_.emplace_back(std::move(command));
		else
			guest_fscks_.push_back(std::move(command));
	}
}

void Volume::set_clock(Era era)
{
	/* In the past, which an fsck insists on, and at no time that a workload is likely to set.
	 */
	constexpr time_t first = 1577836811, apart = 86400;
	constexpr long fraction = 123456789;

	if (const int64_t error = agent_.call(Request::set_clock,
					      first + static_cast<time_t>(era) * apart, fraction))
		throw std::runtime_error("the guest's clock cannot be set: " +
					 fs::result_name(error));
}

Volume::Refusal Volume::execute(const Strings &command, unsigned int patience)
{
	const auto plain = PlainMount::of(command);
	std::string refusal, words;

	agent_.call(Request::kernel_words, true, Said{words});
	if (plain || is_plain_unmount(command)) {
		const int64_t error =
			plain ? agent_.call_with_patience(patience, Request::mount, plain->source,
							  plain->dir, plain->type, MS_NOATIME,
							  plain->options)
			      : agent_.call_with_patience(patience, Request::unmount, command[1]);

		if (!error)
			return std::nullopt;
		refusal = fs::result_name(error);
	} else {
		Command program{command};

		program.patience = std::max(patience, command_patience);
		program.leaves = true;

		const Finished finished = agent_.run(program);

		if (!finished.status)
			return std::nullopt;
		link_.note_output(finished.output.substr(0, most_errors) + finished.errors);
		refusal = "an error, as " + show_command(command) + " " + finished.describe();
	}
	agent_.call(Request::kernel_words, false, Said{words});
	link_.note_output(words);
	return words.empty() ? refusal : refusal + ": " + last_words(words);
}

/* A restarted guest has lost the folder. A library finds nothing of an earlier mount in memory. */
void Volume::make_dir()
{
	if (std::exchange(has_dir_, link_.life()) != link_.life())
		agent_.call(Request::make_folders, dir_);
	if (agent_.needs_server())
		agent_.call(Request::forget);
}

void Volume::make_file_system(const fs::Identity &owner)
{
	const auto expect = [](const std::string &what, const Refusal &refusal) {
		if (refusal)
			throw std::runtime_error("the target " + what + " gives " + *refusal);
	};
	const auto expect_call = [&](const char *call, int result) {
		if (result)
			expect(std::string("cannot make a folder: ") + call,
			       fs::result_name(result));
	};

	make_dir();
	set_clock(Era::format);
	for (const Strings &command : format_)
		expect("does not format: that", execute(command, format_patience));
	expect("does not mount a new file system: mount", mount());
	expect("cannot be used: to open " + dir_, open(dir_));
	expect_call("mkdir", files_.mkdir(root_name, 0755));

	struct stat status{};

	expect_call("stat", files_.lstat(root_name, &status));
	if (status.st_uid != owner.uid || status.st_gid != owner.gid)
		expect_call("chown", files_.chown(root_name, owner.uid, owner.gid));
	if ((status.st_mode & 07777) != 0755)
		expect_call("chmod", files_.chmod(root_name, 0755));
	expect_call("sync", files_.sync());
	expect("does not unmount: that", unmount());
}

void Volume::load_new(const fs::Identity &owner)
{
	link_.format_once(std::to_string(owner.uid) + ":" + std::to_string(owner.gid),
			  [&] { make_file_system(owner); });
}

void Volume::format(const fs::Identity &owner)
{
	release();
	try {
		/* There, a guest that is lost is no finding, and its usual errors are learnt. */
		if (!traits_)
			link_.format_once("proof", [&] { traits_ = prove(owner); });
		load_new(owner);
	} catch (const fs::Broken &broken) {
		link_.spoil();
		throw BadTarget("the target cannot be used. Expected: " +
				broken.violation.expected + ". Found: " + broken.what());
	} catch (const std::runtime_error &error) {
		link_.spoil();
		throw BadTarget(error.what());
	}
}

Volume::Refusal Volume::mount()
{
	invariant(mounted_ != link_.life());
	make_dir();
	for (const Strings &command : mount_) {
		if (auto refusal = execute(command, 1)) {
			link_.spoil();
			return refusal;
		}
	}
	mounted_ = link_.life();
	/* To read the tree must not change it. Only a mount point takes this. */
	if (!mount_.empty() && !(mount_.size() == 1 && PlainMount::of(mount_[0])))
		remount(MS_BIND);
	return std::nullopt;
}

bool Volume::remount(unsigned long flags)
{
	const std::string nothing;

	return !agent_.call(Request::mount, nothing, dir_, nothing, MS_REMOUNT | MS_NOATIME | flags,
			    nothing);
}

Volume::Refusal Volume::open(const std::string &folder)
{
	try {
		if (std::exchange(opened_, link_.life()) != link_.life() && agent_.needs_server())
			agent_.start_server();
		if (const int64_t error = agent_.call(Request::enter, folder, files_.is_walked))
			return fs::result_name(error) + " for " + folder;
	} catch (const fs::Broken &broken) {
		return std::string("a process that dies: ") + broken.what();
	}
	return std::nullopt;
}

void Volume::close()
{
	files_.allow(UINT64_MAX);
	if (std::exchange(opened_, std::nullopt) != link_.life())
		return;
	if (agent_.needs_server())
		agent_.stop_server();
	else
		agent_.call(Request::leave);
}

Volume::Refusal Volume::unmount()
{
	close();
	if (std::exchange(mounted_, std::nullopt) != link_.life())
		return std::nullopt;
	for (const Strings &command : unmount_) {
		if (auto refusal = execute(command, 1)) {
			link_.spoil();
			return refusal;
		}
	}
	return std::nullopt;
}

void Volume::release()
{
	try {
		unmount();
	} catch (const fs::Broken &) {
		mounted_.reset();
		link_.spoil();
	}
}

fs::Space Volume::space()
{
	/* Linux promises no figure. XFS reserves over a hundred blocks for one transaction. */
	constexpr uint64_t slack = 512;
	struct statfs status{};

	fs::usable(files_.statfs(&status), "statfs", "/");

	const uint64_t unit = status.f_frsize ? status.f_frsize : status.f_bsize;

	/* One that makes inodes as it needs them may show none at all. */
	return {status.f_bavail * unit / fs::page_size, status.f_bfree * unit / fs::page_size,
		status.f_files ? status.f_ffree : UINT64_MAX, slack, true};
}

std::optional<std::string> Volume::fsck()
{
	for (HostFsck &each : host_fscks_)
		if (auto problem = each.check(link_, true))
			return problem;
	for (const Strings &command : guest_fscks_) {
		Command program{command};

		program.patience = format_patience;

		const Finished finished = agent_.run(program);

		if (auto problem = fsck_problem(finished)) {
			link_.note_output(finished.output.substr(0, 64 << 10) + finished.errors);
			return problem;
		}
	}
	return std::nullopt;
}

bool Volume::passes_fsck_at_rest()
{
	if (!remount(MS_RDONLY))
		return false;

	const bool passes = std::none_of(host_fscks_.begin(), host_fscks_.end(),
					 [&](HostFsck &each) { return each.check(link_, false); });

	return remount(0) && passes;
}

void Volume::mount_again(const std::string &folder, bool checks)
{
	if (const auto refusal = unmount())
		throw fs::Broken("usable", "the image can be unmounted", "that gives " + *refusal);
	if (const auto problem = checks ? fsck() : std::nullopt)
		throw fs::Broken("fsck", "fsck is clean after recovery", *problem);

	Refusal refusal = mount();

	if (!refusal)
		refusal = open(folder);
	if (refusal)
		throw fs::Broken("usable", "the image mounts a second time",
				 "mount gives " + *refusal);
}

/*
 * A folder may keep the blocks that it has grown by, so the root goes too. And a file system may
 * free space later: in a thread of its own, at a commit, or when it is next mounted.
 */
fs::Space Volume::space_when_empty(const std::function<bool(const fs::Space &)> &is_all)
{
	const std::function<void()> waits[] = {
		[&] { agent_.call(Request::nap, 10); },
		[&] { fs::usable(files_.sync(), "sync", "/"); },
		[&] { mount_again(dir_, false); },
	};

	if (const auto refusal = open(dir_))
		throw fs::Broken("usable", dir_ + " can be opened", "that gives " + *refusal);
	fs::usable(files_.rmdir(root_name), "rmdir", "/");

	fs::Space now = space();

	for (const auto &wait : waits) {
		if (is_all(now))
			break;
		wait();
		now = space();
	}
	return now;
}

void Volume::expect_no_leak()
{
	const fs::Space &least = traits().least_free, &most = traits().most_free;
	const auto is_all = [&](const fs::Space &now) {
		return !traits().counts_space || (now.free_blocks >= least.free_blocks &&
						  now.free_blocks <= most.free_blocks &&
						  now.free_inodes >= least.free_inodes &&
						  now.free_inodes <= most.free_inodes);
	};
	const fs::Space now = space_when_empty(is_all);

	if (!is_all(now))
		throw fs::leak_between(most, now);
}

} // namespace crashgen::guest
