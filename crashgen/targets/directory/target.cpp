// SPDX-License-Identifier: MIT
/*
 * Any mounted file system, through system calls. Whoever mounts it also formats it, crashes it and
 * runs its fsck. The workload gets a new folder as its root, so that nothing which is already
 * there, such as lost+found, is read or deleted. That folder stays, as recovery is to find it.
 */
#include "fs/broken.h"
#include "fs/directory.h"
#include "fs/scratch.h"
#include "targets/targets.h"

#include <sys/vfs.h>

namespace crashgen::fs {
namespace {

class DirectoryTarget final : public Target {
public:
	/* A workload's modes are meant as they are written. */
	DirectoryTarget(const std::string &path, bool shared)
		: root_(path + "/workload"), shared_(shared), umask_(umask(0))
	{
	}
	~DirectoryTarget() override { umask(umask_); }

	void begin(Machine &, const Identity &) override { files_.reset(); }

	Refusal format(unsigned int) override
	{
		if (std::exchange(made_, false))
			remove_tree(root_);
		must(mkdir(root_.c_str(), 0755), "cannot make " + root_);
		made_ = true;
		return std::nullopt;
	}

	Refusal mount(const Mounting &) override
	{
		if (access(root_.c_str(), F_OK))
			return result_name(-errno);
		files_.emplace(root_);
		return std::nullopt;
	}

	Refusal unmount() override
	{
		const int result = files().sync();

		files_.reset();
		return result ? Refusal(result_name(result)) : std::nullopt;
	}

	Refusal recover(Machine &) override { return mount({}); }

	FileSystem &files() override
	{
		if (!files_)
			throw std::logic_error("the directory is not mounted");
		return *files_;
	}

	Space space() override
	{
		/* Linux promises no figure. This one covers a few blocks of index and of log. */
		constexpr uint64_t slack = 32;
		struct statfs status{};

		usable(statfs(root_.c_str(), &status) ? -errno : 0, "statfs", "/");
		return {status.f_bavail * status.f_bsize / page_size,
			status.f_bfree * status.f_bsize / page_size,
			/* One that makes inodes as it needs them shows none at all. */
			status.f_files ? status.f_ffree : UINT64_MAX, slack, shared_};
	}

private:
	const std::string root_;
	const bool shared_;
	const mode_t umask_;
	bool made_ = false;
	std::optional<Directory> files_;
};

} // namespace

std::unique_ptr<Target> make_directory(const std::string &path, bool shared)
{
	if (path.empty())
		throw BadInput("the target `directory` needs a mounted directory");
	return std::make_unique<DirectoryTarget>(path, shared);
}

} // namespace crashgen::fs
