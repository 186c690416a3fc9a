// SPDX-License-Identifier: MIT
/*
 * ctFS as it ships, in a guest: the module, the optimised libctu and the preloaded library.
 *
 * A workload's calls are those of a program under ctfs-run. There a recovery is not the preloaded
 * library's work: ctfs-run mounts the device with libctu before it starts anything. So a crash
 * state is recovered by that same call, in a fork of the agent, which has libctu linked in. That
 * spares the three execs and the patching of libc, which would be nearly all of a check.
 *
 * The module keeps what it knows of a device only while some process has that open. So each mount
 * attaches it anew, as after a reboot. A module that does not let go has its guest restarted.
 */
#include "ctu.h"
#include "fs/broken.h"
#include "support/keys.h"
#include "targets/guest/volume.h"
#include "targets/targets.h"

namespace crashgen::fs {
namespace {

using guest::Request;

class CtfsInGuest final : public Target {
public:
	CtfsInGuest(std::string mode, bool keeps_pages)
		: mode_(std::move(mode)), keeps_pages_(keeps_pages)
	{
	}

	void begin(Machine &machine, const Identity &user) override
	{
		attach(machine);
		user_ = user;
	}

	Refusal format(unsigned int log_slots) override;
	Refusal mount(const Mounting &how) override;
	Refusal unmount() override;
	Refusal recover(Machine &machine) override;
	void release() override;

	guest::RemoteFiles &files() override { return volume_->files(); }
	Space space() override;
	FsckReport fsck() override;
	void act_for(const Identity &identity) override;
	bool can_act_for_others() const override { return true; }

private:
	guest::Agent &agent() { return volume_->agent(); }
	void attach(Machine &machine);
	void make_file_system();

	const std::string mode_;
	const bool keeps_pages_;
	guest::Volume *volume_ = nullptr;
	std::string device_;
	Identity user_;
	bool is_check_ = false;
};

void CtfsInGuest::attach(Machine &machine)
{
	volume_ = &guest::Volume::of(machine.guest());
	device_ = Keys(volume_->link().description()).text("device");
	is_check_ = false;
	agent().set_mode(mode_);
	files().counts_kept_pages = keeps_pages_;
	files().allow(UINT64_MAX);
}

void CtfsInGuest::make_file_system()
{
	const auto expect = [](const char *what, const Refusal &refusal) {
		if (refusal)
			throw std::runtime_error(std::string("ctFS ") + what + ": " + *refusal);
	};
	guest::Command mkfs{Keys(volume_->link().description()).list("format.0")};

	mkfs.patience = 30;
	volume_->set_clock(guest::Era::format);

	const guest::Finished finished = agent().run(mkfs);

	if (finished.status)
		expect("does not format the device", "mkfs.ctfs " + finished.describe());
	if (!user_.uid && !user_.gid)
		return;
	expect("does not mount a new file system", mount({}));
	act_for({});
	usable(files().chown("/", user_.uid, user_.gid), "chown", "/");
	expect("does not unmount", unmount());
}

Target::Refusal CtfsInGuest::format(unsigned int)
{
	release();
	volume_->link().format_once("ctfs " + std::to_string(user_.uid) + ":" +
					    std::to_string(user_.gid),
				    [this] { make_file_system(); });
	volume_->set_clock(guest::Era::run);
	return std::nullopt;
}

Target::Refusal CtfsInGuest::mount(const Mounting &how)
{
	try {
		agent().start_server({std::string("CTU_FLUSH=") + how.flush,
				      std::string("CTU_COPY=") + how.copy});
		if (const int64_t error = agent().call(Request::enter, volume_->dir()))
			return result_name(error) + " for " + volume_->dir();
	} catch (const Broken &broken) {
		return std::string("a process that dies: ") + broken.what();
	}
	act_for(user_);
	return std::nullopt;
}

Target::Refusal CtfsInGuest::unmount()
{
	agent().stop_server();
	return std::nullopt;
}

Target::Refusal CtfsInGuest::recover(Machine &machine)
{
	/* Enough for a device that is full of empty files. */
	constexpr uint64_t calls_a_page = 100;
	std::string why;

	attach(machine);
	is_check_ = true;
	volume_->set_clock(guest::Era::recovery);
	files().allow(volume_->link().device_size() / page_size * calls_a_page);
	try {
		agent().fork_server();
		if (const int64_t error =
			    agent().call(Request::mount_linked, device_, mode_, guest::Said{why}))
			return result_name(error) + (why.empty() ? "" : ": ") +
			       guest::last_words(why);
	} catch (const Broken &broken) {
		return std::string("a process that dies: ") + broken.what();
	}
	return std::nullopt;
}

void CtfsInGuest::release()
{
	if (!volume_)
		return;
	try {
		agent().stop_server();
		if (agent().call(Request::claim, device_))
			volume_->link().spoil();
	} catch (const Broken &) {
		volume_->link().spoil();
	}
}

Space CtfsInGuest::space()
{
	struct statfs status{};

	usable(files().statfs(&status), "statfs", "/");
	return {status.f_bavail, status.f_bfree, status.f_ffree, CTU_ENOSPC_SLACK};
}

/* No fsck can look at the mount of a run. The state after its last call gets one. */
FsckReport CtfsInGuest::fsck()
{
	std::string problem;
	const int64_t orphans =
		is_check_ ? agent().call(Request::check_linked, guest::Said{problem}) : 0;

	if (orphans < 0)
		return {guest::last_words(problem), 0};
	return {std::nullopt, static_cast<uint64_t>(orphans)};
}

void CtfsInGuest::act_for(const Identity &identity)
{
	if (!is_check_)
		agent().act_for(identity);
}

} // namespace

std::unique_ptr<Target> make_ctfs_in_guest(const Workload &workload, const std::string &mode)
{
	if (mode != "sync" && mode != "strict")
		throw BadInput("ctFS has the modes sync and strict, and not " + mode);
	for (const Call &call : workload.calls)
		if (call.op == "mkfs")
			throw BadInput("mkfs cannot be crashed in a guest");
	return std::make_unique<CtfsInGuest>(mode, workload.keeps_pages);
}

} // namespace crashgen::fs
