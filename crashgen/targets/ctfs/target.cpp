// SPDX-License-Identifier: MIT
/* ctFS as a target: libctu, from a library that was loaded, on the machine's image. */
#include "ctfs.h"
#include "fixed_env.h"
#include "targets/targets.h"

namespace crashgen::fs {
namespace {

class CtfsTarget final : public Target {
public:
	CtfsTarget(const Library &library, Guarantee guarantee, bool keeps_pages)
		: mode_(guarantee == Guarantee::sync ? CTU_SYNC : CTU_STRICT),
		  keeps_pages_(keeps_pages)
	{
#define LOAD(name) ctu_.name = library.function<decltype(ctu_##name)>("ctu_" #name);
		CTU_FUNCTIONS(LOAD)
#undef LOAD
		ctu_.pin = library.function<decltype(pin_as_if_mapped)>("pin_as_if_mapped");
	}

	Refusal format(Machine &machine, const Identity &owner) override
	{
		const ctu_identity identity = to_ctu(owner);
		ctu_mkfs_options options{};

		env_.reset(machine, false);
		options.size = machine.image_size();
		options.owner = &identity;
		options.env = env_.get();
		if (const int result = ctu_.mkfs_memory(machine.image(), &options, &error_))
			return refusal(result);
		return mount(machine, &identity);
	}

	Refusal recover(Machine &machine) override
	{
		env_.reset(machine, true);
		return mount(machine, nullptr); /* as user 0, whom no mode keeps out */
	}

	FileSystem &files() override { return mounted(); }
	Space space() override { return mounted().space(); }
	FsckReport fsck() override { return mounted().fsck(); }
	void act_for(const Identity &identity) override { mounted().act_for(identity); }
	void tick() override { env_.tick(); }

private:
	Refusal mount(Machine &machine, const ctu_identity *identity)
	{
		ctu_mount_options options{};
		ctu_fs *fs = nullptr;

		options.mode = mode_;
		options.identity = identity;
		options.env = env_.get();
		error_.message[0] = '\0';
		fs_.reset();
		if (const int result = ctu_.mount_memory(machine.image(), machine.image_size(),
							 &options, &fs, &error_))
			return refusal(result);
		fs_.emplace(ctu_, fs, keeps_pages_);
		return std::nullopt;
	}

	Ctfs &mounted()
	{
		if (!fs_)
			throw std::logic_error("ctFS is not mounted");
		return *fs_;
	}

	std::string refusal(int result) const
	{
		return result_name(result) + (error_.message[0] ? ": " : "") + error_.message;
	}

	const ctu_mode mode_;
	const bool keeps_pages_;
	CtuFunctions ctu_{};
	FixedEnv env_;
	ctu_error error_{};
	std::optional<Ctfs> fs_;
};

} // namespace

std::unique_ptr<Target> make_ctfs(const Library &library, Guarantee guarantee, bool keeps_pages)
{
	return std::make_unique<CtfsTarget>(library, guarantee, keeps_pages);
}

} // namespace crashgen::fs
