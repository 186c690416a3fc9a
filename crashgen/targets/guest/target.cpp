// SPDX-License-Identifier: MIT
/*
 * A file system in a guest, as a target.
 *
 * The probe deletes everything, after which an fsck would have little to find. So the fsck comes
 * earlier. Where it can, it runs on what recovery has left, remounted read-only: that is far
 * cheaper than a second mount, and the probe still meets all that recovery has built in memory.
 * Otherwise it runs once the probe has written and before it deletes, between two mounts.
 */
#include "targets/targets.h"
#include "volume.h"

namespace crashgen::fs {
namespace {

class GuestTarget final : public Target {
public:
	GuestTarget(VolumeOf volume_of, bool keeps_pages)
		: volume_of_(std::move(volume_of)), keeps_pages_(keeps_pages)
	{
	}

	void begin(Machine &machine, const Identity &user) override
	{
		attach(machine, false);
		user_ = user;
	}

	Refusal format(unsigned int) override
	{
		volume_->format(user_);
		volume_->set_clock(guest::Era::run);
		return std::nullopt;
	}

	Refusal mount(const Mounting &) override
	{
		if (Refusal refusal = volume_->mount())
			return refusal;
		if (Refusal refusal = volume_->open_root())
			return refusal;
		acting_for_ = {};
		if (!is_check_) {
			volume_->agent().watch_library();
			act_for(user_);
		}
		return std::nullopt;
	}

	Refusal unmount() override { return volume_->unmount(); }

	Refusal recover(Machine &machine) override
	{
		/* Enough for a device that is full of empty files. */
		constexpr uint64_t calls_a_page = 100;

		attach(machine, true);
		volume_->set_clock(guest::Era::recovery);
		files().allow(volume_->link().device_size() / page_size * calls_a_page);
		return mount({});
	}

	guest::RemoteFiles &files() override { return volume_->files(); }
	Space space() override { return volume_->space(); }

	FsckReport fsck() override
	{
		if (is_check_ && volume_->traits().rests && !volume_->passes_fsck_at_rest())
			volume_->mount_again(volume_->root(), true);
		return {};
	}

	void before_deleting() override
	{
		if (volume_->has_fsck() && !volume_->traits().rests)
			volume_->mount_again(volume_->root(), true);
	}

	void after_deleting(const std::optional<Space> &empty) override
	{
		if (empty)
			volume_->expect_no_leak();
		if (const Refusal refusal = volume_->unmount())
			throw Broken("usable", "the image can be unmounted",
				     "that gives " + *refusal);
	}

	void release() override
	{
		if (volume_)
			volume_->release();
	}

	void act_for(const Identity &identity) override
	{
		if (identity.uid == acting_for_.uid && identity.gid == acting_for_.gid)
			return;
		acting_for_ = identity;
		volume_->agent().act_for(identity);
	}

	bool can_act_for_others() const override { return true; }
	bool can_allocate() const override { return volume_->traits().allocates; }
	bool can_truncate() const override { return volume_->traits().truncates; }
	bool is_peer() const override { return !volume_ || !volume_->is_ctfs(); }
	bool defers() const override { return true; }

private:
	void attach(Machine &machine, bool is_check)
	{
		volume_ = &volume_of_(machine);
		is_check_ = is_check;
		files().is_walked = is_check;
		files().counts_kept_pages = keeps_pages_;
	}

	const VolumeOf volume_of_;
	const bool keeps_pages_;
	guest::Volume *volume_ = nullptr;
	bool is_check_ = false;
	Identity user_, acting_for_;
};

} // namespace

std::unique_ptr<Target> make_guest_target(const Workload &workload, VolumeOf volume_of)
{
	/* A format is copied to the device, so no trace has it. */
	for (const Call &call : workload.calls)
		if (call.op == "mkfs")
			throw BadInput("mkfs cannot be crashed in a guest");
	if (!volume_of)
		volume_of = [](Machine &machine) -> guest::Volume & {
			return guest::Volume::of(machine.guest());
		};
	return std::make_unique<GuestTarget>(std::move(volume_of), workload.keeps_pages);
}

} // namespace crashgen::fs
