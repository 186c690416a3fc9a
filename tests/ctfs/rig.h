// SPDX-License-Identifier: MIT
/* Images and mounts for the tests of ctk and libctu. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <string>

#include <gtest/gtest.h>

#include "ctu_env.h"
#include "ctu_posix.h"

constexpr uint64_t KiB = 1024, MiB = 1024 * KiB, GiB = 1024 * MiB, TiB = 1024 * GiB, page = 4 * KiB;

inline std::mt19937_64 seeded(uint64_t seed)
{
	return std::mt19937_64(seed);
}

/* Bytes that are never zero, and differ by seed and by position. */
inline std::string pattern(uint64_t seed, size_t len)
{
	std::string bytes(len, '\0');

	for (size_t i = 0; i < len; i++)
		bytes[i] = static_cast<char>(1 + (seed * 31 + i + i / 251) % 255);
	return bytes;
}

/* Memory that costs only what is touched. Its first 64 MiB hold junk, as a used device would. */
class Memory {
public:
	explicit Memory(uint64_t bytes)
		: size(bytes), data(static_cast<uint8_t *>(
				       mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)))
	{
		if (data == MAP_FAILED)
			throw std::bad_alloc();
		memset(data, 0xdb, std::min(bytes, 64 * MiB));
	}
	Memory(const Memory &) = delete;
	~Memory() { munmap(data, size); }

	const uint64_t size;
	uint8_t *const data;
};

/* Short forms of libctu's calls, for those that a test expects to work. */
class Calls {
public:
	ctu_fs *fs = nullptr;

	int open(const std::string &path, int flags = O_RDWR | O_CREAT) const
	{
		int fd = ctu_open(fs, path.c_str(), flags, 0644);

		EXPECT_GE(fd, 0) << path;
		return fd;
	}

	void write(int fd, uint64_t offset, const std::string &bytes) const
	{
		EXPECT_EQ(ctu_pwrite(fs, fd, bytes.data(), bytes.size(), offset),
			  static_cast<ssize_t>(bytes.size()));
	}

	std::string read(int fd, uint64_t offset, size_t len) const
	{
		std::string bytes(len, '?');
		ssize_t got = ctu_pread(fs, fd, bytes.data(), len, offset);

		EXPECT_GE(got, 0);
		bytes.resize(got < 0 ? 0 : got);
		return bytes;
	}

	void put(const std::string &path, const std::string &bytes = "") const
	{
		int fd = open(path);

		write(fd, 0, bytes);
		EXPECT_EQ(ctu_close(fs, fd), 0);
	}

	std::string get(const std::string &path) const
	{
		int fd = open(path, O_RDONLY);
		std::string bytes = read(fd, 0, stat(fd).st_size);

		EXPECT_EQ(ctu_close(fs, fd), 0);
		return bytes;
	}

	struct stat stat(int fd) const
	{
		struct stat status = {};

		EXPECT_EQ(ctu_fstat(fs, fd, &status), 0);
		return status;
	}

	ctu_place place(int fd, uint64_t offset = 0) const
	{
		ctu_place found = {};

		EXPECT_EQ(ctu_locate(fs, fd, offset, &found), 0);
		return found;
	}

	struct statfs space() const
	{
		struct statfs found = {};

		EXPECT_EQ(ctu_statfs(fs, &found), 0);
		return found;
	}

	/* The mode, the links and a hash of the bytes of those @paths that exist. */
	std::string describe(std::initializer_list<const char *> paths) const
	{
		std::string text;

		for (const char *path : paths) {
			struct stat status = {};

			if (ctu_lstat(fs, path, &status))
				continue;
			text += path + (" " + std::to_string(status.st_mode) + " " +
					std::to_string(status.st_nlink));
			if (S_ISREG(status.st_mode))
				text += " " + std::to_string(std::hash<std::string>()(get(path)));
			text += '\n';
		}
		return text;
	}

	/* What fsck says, a line a problem. */
	std::string problems() const
	{
		std::string text;
		auto add = [](void *to, const char *problem) {
			*static_cast<std::string *>(to) += std::string(problem) + "\n";
		};
		int err = ctu_check(fs, add, &text, nullptr);

		EXPECT_EQ(err, text.empty() ? 0 : -EUCLEAN);
		return text;
	}
};

