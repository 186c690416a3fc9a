// SPDX-License-Identifier: MIT
#include "linux_ranges.h"

#include "directory.h"
#include "scratch.h"

#include <algorithm>
#include <sys/fsuid.h>

namespace crashgen::fs {
namespace {

constexpr int keep_size = FALLOC_FL_KEEP_SIZE, punch_hole = FALLOC_FL_PUNCH_HOLE | keep_size;
constexpr int zero_range = FALLOC_FL_ZERO_RANGE;
constexpr int collapse_range = FALLOC_FL_COLLAPSE_RANGE, insert_range = FALLOC_FL_INSERT_RANGE;

template <typename Result>
Result sure(Result result)
{
	return must(result, scratch_failed);
}

/* In the order of Linux's own checks. */
int refusal(int fd, int mode, off_t offset, off_t len, off_t size)
{
	const int flags = fcntl(fd, F_GETFL);
	const bool shifts = mode == collapse_range || mode == insert_range;

	if (flags < 0 || (flags & O_PATH))
		return -EBADF;
	if (offset < 0 || len <= 0)
		return -EINVAL;
	if (!shifts && mode != punch_hole && (mode & ~(keep_size | zero_range)))
		return -EOPNOTSUPP;
	if ((flags & O_ACCMODE) == O_RDONLY)
		return -EBADF;
	if (shifts &&
	    ((offset | len) % page_size || offset + (mode == collapse_range ? len : 0) >= size))
		return -EINVAL;
	return 0;
}

/*
 * An open file, opened again to be read and written at any offset, whatever its mode. A process
 * that is not root owns every file here. The mode is as before afterwards.
 */
class Editor {
public:
	explicit Editor(int fd) : user_(setfsuid(geteuid())), name_(path_of(fd))
	{
		sure(fstat(fd, &before_));
		sure(chmod(name_.c_str(), S_IRUSR | S_IWUSR));
		file_ = Descriptor(sure(open(name_.c_str(), O_RDWR | O_NOATIME | O_CLOEXEC)));
	}
	~Editor()
	{
		chmod(name_.c_str(), before_.st_mode & 07777);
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
	struct stat before_{};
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
		sure(-1);
	if (to > from)
		std::reverse(pieces.begin(), pieces.end());
	for (const auto &[at, len] : pieces) {
		bytes.resize(len);
		if (sure(pread(fd, bytes.data(), len, at)) != len)
			throw std::system_error(EIO, std::generic_category(), scratch_failed);
		punch(at, len);
		whole(sure(pwrite(fd, bytes.data(), len, at - from + to)), len);
	}
}

} // namespace

int fallocate_like_ext4(int fd, int mode, off_t offset, off_t len, off_t size, uint64_t limit)
{
	const off_t grown = mode == insert_range ? size + len
			    : mode == zero_range ? offset + len
						 : 0;

	if (const int error = refusal(fd, mode, offset, len, size))
		return error;
	if (grown > size && static_cast<uint64_t>(grown) > limit)
		return -EFBIG;
	/* This is the caller's own change of the file, which may cost it its set-id bits. */
	sure(fallocate(fd, keep_size, 0, 1));
	if (mode == keep_size)
		return 0;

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
	return 0;
}

} // namespace crashgen::fs
