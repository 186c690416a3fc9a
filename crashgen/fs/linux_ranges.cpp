// SPDX-License-Identifier: MIT
#include "linux_ranges.h"

#include "host.h"
#include "scratch.h"

#include <algorithm>
#include <sys/fsuid.h>

namespace crashgen::fs {
namespace {

using host::sure;

constexpr int keep_size = FALLOC_FL_KEEP_SIZE, punch_hole = FALLOC_FL_PUNCH_HOLE | keep_size;
constexpr int zero_range = FALLOC_FL_ZERO_RANGE;
constexpr int collapse_range = FALLOC_FL_COLLAPSE_RANGE, insert_range = FALLOC_FL_INSERT_RANGE;

struct stat status_of(int fd)
{
	struct stat status{};

	sure(fstat(fd, &status));
	return status;
}

/* In the order of Linux's own checks. */
int refusal(int fd, int mode, off_t offset, off_t len)
{
	const int flags = fcntl(fd, F_GETFL);
	const bool shifts = mode == collapse_range || mode == insert_range;

	if (flags < 0)
		return -EBADF;
	if (offset < 0 || len <= 0)
		return -EINVAL;
	if (!shifts && mode != punch_hole && (mode & ~(keep_size | zero_range)))
		return -EOPNOTSUPP;
	if ((flags & O_ACCMODE) == O_RDONLY)
		return -EBADF;
	if (shifts && ((offset | len) % page_size ||
		       offset + (mode == collapse_range ? len : 0) >= status_of(fd).st_size))
		return -EINVAL;
	return 0;
}

/*
 * An open file, opened again to be read and written at any offset, whatever its mode. A process
 * that is not root owns every file here. The mode is as before afterwards.
 */
class Editor {
public:
	explicit Editor(int fd)
		: user_(setfsuid(geteuid())), name_(host::name_of(fd)),
		  mode_(status_of(fd).st_mode & 07777)
	{
		sure(chmod(name_.c_str(), S_IRUSR | S_IWUSR));
		file_ = Descriptor(sure(open(name_.c_str(), O_RDWR | O_NOATIME | O_CLOEXEC)));
	}
	Editor(const Editor &) = delete;
	Editor &operator=(const Editor &) = delete;
	~Editor()
	{
		chmod(name_.c_str(), mode_);
		setfsuid(user_);
	}

	void punch(off_t offset, off_t len)
	{
		sure(fallocate(file_.get(), punch_hole, offset, len));
	}
	void resize(off_t size) { sure(ftruncate(file_.get(), size)); }
	/* Moves all the data from @from on to @to, over a hole, and leaves holes behind. */
	void move(off_t from, off_t to);
	void touch()
	{
		const timespec times[2] = {{0, UTIME_OMIT}, {0, UTIME_NOW}};

		sure(futimens(file_.get(), times));
	}

private:
	uid_t user_;
	std::string name_;
	mode_t mode_;
	Descriptor file_;
};

void Editor::move(off_t from, off_t to)
{
	constexpr off_t longest = 256 << 10;
	const int fd = file_.get();
	std::vector<std::pair<off_t, off_t>> pieces;
	std::vector<char> bytes;

	for (off_t at = from; (at = lseek(fd, at, SEEK_DATA)) >= 0;)
		for (const off_t hole = sure(lseek(fd, at, SEEK_HOLE)); at < hole;)
			at += pieces.emplace_back(at, std::min(hole - at, longest)).second;
	if (errno != ENXIO)
		host::fail(errno);
	if (to > from)
		std::reverse(pieces.begin(), pieces.end());
	for (const auto &[at, len] : pieces) {
		bytes.resize(len);
		if (sure(pread(fd, bytes.data(), len, at)) != len)
			host::fail(EIO);
		punch(at, len);
		host::whole(sure(pwrite(fd, bytes.data(), len, at - from + to)), len);
	}
}

void edit(int fd, int mode, off_t offset, off_t len, off_t size)
{
	Editor file(fd);

	if (mode == insert_range) {
		file.move(offset, offset + len);
		file.resize(size + len);
	} else {
		file.punch(offset, len);
	}
	if (mode == collapse_range) {
		file.move(offset + len, offset);
		file.resize(size - len);
	}
	if (mode == zero_range)
		file.resize(std::max(size, offset + len));
	file.touch();
}

} // namespace

int LinuxRanges::fallocate(int fd, int mode, off_t offset, off_t len)
{
	if (const int error = refusal(fd, mode, offset, len))
		return error;

	const struct stat before = status_of(fd);

	/* This is the caller's own change of the file, which may cost it its set-id bits. */
	sure(::fallocate(fd, keep_size, 0, 1));
	if (mode != keep_size)
		edit(fd, mode, offset, len, before.st_size);
	note_range(before, mode, offset, offset + len);
	return 0;
}

void LinuxRanges::note_range(const struct stat &before, int mode, uint64_t offset, uint64_t end)
{
	File &file = files_[before.st_ino];
	std::set<uint64_t> &kept = file.kept;
	const uint64_t inside = pages_for(before.st_size), pages = (end - offset) / page_size;

	kept.erase(kept.begin(), kept.lower_bound(inside));
	if (mode == collapse_range || mode == insert_range) {
		/* The pages of a mapped file stay where they are, so it is promised none. */
		for (const uint64_t page : std::exchange(kept, {}))
			if (!file.mapped)
				kept.insert(mode == insert_range ? page + pages : page - pages);
	} else if (mode == punch_hole) {
		if (pages_for(offset) < end / page_size)
			kept.erase(kept.lower_bound(pages_for(offset)),
				   kept.lower_bound(end / page_size));
	} else if (mode & keep_size) {
		for (uint64_t page = std::max(inside, offset / page_size); page < pages_for(end);
		     page++)
			kept.insert(page);
	}
}

uint64_t LinuxRanges::kept_pages(const struct stat &status) const
{
	const auto file = files_.find(status.st_ino);

	if (file == files_.end())
		return 0;

	const std::set<uint64_t> &kept = file->second.kept;

	return std::distance(kept.lower_bound(pages_for(status.st_size)), kept.end());
}

void LinuxRanges::note_created(int fd)
{
	if (knows_any_file())
		files_.erase(status_of(fd).st_ino);
}

void LinuxRanges::note_shrunk(int fd)
{
	if (knows_any_file())
		files_[status_of(fd).st_ino].kept.clear();
}

void LinuxRanges::note_mapped(int fd)
{
	files_[status_of(fd).st_ino].mapped = true;
}

} // namespace crashgen::fs
