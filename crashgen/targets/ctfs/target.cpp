// SPDX-License-Identifier: MIT
/* ctFS as a target: libctu, from a library that was loaded, on the machine's image. */
#include "ctfs.h"
#include "fixed_env.h"
#include "fs/broken.h"
#include "kernel.h"
#include "targets/targets.h"

namespace crashgen::fs {
namespace {

class FixedCtfs final : public Ctfs {
public:
	using Ctfs::Ctfs;

	bool has_fixed_clock() const override { return true; }
};

class CtfsTarget final : public Target {
public:
	CtfsTarget(const Library &library, Guarantee guarantee, bool keeps_pages)
		: mode_(guarantee == Guarantee::sync ? CTU_SYNC : CTU_STRICT),
		  keeps_pages_(keeps_pages)
	{
#define LOAD(name) ctu_.name = library.function<decltype(ctu_##name)>("ctu_" #name);
		CTU_FUNCTIONS(LOAD)
#undef LOAD
#define LOAD(name) ctu_.name = library.function<decltype(name)>(#name);
		RIG_FUNCTIONS(LOAD)
#undef LOAD
	}

	void begin(Machine &machine, const Identity &user) override
	{
		machine_ = &machine;
		user_ = user;
		how_ = {};
		env_.reset(machine, false);
		fs_.reset();
	}

	Refusal format(unsigned int log_slots) override
	{
		const ctu_identity owner = to_ctu(user_);
		ctu_mkfs_options options{};

		options.size = machine_->image_size();
		options.log_slots = log_slots;
		options.owner = &owner;
		options.env = env_.get();
		return refusal(ctu_.mkfs_memory(machine_->image(), &options, fresh_error()));
	}

	Refusal mount(const Mounting &how) override
	{
		ctu_fs *fs = nullptr;

		if (!how.has_usual_routines() || !how_.has_usual_routines())
			machine_->processor().choose(how.disk ? "disk" : how.flush, how.copy);
		how_ = how;
		fs_.reset();
		return adopt(mount_process(nullptr, &fs), fs);
	}

	Refusal unmount() override
	{
		ctu_fs *fs = mounted().handle();

		fs_.reset();
		fresh_error();
		return refusal(ctu_.unmount(fs));
	}

	void die_in(const std::function<void()> &calls, bool survives) override
	{
		ctu_fs *victim = mounted().handle(), *survivor = nullptr;

		if (const auto refused = refusal(survives ? mount_process(victim, &survivor) : 0))
			throw Broken("usable", "a second process can mount the image", *refused);
		machine_->die_in(calls);
		env_.bury();
		fs_.reset();
		if (survives) {
			ctu_.rig_died(victim, survivor);
			adopt(0, survivor);
		}
	}

	/* As user 0, whom no mode keeps out. */
	Refusal recover(Machine &machine) override
	{
		const ctu_mount_options options = mount_options();
		ctu_fs *fs = nullptr;

		env_.reset(machine, true);
		fs_.reset();
		return adopt(ctu_.mount_memory(machine.image(), machine.image_size(), &options, &fs,
					       fresh_error()),
			     fs);
	}

	FileSystem &files() override { return mounted(); }
	Space space() override { return mounted().space(); }
	FsckReport fsck() override { return mounted().fsck(); }
	void act_for(const Identity &identity) override { mounted().act_for(identity); }
	bool can_act_for_others() const override { return true; }
	std::optional<std::string> surroundings() const override { return env_.state(); }
	void tick() override { env_.tick(); }
	int64_t now() const override { return env_.now(); }

private:
	ctu_mount_options mount_options() const
	{
		ctu_mount_options options{};

		options.mode = mode_;
		options.env = env_.get();
		return options;
	}

	int mount_process(ctu_fs *beside, ctu_fs **fs)
	{
		const ctu_identity identity = to_ctu(user_);
		const rig_kernel kernel =
			how_.module ? kernel_on(machine_->processor()) : rig_kernel{};
		const rig_host host = {beside, how_.module ? &kernel : nullptr, how_.disk,
				       how_.mapped_buffers};
		ctu_mount_options options = mount_options();

		options.identity = &identity;
		options.flags = how_.small_pages ? CTU_MOUNT_NO_HUGE_PAGES : 0;
		return ctu_.rig_mount(machine_->image(), machine_->image_size(), &options, &host,
				      fs, fresh_error());
	}

	/* @fs is a reference, as it is set while @result is worked out. */
	Refusal adopt(int result, ctu_fs *const &fs)
	{
		if (!result)
			fs_.emplace(ctu_, fs, keeps_pages_);
		return refusal(result);
	}

	Ctfs &mounted()
	{
		if (!fs_)
			throw std::logic_error("ctFS is not mounted");
		return *fs_;
	}

	ctu_error *fresh_error()
	{
		error_.message[0] = '\0';
		return &error_;
	}

	Refusal refusal(int result) const
	{
		if (!result)
			return std::nullopt;
		return result_name(result) + (error_.message[0] ? ": " : "") + error_.message;
	}

	const ctu_mode mode_;
	const bool keeps_pages_;
	CtuFunctions ctu_{};
	FixedEnv env_;
	ctu_error error_{};
	Machine *machine_ = nullptr; /* these three are of the run */
	Identity user_;
	Mounting how_;
	std::optional<FixedCtfs> fs_;
};

} // namespace

std::unique_ptr<Target> make_ctfs(const Library &library, Guarantee guarantee, bool keeps_pages)
{
	return std::make_unique<CtfsTarget>(library, guarantee, keeps_pages);
}

} // namespace crashgen::fs