/* The host's environment, but for its randomness, so that a failure repeats. */
inline const ctu_env *seeded_env()
{
	static const ctu_env env = [] {
		ctu_env copy = *ctu_env_host();

		copy.random = [](void *, void *buf, size_t len) { memset(buf, 0x5a, len); };
		return copy;
	}();

	return &env;
}

/* A new file system in memory, or else on the device @on, mounted as user 0. */
class MemoryFs : public Calls {
public:
	explicit MemoryFs(uint64_t size, uint32_t mode = CTU_SYNC, uint32_t flags = 0,
			  const char *on = nullptr)
		: image(on ? page : size), device(on)
	{
		static const ctu_identity root = {};
		ctu_mkfs_options mkfs = {};

		mkfs.size = size;
		mkfs.flags = CTU_MKFS_FORCE;
		mkfs.env = options.env = seeded_env();
		mkfs.owner = options.identity = &root;
		options.mode = mode;
		options.flags = flags;
		if ((device ? ctu_mkfs(device, &mkfs, &error)
			    : ctu_mkfs_memory(image.data, &mkfs, &error)) ||
		    mount())
			throw std::runtime_error(error.message);
	}
	~MemoryFs() { crash(); }

	int mount()
	{
		return device ? ctu_mount(device, &options, &fs, &error)
			      : ctu_mount_memory(image.data, image.size, &options, &fs, &error);
	}

	void crash()
	{
		if (fs)
			ctu_abandon(fs);
		fs = nullptr;
	}

	Memory image;
	const char *device;
	ctu_mount_options options = {};
	ctu_error error = {};
};

/* The PM device that a guest's tests may erase; they then use the kmod back end. Else null. */
inline const char *test_device()
{
	return getenv("CTFS_TEST_DEVICE");
}

/* A new file system on the back end under test. */
class NewFs : public MemoryFs {
public:
	explicit NewFs(uint64_t size, uint32_t mode = CTU_SYNC, uint32_t flags = 0)
		: MemoryFs(size, mode, flags, test_device())
	{
	}
};

/* A mount of an image file or device. */
class FileFs : public Calls {
public:
	explicit FileFs(const std::string &path, uint32_t mode = CTU_SYNC, uint32_t flags = 0)
	{
		ctu_mount_options options = {};
		ctu_error error = {};

		options.mode = mode;
		options.flags = flags;
		if (ctu_mount(path.c_str(), &options, &fs, &error))
			throw std::runtime_error(error.message);
	}
	FileFs(const FileFs &) = delete;
	~FileFs() { EXPECT_EQ(ctu_unmount(fs), 0); }
};

/* A path for an image, in a folder that goes with the test; or else @device. */
class ImageFile {
public:
	explicit ImageFile(const char *device = nullptr, const std::string &under = in_memory())
		: folder(under + "ctfs-test-XXXXXX")
	{
		if (!mkdtemp(folder.data()))
			throw std::runtime_error("cannot make " + folder);
		path = device ? device : folder + "/image";
	}
	ImageFile(const ImageFile &) = delete;
	~ImageFile()
	{
		std::error_code ignored;

		std::filesystem::remove_all(folder, ignored);
	}

	static std::string in_memory()
	{
		return access("/dev/shm", W_OK) ? testing::TempDir() : "/dev/shm/";
	}

	int mkfs(uint64_t size, uint32_t flags = 0)
	{
		ctu_mkfs_options options = {};

		options.size = size;
		options.flags = flags;
		options.env = seeded_env();
		return ctu_mkfs(path.c_str(), &options, &error);
	}

	int fsck() { return ctu_fsck(path.c_str(), nullptr, nullptr, &census, &error); }

	std::string bytes() const
	{
		std::ostringstream all;

		all << std::ifstream(path, std::ios::binary).rdbuf();
		return all.str();
	}

	void replace(const std::string &with) const
	{
		std::ofstream(path, std::ios::binary) << with;
	}

	std::string folder, path;
	ctu_error error = {};
	ctu_census census = {};
};
