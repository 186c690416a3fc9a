// SPDX-License-Identifier: MIT
#include "linux_fs.h"

#include "host.h"
#include "tree.h"

#include <fstream>

namespace crashgen::fs {
namespace {

std::string made_directory(const std::string &path)
{
	if (mkdir(path.c_str(), 0755))
		host::fail(errno, "cannot make " + path);
	return path;
}

void unsettle(int fd)
{
	const timespec times[2] = {{0, UTIME_OMIT}, {unsettled_mtime, 0}};

	utimensat(AT_FDCWD, host::name_of(fd).c_str(), times, 0);
}

/* -1 if @fd is not open. */
off_t size_of(int fd)
{
	struct stat status{};

	return ::fstat(fd, &status) ? -1 : status.st_size;
}

bool is_mapped(const char *map, uint64_t id)
{
	std::ifstream ranges(map);

	if (!ranges)
		return true;
	for (uint64_t first = 0, outside = 0, count = 0; ranges >> first >> outside >> count;)
		if (id >= first && id - first < count)
			return true;
	return false;
}

} // namespace

bool is_mapped_uid(uid_t uid)
{
	return is_mapped("/proc/self/uid_map", uid);
}

bool is_mapped_gid(gid_t gid)
{
	return is_mapped("/proc/self/gid_map", gid);
}

LinuxFs::LinuxFs(const Scratch &scratch)
	: Directory(made_directory(scratch.path() + "/root")), root_path_(scratch.path() + "/root")
{
}

int64_t LinuxFs::checked(int64_t result) const
{
	if (result >= 0)
		return result;
	for (const int error : {ENOSPC, EDQUOT, EIO, ENOMEM, EMFILE, ENFILE, EOPNOTSUPP, EROFS})
		if (errno == error)
			host::fail(error);
	return -errno;
}

int LinuxFs::open(Path path, int flags, mode_t mode)
{
	const bool is_new =
		ranges_.knows_any_file() && creates(flags) && (!(flags & O_CREAT) || !find(path));
	const int fd = Directory::open(path, flags, mode);

	if (fd >= 0 && is_new)
		ranges_.note_created(fd);
	else if (fd >= 0 && (flags & O_TRUNC))
		ranges_.note_shrunk(fd);
	return fd;
}

int64_t LinuxFs::write(int fd, const void *buf, size_t len)
{
	return host::whole(Directory::write(fd, buf, len), len);
}

int64_t LinuxFs::pwrite(int fd, const void *buf, size_t len, off_t offset)
{
	return host::whole(Directory::pwrite(fd, buf, len, offset), len);
}

void LinuxFs::note_resized(int fd, off_t old_size, off_t size)
{
	if (size == old_size)
		unsettle(fd);
	if (size <= old_size)
		ranges_.note_shrunk(fd);
}

int LinuxFs::ftruncate(int fd, off_t size)
{
	const off_t old_size = size_of(fd);
	const int result = Directory::ftruncate(fd, size);

	if (!result)
		note_resized(fd, old_size, size);
	return result;
}

int LinuxFs::truncate(Path path, off_t size)
{
	const Descriptor file = find(path);
	const off_t old_size = size_of(file.get());
	const int result = Directory::truncate(path, size);

	if (!result)
		note_resized(file.get(), old_size, size);
	return result;
}

int LinuxFs::fallocate(int fd, int mode, off_t offset, off_t len)
{
	const bool changes_no_byte = !(mode & ~FALLOC_FL_KEEP_SIZE) || offset >= size_of(fd);
	const int result = mode ? ranges_.fallocate(fd, mode, offset, len)
				: Directory::fallocate(fd, 0, offset, len);

	if (!result && changes_no_byte)
		unsettle(fd);
	return result;
}

int LinuxFs::mmap(int fd, size_t len)
{
	const int result = Directory::mmap(fd, len);

	if (!result)
		ranges_.note_mapped(fd);
	unmap_all(); /* No later call can tell whether the mapping is still there. */
	return result;
}

} // namespace crashgen::fs
