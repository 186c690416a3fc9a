// SPDX-License-Identifier: MIT
/* The steps that take a path. Each has a plain form and an *at form, and a target may have both. */
#include "step.h"

#include <algorithm>
#include <cstdio>
#include <utility>

namespace crashgen::fs {

At Stepper::at(const Step &step) const
{
	const int slot = step.dir.value_or(root_slot);

	return {slot == root_slot ? At::root : fd(slot), step.on_dir ? nullptr : step.path.c_str()};
}

At Stepper::other_at(const Step &step) const
{
	return {step.other_dir == root_slot ? At::root : fd(step.other_dir), step.other.c_str()};
}

int Stepper::open(const Step &step)
{
	/* What the slot held is closed first, unless the step starts there. */
	if (fd(step.slot) >= 0 && step.dir != step.slot)
		close(step.slot);

	const int made = step.op == Op::dup ? fs_.dup(at(step).dir)
			 : step.dir         ? fs_.openat(at(step), step.flags, step.mode)
					    : fs_.open(step.path, step.flags, step.mode);

	if (fd(step.slot) >= 0)
		close(step.slot);
	fds_.at(step.slot) = std::max(made, -1);
	appending_.at(step.slot) = step.op == Op::dup
					   ? appending_.at(step.dir.value_or(step.slot))
					   : std::make_shared<bool>(step.flags & O_APPEND);
	return std::min(made, 0);
}

int64_t Stepper::stat(const Step &step, StepResult &result)
{
	struct stat status{};
	const int value = step.op == Op::fstat   ? fs_.fstat(fd(step.slot), &status)
			  : step.op == Op::lstat ? fs_.lstat(step.path, &status)
			  : step.dir             ? fs_.fstatat(at(step), &status, step.flags)
						 : fs_.stat(step.path, &status);

	if (!value)
		result.attributes = Attributes::of(status, times_);
	return value;
}

int64_t Stepper::readlink(const Step &step, StepResult &result)
{
	char target[path_max];
	const int64_t room = std::min<int64_t>(step.length, sizeof(target));
	const int64_t value = step.dir ? fs_.readlinkat(at(step), target, room)
				       : fs_.readlink(step.path, target, room);

	result.text.assign(target, std::clamp<int64_t>(value, 0, room));
	return value;
}

int Stepper::from_root(const Step &step)
{
	switch (step.op) {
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
	case Op::unlink:
		return fs_.unlink(step.path);
	case Op::rename:
		return fs_.rename(step.path, step.other);
	case Op::exchange:
		return fs_.renameat(at(step), other_at(step), RENAME_EXCHANGE);
	case Op::chmod:
		return fs_.chmod(step.path, step.mode);
	case Op::chown:
		return fs_.chown(step.path, step.uid, step.gid);
	case Op::utimens:
		return fs_.utimens(step.path, step.times.data());
	default:
		return from_directory(step);
	}
}

int Stepper::from_directory(const Step &step)
{
	switch (step.op) {
	case Op::access:
		return fs_.faccessat(at(step), static_cast<int>(step.mode), step.flags);
	case Op::truncate:
		return fs_.truncateat(at(step), step.offset);
	case Op::mkdir:
		return fs_.mkdirat(at(step), step.mode);
	case Op::link:
		return fs_.linkat(at(step), other_at(step), step.flags);
	case Op::symlink:
		return fs_.symlinkat(step.other, at(step));
	case Op::unlink:
		return fs_.unlinkat(at(step), step.flags);
	case Op::rename:
		return fs_.renameat(at(step), other_at(step), step.flags);
	case Op::chmod:
		return fs_.fchmodat(at(step), step.mode, step.flags);
	case Op::chown:
		return fs_.fchownat(at(step), step.uid, step.gid, step.flags);
	case Op::utimens:
		return fs_.utimensat(at(step), step.times.data(), step.flags);
	default:
		throw std::logic_error(std::string("nothing makes the step ") + name_of(step.op));
	}
}

} // namespace crashgen::fs
