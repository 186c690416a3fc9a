// SPDX-License-Identifier: MIT
#include "step.h"

#include <algorithm>
#include <cerrno>
#include <utility>

namespace crashgen::fs {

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
	if (step.op == Op::open || step.then_close)
		close(step.slot);
}

int Stepper::close(int slot)
{
	return fs_.close(std::exchange(fds_.at(slot), -1));
}

uint64_t Stepper::position(const Step &step)
{
	struct stat status{};

	if (step.writes() && appending_.at(step.slot))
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
	case Op::rename:
		return Need::space;
	case Op::truncate:
	case Op::ftruncate:
		if (step.op == Op::truncate ? fs_.stat(step.path, &status)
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
	std::vector<uint8_t> buffer(step.length + 1, poison);
	const int64_t got =
		step.op == Op::read
			? fs_.read(fd(step.slot), buffer.data(), step.length)
			: fs_.pread(fd(step.slot), buffer.data(), step.length, step.offset);

	result.data = Content(step.origin);
	result.data.add(buffer.data(), std::clamp<int64_t>(got, 0, step.length));
	return got;
}

int64_t Stepper::write(const Step &step)
{
	const auto buffer = buffers_.emplace(buffers_.end(), step.length + 1);
	uint8_t *data = buffer->data();
	const int file = fd(step.slot);

	fill_pattern(data, step.length, step.origin, step.pattern);

	const int64_t done = step.op == Op::store ? fs_.store(file, data, step.length, step.offset)
			     : step.op == Op::write
				     ? fs_.write(file, data, step.length)
				     : fs_.pwrite(file, data, step.length, step.offset);

	buffers_.erase(buffer);
	return done;
}

int64_t Stepper::stat(const Step &step, StepResult &result)
{
	struct stat status{};
	const int value = step.op == Op::fstat  ? fs_.fstat(fd(step.slot), &status)
			  : step.op == Op::stat ? fs_.stat(step.path, &status)
						: fs_.lstat(step.path, &status);

	if (!value)
		result.attributes = Attributes::of(status, times_);
	return value;
}

int64_t Stepper::list(const Step &step, StepResult &result)
{
	std::vector<Name> names;

	fs_.lseek(fd(step.slot), 0, SEEK_SET);

	const int value = fs_.list(fd(step.slot), names);

	/* At its end, ext4 leaves an offset so large that a read gives EINVAL, not EISDIR. */
	fs_.lseek(fd(step.slot), 0, SEEK_SET);
	std::sort(names.begin(), names.end());
	for (const Name &name : names)
		result.text += name.name + "/" + std::to_string(name.type) + " ";
	return value;
}

int64_t Stepper::dispatch(const Step &step, StepResult &result)
{
	int64_t value = 0;

	switch (step.op) {
	case Op::open:
		if (fd(step.slot) >= 0)
			close(step.slot);
		value = fs_.open(step.path, step.flags, step.mode);
		fds_.at(step.slot) = static_cast<int>(std::max<int64_t>(value, -1));
		appending_.at(step.slot) = step.flags & O_APPEND;
		return std::min<int64_t>(value, 0);
	case Op::close:
		return close(step.slot);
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
		return fs_.flink(fd(step.slot), step.other);
	case Op::fsync:
		return fs_.fsync(fd(step.slot));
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
		return 0;
	case Op::list:
		return list(step, result);
	case Op::truncate:
		return fs_.truncate(step.path, step.offset);
	case Op::mkdir:
		return fs_.mkdir(step.path, step.mode);
	case Op::rmdir:
		return fs_.rmdir(step.path);
	case Op::link:
		return fs_.link(step.path, step.other);
	case Op::symlink:
		return fs_.symlink(step.other, step.path);
	case Op::readlink:
		result.text.resize(step.length);
		value = fs_.readlink(step.path, result.text.data(), step.length);
		result.text.resize(std::clamp<int64_t>(value, 0, step.length));
		return value;
	case Op::unlink:
		return fs_.unlink(step.path);
	case Op::rename:
		return fs_.rename(step.path, step.other);
	case Op::exchange:
		return fs_.exchange(step.path, step.other);
	case Op::chmod:
		return fs_.chmod(step.path, step.mode);
	case Op::chown:
		return fs_.chown(step.path, step.uid, step.gid);
	case Op::utimens:
		return fs_.utimens(step.path, step.times.data());
	}
	return -ENOSYS;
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
