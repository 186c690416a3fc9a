// SPDX-License-Identifier: MIT
#include "step.h"

#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <utility>

namespace crashgen::fs {
namespace {

/* The step's flags are those of flock(). */
struct flock lock_of(const Step &step)
{
	struct flock range{};

	range.l_type = step.flags == LOCK_SH ? F_RDLCK : step.flags == LOCK_EX ? F_WRLCK : F_UNLCK;
	range.l_whence = SEEK_SET;
	range.l_start = step.offset;
	range.l_len = step.length;
	return range;
}

size_t room_for(const Step &step)
{
	return step.length + step.pieces.size() + 1;
}

/* The pieces of a step, or its one length. A byte of poison parts them, so no two pass for one. */
struct Vectors {
	iovec all[most_pieces]{};
	int count = 0;

	Vectors(const Step &step, uint8_t *memory)
	{
		if (step.pieces.empty())
			all[count++] = {memory, static_cast<size_t>(step.length)};
		for (const int64_t piece : step.pieces) {
			all[count++] = {memory, static_cast<size_t>(piece)};
			memory += piece + 1;
		}
	}
};

} // namespace

#define NAME(name) #name,
constexpr const char *op_names[] = {STEP_OPS(NAME)};
#undef NAME

const char *name_of(Op op)
{
	return op_names[static_cast<size_t>(op)];
}

Op op_named(const std::string &name)
{
	const auto *found = std::find(std::begin(op_names), std::end(op_names), name);

	if (found == std::end(op_names))
		throw std::logic_error("there is no step " + name);
	return static_cast<Op>(found - op_names);
}

uint64_t Step::blocks() const
{
	if ((!has_data() && op != Op::fallocate && op != Op::mmap) || length <= 0)
		return 1;
	return (length + 2 * page_size - 2) / page_size;
}

bool StepResult::admits(const StepResult &found) const
{
	return value == found.value && data == found.data && attributes.admit(found.attributes) &&
	       text == found.text;
}

StepResult Stepper::run(const Step &step)
{
	StepResult result;

	result.value = dispatch(step, result);
	if (step.then_close && fd(step.slot) >= 0)
		if (const int error = close(step.slot); error && result.value >= 0)
			result.value = error;
	return result;
}

void Stepper::skip(const Step &step)
{
	if (step.opens() || step.then_close)
		close(step.slot);
}

int Stepper::close(int slot)
{
	return fs_.close(std::exchange(fds_.at(slot), -1));
}

bool Stepper::holds_nothing() const
{
	return !has_mapped_ && std::all_of(fds_.begin(), fds_.end(), [](int fd) { return fd < 0; });
}

uint64_t Stepper::position(const Step &step)
{
	struct stat status{};

	if (step.writes() && ((!step.pieces.empty() && (step.flags & RWF_APPEND)) ||
			      (appending_.at(step.slot) && *appending_.at(step.slot))))
		return fs_.fstat(fd(step.slot), &status) ? 0 : status.st_size;
	if (step.op == Op::pwrite || step.op == Op::pread || step.op == Op::store)
		return std::max<int64_t>(step.offset, 0);
	return std::max<int64_t>(fs_.lseek(fd(step.slot), 0, SEEK_CUR), 0);
}

void Stepper::aim(Step &step)
{
	if (step.has_data() || step.op == Op::read || step.op == Op::pread)
		step.origin = position(step);
}

Need Stepper::need_of(const Step &step)
{
	struct stat status{};

	switch (step.op) {
	case Op::open:
		return creates(step.flags) ? Need::space : Need::nothing;
	case Op::fallocate:
		return step.has_mode(FALLOC_FL_PUNCH_HOLE) ? Need::nothing : Need::space;
	case Op::write:
	case Op::pwrite:
	case Op::store:
	case Op::mkdir:
	case Op::link:
	case Op::flink:
	case Op::symlink:
		return Need::space;
	case Op::rename:
		return step.dir && (step.flags & RENAME_EXCHANGE) ? Need::nothing : Need::space;
	case Op::truncate:
	case Op::ftruncate:
		if (step.op == Op::truncate ? fs_.fstatat(at(step), &status, 0)
					    : fs_.fstat(fd(step.slot), &status))
			return Need::nothing;
		return step.offset > status.st_size ? Need::reserve : Need::nothing;
	default:
		return Need::nothing;
	}
}

/* A shift touches its whole file. In one that is mapped, it fills holes and takes a copy too. */
uint64_t Stepper::blocks_of(const Step &step)
{
	struct stat status{};

	if (!step.shifts() || fs_.fstat(fd(step.slot), &status))
		return step.blocks();
	if (has_mapped_)
		return 2 * pages_for(status.st_size + step.length);
	return status.st_blocks / (page_size / 512) + 1;
}

int64_t Stepper::read(const Step &step, StepResult &result)
{
	std::vector<uint8_t> buffer(room_for(step), poison);
	const Vectors vectors(step, buffer.data());
	const int file = fd(step.slot);
	const bool own = step.op == Op::read;
	const int64_t got = !step.pieces.empty() ? fs_.preadv(file, vectors.all, vectors.count,
							      own ? -1 : step.offset)
			    : own ? fs_.read(file, buffer.data(), step.length)
				  : fs_.pread(file, buffer.data(), step.length, step.offset);
	size_t left = std::max<int64_t>(got, 0);

	result.data = Content(step.origin);
	for (int i = 0; i < vectors.count; i++) {
		const size_t len = std::min(left, vectors.all[i].iov_len);

		result.data.add(static_cast<uint8_t *>(vectors.all[i].iov_base), len);
		left -= len;
	}
	return got;
}

int64_t Stepper::write(const Step &step)
{
	const auto buffer = buffers_.emplace(buffers_.end(), room_for(step), poison);
	uint8_t *data = buffer->data();
	const Vectors vectors(step, data);
	const int file = fd(step.slot);
	const bool own = step.op == Op::write;
	uint64_t at = step.origin;

	for (int i = 0; i < vectors.count; at += vectors.all[i++].iov_len)
		fill_pattern(static_cast<uint8_t *>(vectors.all[i].iov_base),
			     vectors.all[i].iov_len, at, step.pattern);

	const int64_t done = !step.pieces.empty() ? fs_.pwritev(file, vectors.all, vectors.count,
								own ? -1 : step.offset, step.flags)
			     : step.op == Op::store
				     ? fs_.store(file, data, step.length, step.offset)
			     : own ? fs_.write(file, data, step.length)
				   : fs_.pwrite(file, data, step.length, step.offset);

	buffers_.erase(buffer);
	return done;
}

/* Reads a file by way of SEEK_DATA and SEEK_HOLE. Where holes lie is its own business. */
int64_t Stepper::scan(int fd, Content &data)
{
	const int64_t position = fs_.lseek(fd, 0, SEEK_CUR);
	struct stat status{};
	uint8_t bytes[page_size];

	if (const int64_t error = fs_.pread(fd, bytes, 1, 0); error < 0)
		return error;
	if (const int error = fs_.fstat(fd, &status))
		return error;
	for (int64_t at = 0, start = 0; (start = fs_.lseek(fd, at, SEEK_DATA)) != -ENXIO;) {
		const int64_t hole = fs_.lseek(fd, start, SEEK_HOLE);

		if (start < at || hole <= start || hole > status.st_size)
			return -EIO;
		data.add_zeros(start - at);
		for (at = start; at < hole;) {
			const int64_t got =
				fs_.pread(fd, bytes, std::min<int64_t>(hole - at, page_size), at);

			if (got <= 0)
				return got ? got : -EIO;
			data.add(bytes, got);
			at += got;
		}
	}
	data.add_zeros(status.st_size - data.size());
	return std::min<int64_t>(fs_.lseek(fd, position, SEEK_SET), 0);
}

int Stepper::setfl(const Step &step)
{
	const int result = fs_.setfl(fd(step.slot), step.flags);

	if (!result)
		*appending_.at(step.slot) = step.flags & O_APPEND;
	return result;
}

int64_t Stepper::list(const Step &step, StepResult &result)
{
	std::vector<Name> names;

	fs_.lseek(fd(step.slot), 0, SEEK_SET);

	/* Room for the longest name, and little more. */
	const int value = step.op == Op::list ? fs_.list(fd(step.slot), names)
					      : fs_.list_by(fd(step.slot), names, 320);

	/* At its end, ext4 leaves an offset so large that a read gives EINVAL, not EISDIR. */
	fs_.lseek(fd(step.slot), 0, SEEK_SET);
	std::sort(names.begin(), names.end());
	for (const Name &name : names)
		result.text += name.name + "/" + std::to_string(name.type) + " ";
	return value;
}

int64_t Stepper::dispatch(const Step &step, StepResult &result)
{
	struct statfs space{};
	int value = 0;

	switch (step.op) {
	case Op::open:
	case Op::dup:
		return open(step);
	case Op::getfl:
		value = fs_.getfl(fd(step.slot));
		return value < 0 ? value : value & (O_ACCMODE | O_APPEND | O_SYNC | O_PATH);
	case Op::setfl:
		return setfl(step);
	case Op::flock:
		/* A mapping keeps a lock too, and the oracle maps nothing. So conflicts may differ.
		 */
		value = fs_.flock(fd(step.slot), step.flags | LOCK_NB);
		return value == -EWOULDBLOCK ? 0 : value;
	case Op::setlk:
		return fs_.setlk(fd(step.slot), lock_of(step));
	case Op::scan:
		return scan(fd(step.slot), result.data);
	case Op::fpath:
		return fs_.file_path(fd(step.slot), result.text);
	case Op::getcwd:
		return fs_.directory_path(fd(step.slot), result.text);
	case Op::statfs:
		value = fs_.statfs(&space);
		return value ? value : space.f_namelen;
	case Op::limit:
		fs_.set_size_limit(step.offset);
		return 0;
	case Op::close:
		return step.flags == FD_CLOEXEC ? fs_.exec(std::exchange(fds_.at(step.slot), -1))
						: close(step.slot);
	case Op::read:
	case Op::pread:
		return read(step, result);
	case Op::write:
	case Op::pwrite:
		return write(step);
	case Op::lseek:
		return fs_.lseek(fd(step.slot), step.offset, step.flags);
	case Op::fstat:
	case Op::stat:
	case Op::lstat:
		return stat(step, result);
	case Op::ftruncate:
		return fs_.ftruncate(fd(step.slot), step.offset);
	case Op::fallocate:
		return fs_.fallocate(fd(step.slot), step.flags, step.offset, step.length);
	case Op::flink:
		return fs_.linkat({fd(step.slot), ""}, other_at(step), AT_EMPTY_PATH);
	case Op::fsync:
		return fs_.fsync(fd(step.slot));
	case Op::fdatasync:
		return fs_.fdatasync(fd(step.slot));
	case Op::mmap:
		has_mapped_ = true;
		return fs_.mmap(fd(step.slot), step.length);
	case Op::store:
		has_mapped_ = true;
		return write(step);
	case Op::msync:
		has_mapped_ = true;
		return fs_.msync(fd(step.slot), step.offset, step.length);
	case Op::munmap:
		return fs_.munmap(fd(step.slot));
	case Op::sync:
		return fs_.sync();
	case Op::mkfs:
	case Op::mount:
	case Op::unmount:
	case Op::resume:
		for (int slot = 0; slot < slot_count; slot++)
			if (fd(slot) >= 0)
				close(slot);
		fs_.set_size_limit(no_limit);
		return 0;
	case Op::list:
	case Op::getdents:
		return list(step, result);
	case Op::readlink:
		return readlink(step, result);
	default:
		return step.dir ? from_directory(step) : from_root(step);
	}
}

std::optional<Violation> judge_no_space(const std::string &call, Need need, uint64_t blocks,
					Space before, Space after)
{
	const auto show = [](Space space) {
		return std::to_string(space.available_blocks) + " blocks and " +
		       std::to_string(space.free_inodes) + " inodes free";
	};

	if (need == Need::nothing)
		return Violation{"enospc", call + " works however full the image is",
				 "it gives ENOSPC"};
	if (need == Need::reserve ? before.available_blocks > 0 : !before.is_short_of(blocks))
		return Violation{"enospc", call + " has room, as statfs shows " + show(before),
				 "it gives ENOSPC"};
	if (!after.shared &&
	    (after.free_blocks < before.free_blocks || after.free_inodes < before.free_inodes))
		return Violation{"enospc", call + " gives ENOSPC and leaves " + show(before),
				 "it leaves " + show(after)};
	return std::nullopt;
}

} // namespace crashgen::fs
