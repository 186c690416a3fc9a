// SPDX-License-Identifier: MIT
/*
 * The file system on a guest's device, through the commands of its description.
 *
 * A workload gets a folder of its own as its root, so that nothing which a format makes, such as
 * lost+found, is read or deleted. To mount is one thing, and to open that root for files() another:
 * a target with `env` or `wrap` then gets a process that makes the calls, which a program that runs
 * on the target has no use for.
 *
 * Everything here may throw Lost. A guest that restarts has nothing mounted, and that is known
 * here.
 */
#pragma once

#include "fs/target.h"
#include "host_fsck.h"
#include "remote_files.h"

namespace crashgen::guest {

/* The guest's clock is set to a fixed time for each, so that an image is always checked alike. */
enum class Era : uint8_t {
	format,
	run,
	recovery,
};

/* What a target was seen to do before its first use. */
struct Traits {
	bool allocates = true; /* it has fallocate */
	bool truncates = true; /* it has ftruncate, which a library may lack */
	/* Its fsck is content with the device once it is remounted read-only, which is quick. */
	bool rests = false;
	bool counts_space = true; /* no library leaves files of its own beside the root */
	/* With even the root gone, this much is free. Some keep what they first use, for good. */
	fs::Space most_free, least_free;
};

class Volume {
public:
	using Refusal = fs::Target::Refusal;

	/* The one of this process. */
	static Volume &of(Link &link);
	/* Throws BadInput. */
	explicit Volume(Link &link);

	Link &link() { return link_; }
	Agent &agent() { return agent_; }
	const std::string &dir() const { return dir_; }
	std::string root() const { return dir_ + root_name; }
	bool is_ctfs() const { return is_ctfs_; }

	/*
	 * Leaves a new file system with an empty root of mode 0755, unmounted. The first call also
	 * shows that the target mounts, stores to the device and keeps what was synced. If it does
	 * not, this throws std::runtime_error with the cause.
	 */
	void format(const fs::Identity &owner);
	/* After the first format(). */
	const Traits &traits() const
	{
		return traits_ ? *traits_ : throw std::logic_error("nothing was formatted");
	}

	void set_clock(Era era);
	/* A refusal has the kernel's words. */
	Refusal mount();
	Refusal open_root() { return open(root()); }
	/* Of the open root, as user 0 at first. */
	RemoteFiles &files() { return files_; }
	fs::Space space();
	/* Closes all that is open first, and throws Broken if a server dies of that. */
	Refusal unmount();
	/* Unmounts whatever is mounted, or else has the guest restarted. Does not throw Broken. */
	void release();

	bool has_fsck() const { return !host_fscks_.empty() || !guest_fscks_.empty(); }
	/* Of the device, which is not mounted: the first problem. */
	std::optional<std::string> fsck();
	/* Whether fsck is content with it as it is mounted. If not, only fsck() can tell. */
	bool passes_fsck_at_rest();

	/* These throw Broken. The first runs fsck in between if it @checks, and opens @folder. */
	void mount_again(const std::string &folder, bool checks);
	/* Removes the root, which must be open and empty, and requires all space to come back. */
	void expect_no_leak();

private:
	static constexpr const char *root_name = "/workload";
	class Proof;

	Traits prove(const fs::Identity &owner);
	void load_new(const fs::Identity &owner);
	void make_file_system(const fs::Identity &owner);
	void make_dir();
	Refusal execute(const Strings &command, unsigned int patience);
	Refusal open(const std::string &folder);
	void close();
	bool remount(unsigned long flags);
	/* Removes the root, and waits for its space until that @is_all. */
	fs::Space space_when_empty(const std::function<bool(const fs::Space &)> &is_all);

	Link &link_;
	Agent agent_{link_};
	RemoteFiles files_{agent_};
	std::string dir_;
	bool is_ctfs_ = false;
	std::vector<Strings> format_, mount_, unmount_, guest_fscks_;
	std::vector<HostFsck> host_fscks_;
	std::optional<Traits> traits_;
	std::optional<uint64_t> has_dir_, mounted_, opened_; /* in which life of the guest */
};

} // namespace crashgen::guest
