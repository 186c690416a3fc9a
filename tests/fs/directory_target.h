// SPDX-License-Identifier: MIT
/* A folder in a directory of this machine, as a target. It is @shared if others take space too. */
#pragma once

#include "fs/broken.h"
#include "fs/directory.h"
#include "fs/scratch.h"
#include "fs/subject.h"

#include <sys/vfs.h>

namespace crashgen::fs {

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

} // namespace crashgen::fs
