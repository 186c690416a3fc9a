// SPDX-License-Identifier: MIT
#include "spoil.h"

#include <cstdarg>
#include <set>

extern "C" void *__real_mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset);
extern "C" int __real_open(const char *path, int flags, ...);

namespace {

std::set<uint64_t> spoilt;
struct stat victim;
bool any_listed;

void cover(uintptr_t start, uint64_t len, uint64_t offset, int prot)
{
	static const int empty = memfd_create("spoilt", MFD_CLOEXEC);

	for (uint64_t bad : spoilt) {
		if (bad - offset < len)
			// NOLINTNEXTLINE(performance-no-int-to-ptr): /proc gives it as a number
			__real_mmap(reinterpret_cast<void *>(start + bad - offset), page, prot,
				    MAP_SHARED | MAP_FIXED, empty, 0);
	}
}

void cover_mappings(const std::string &path)
{
	std::ostringstream maps;

	maps << std::ifstream("/proc/self/maps").rdbuf();
	std::istringstream lines(maps.str());
	for (std::string line; std::getline(lines, line);) {
		std::istringstream words(line);
		std::string access, device, inode, name;
		uint64_t start = 0, end = 0, offset = 0;
		char dash = 0;

		words >> std::hex >> start >> dash >> end >> access >> offset >> device >> inode >>
			name;
		if (name == path)
			cover(start, end - start, offset, PROT_READ | PROT_WRITE);
	}
}

/* Writing a sector takes it off the list. The rest of its page is not touched. */
void heal(const std::string &path)
{
	for (uint64_t bad : test_device() ? spoilt : std::set<uint64_t>()) {
		alignas(page) static char sector[512];
		int fd = open(path.c_str(), O_WRONLY | O_DIRECT);

		EXPECT_EQ(pwrite(fd, sector, sizeof(sector), bad + page - 512), 512);
		close(fd);
	}
	spoilt.clear();
	any_listed = false;
}

} // namespace

extern "C" void *__wrap_mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
	void *memory = __real_mmap(addr, len, prot, flags, fd, offset);
	struct stat status = {};

	if (memory != MAP_FAILED && fd >= 0 && !test_device() && !fstat(fd, &status) &&
	    status.st_dev == victim.st_dev && status.st_ino == victim.st_ino)
		cover(reinterpret_cast<uintptr_t>(memory), len, offset, prot);
	return memory;
}

/* Linux counts the bad pages of RAM in /proc/meminfo, and lists those of PM in sysfs. */
// NOLINTNEXTLINE(cert-dcl50-cpp): it stands in for open()
extern "C" int __wrap_open(const char *path, int flags, ...)
{
	const std::string_view name = path;
	va_list args;

	if (any_listed && !test_device() &&
	    (name == "/proc/meminfo" || name.find("/badblocks") != name.npos)) {
		const std::string text =
			name == "/proc/meminfo" ? "HardwareCorrupted: 4 kB\n" : "8 1\n";
		int fd = memfd_create("list", 0);

		EXPECT_GT(pwrite(fd, text.data(), text.size(), 0), 0);
		return fd;
	}
	va_start(args, flags);
	mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
	va_end(args);
	return __real_open(path, flags, mode);
}

SpoiltImage::SpoiltImage(uint32_t log_slots, const std::string &under)
	: ImageFile(test_device(), under)
{
	ctu_mkfs_options options = {};

	options.size = size;
	options.flags = CTU_MKFS_FORCE;
	options.log_slots = log_slots;
	options.env = seeded_env();
	if (ctu_mkfs(path.c_str(), &options, &error) || stat(path.c_str(), &victim))
		throw std::runtime_error(error.message);
}

SpoiltImage::~SpoiltImage()
{
	heal(path);
}

void SpoiltImage::spoil(uint64_t offset, bool listed)
{
	offset -= offset % page;
	spoilt.insert(offset);
	any_listed |= listed;
	if (!test_device()) {
		cover_mappings(path);
		return;
	}
	std::ofstream list("/sys/block/" + std::filesystem::path(path).filename().string() +
			   "/badblocks");
	EXPECT_TRUE(list << (offset + page) / 512 - 1 << " 1\n" << std::flush);
}

std::string SpoiltImage::save()
{
	std::string bytes(size, '\0');

	heal(path);
	EXPECT_TRUE(std::ifstream(path, std::ios::binary).read(bytes.data(), size));
	return bytes;
}

void SpoiltImage::restore(const std::string &bytes)
{
	heal(path);
	int fd = open(path.c_str(), O_WRONLY);

	EXPECT_EQ(pwrite(fd, bytes.data(), size, 0), static_cast<ssize_t>(size));
	EXPECT_EQ(fsync(fd), 0);
	close(fd);
}

std::string SpoiltImage::problems()
{
	std::string text;
	auto add = [](void *to, const char *problem) {
		*static_cast<std::string *>(to) += std::string(problem) + "\n";
	};
	int err = ctu_fsck(path.c_str(), add, &text, &census, &error);

	EXPECT_EQ(err, text.empty() ? 0 : -EUCLEAN) << error.message;
	return text;
}
