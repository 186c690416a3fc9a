// SPDX-License-Identifier: MIT
/*
 * A mistake in a target's table must end neither as a pass nor as a crash bug. Commands that mount
 * a tmpfs would pass, as nothing is ever in flight, and a mount that formats would lose every file.
 * So before its first use a target has to keep one file, with no crash. That also shows its traits.
 */
#include "volume.h"

#include "fs/content.h"
#include "support/keys.h"

namespace crashgen::guest {
namespace {

constexpr const char *proof_file = "/proof";

[[noreturn]] void disprove(const std::string &why)
{
	throw std::runtime_error("the target " + why);
}

std::string proof_bytes()
{
	std::string bytes(fs::page_size + 100, '\0');

	fs::fill_pattern(reinterpret_cast<uint8_t *>(bytes.data()), bytes.size(), 0, 1);
	return bytes;
}

/* Says whether the file system has fallocate. */
bool write_proof(fs::FileSystem &files)
{
	const std::string bytes = proof_bytes();
	const int fd = fs::usable(files.open(proof_file, O_RDWR | O_CREAT | O_EXCL, 0600), "create",
				  proof_file);

	fs::usable(files.pwrite(fd, bytes.data(), bytes.size(), 0), "write", proof_file);

	const int allocated = files.fallocate(fd, 0, 0, 1);

	fs::usable(files.fsync(fd), "fsync", proof_file);
	fs::usable(files.close(fd), "close", proof_file);
	fs::usable(files.sync(), "sync", "/");
	return allocated != -EOPNOTSUPP && allocated != -ENOSYS;
}

bool holds_proof(fs::FileSystem &files)
{
	std::string bytes = proof_bytes() + "more";
	const int fd = files.open(proof_file, O_RDONLY, 0);

	if (fd < 0)
		return false;
	bytes.resize(std::max<int64_t>(files.pread(fd, bytes.data(), bytes.size(), 0), 0));
	files.close(fd);
	return bytes == proof_bytes();
}

bool is_same_space(const fs::Space &one, const fs::Space &other)
{
	return one.free_blocks == other.free_blocks && one.free_inodes == other.free_inodes;
}

} // namespace

class Volume::Proof {
public:
	Proof(Volume &volume, const fs::Identity &owner) : volume_(volume), owner_(owner) {}

	Traits run();

private:
	void mount();
	void unmount();
	void keep_a_file();
	void serve_a_write();
	void measure_space();
	bool grows_by(const std::function<int(int, off_t)> &call);
	Sight look_at(const std::string &path);
	size_t device_hash() const;

	Volume &volume_;
	const fs::Identity &owner_;
	RemoteFiles &files_ = volume_.files();
	Keys keys_{volume_.link_.description()};
	Traits traits_;
};

Sight Volume::Proof::look_at(const std::string &path)
{
	Sight sight{};

	volume_.agent_.call(Request::look_at, path, Taken{&sight, sizeof(sight)});
	return sight;
}

size_t Volume::Proof::device_hash() const
{
	return std::hash<std::string_view>()(
		{reinterpret_cast<const char *>(volume_.link_.device()),
		 volume_.link_.device_size()});
}

void Volume::Proof::mount()
{
	if (const auto refusal = volume_.mount())
		disprove("does not mount what it has unmounted: mount gives " + *refusal);
	if (const auto refusal = volume_.open_root())
		disprove("loses a synced folder between unmount and mount, with no crash (" +
			 *refusal +
			 "). Either it does not store to the device, or its `mount` formats it, as "
			 "NOVA's -o init does: such a command belongs in `format`");
}

void Volume::Proof::unmount()
{
	if (const auto refusal = volume_.unmount())
		disprove("does not unmount: that gives " + *refusal);
}

void Volume::Proof::keep_a_file()
{
	const uint64_t beneath = look_at(volume_.dir_).device;
	const bool in_library = keys_.flag("in_library");
	const size_t before = device_hash();

	mount();
	if (!in_library && look_at(volume_.dir_).device == beneath)
		disprove("mounts nothing on " + volume_.dir_);
	traits_.allocates = write_proof(files_);

	const Sight file = look_at(volume_.root() + proof_file);

	if (keys_.flag("dax") && file.tells_dax && !file.is_dax)
		disprove("is to have DAX, but the kernel reports none for its files");
	traits_.rests = !volume_.agent_.needs_server() && !in_library &&
			volume_.guest_fscks_.empty() && volume_.has_fsck() &&
			volume_.passes_fsck_at_rest();
	unmount();
	if (!in_library && look_at(volume_.dir_).device != beneath)
		disprove("does not unmount: its `cleanup` leaves " + volume_.dir_ + " mounted");
	if (device_hash() == before)
		disprove("does not store to the device: a synced file has changed none of its "
			 "bytes");
	if (const auto problem = volume_.fsck())
		disprove("has an fsck that is not content with a sound file system: " + *problem);
	mount();
	if (!holds_proof(files_))
		disprove("loses a synced file between unmount and mount, with no crash");
}

/* The dynamic linker only warns of a library that it cannot load. */
void Volume::Proof::serve_a_write()
{
	constexpr const char *path = "/served";
	const std::string bytes = proof_bytes();
	Agent &agent = volume_.agent_;
	bool serves = false;

	if (agent.watch_library() != Preloaded::unknown)
		return;

	const int fd = fs::usable(files_.open(path, O_RDWR | O_CREAT, 0600), "create", path);

	for (const off_t offset : {off_t{-1}, static_cast<off_t>(bytes.size()), off_t{0}}) {
		fs::usable(offset < 0 ? files_.write(fd, bytes.data(), bytes.size())
				      : files_.pwrite(fd, bytes.data(), bytes.size(), offset),
			   "write", path);
		serves |= agent.maker() == Maker::library;
	}
	if (!serves)
		disprove("has a preloaded library that did not load, or that stands in for no call "
			 "on "
			 "files. This would be a test of the file system beneath it");
}

/*
 * A library may abort in a call that it lacks, or leave it to the file system beneath, where it
 * does not change the size that the library keeps. The probe would then fail every state. A
 * workload that makes the call still reports it.
 */
bool Volume::Proof::grows_by(const std::function<int(int, off_t)> &call)
{
	const std::string bytes = proof_bytes();
	const auto size = static_cast<off_t>(2 * bytes.size());
	bool grows = false;

	volume_.load_new(owner_);
	mount();
	try {
		const int fd = files_.open(proof_file, O_RDWR | O_CREAT, 0600);

		files_.pwrite(fd, bytes.data(), bytes.size(), 0);
		grows = call(fd, size) == 0 && files_.lseek(fd, 0, SEEK_END) == size;
	} catch (const fs::Broken &) {
		grows = false;
	}
	unmount();
	return grows;
}

/* With that file's mount. Space that a second file takes for good as well is a leak, and no trait.
 */
void Volume::Proof::measure_space()
{
	const auto empty_as = [&](const fs::Space &wanted) {
		fs::usable(files_.unlink(proof_file), "unlink", proof_file);
		return volume_.space_when_empty(
			[&](auto &now) { return is_same_space(now, wanted); });
	};
	const fs::Space once = empty_as(traits_.most_free);

	traits_.least_free = traits_.most_free;
	if (is_same_space(once, traits_.most_free))
		return;
	fs::usable(files_.mkdir(root_name, 0755), "mkdir", "/");
	volume_.open_root();
	write_proof(files_);
	if (is_same_space(empty_as(once), once)) {
		traits_.least_free = once;
		if (once.free_blocks > traits_.most_free.free_blocks)
			std::swap(traits_.least_free.free_blocks, traits_.most_free.free_blocks);
		if (once.free_inodes > traits_.most_free.free_inodes)
			std::swap(traits_.least_free.free_inodes, traits_.most_free.free_inodes);
	}
}

Traits Volume::Proof::run()
{
	traits_.counts_space = !keys_.flag("shared_space");
	volume_.load_new(owner_);
	volume_.set_clock(Era::run);
	if (traits_.counts_space) {
		mount();
		traits_.most_free = volume_.space_when_empty([](auto &) { return false; });
		unmount();
		volume_.load_new(owner_);
	}
	keep_a_file();
	if (traits_.counts_space)
		measure_space();
	unmount();
	if (volume_.agent_.needs_server() && !volume_.is_ctfs_) {
		volume_.load_new(owner_);
		mount();
		serve_a_write();
		unmount();
		traits_.allocates = grows_by(
			[&](int fd, off_t size) { return files_.fallocate(fd, 0, 0, size); });
		traits_.truncates =
			grows_by([&](int fd, off_t size) { return files_.ftruncate(fd, size); });
	}
	return traits_;
}

Traits Volume::prove(const fs::Identity &owner)
{
	return Proof(*this, owner).run();
}

} // namespace crashgen::guest
