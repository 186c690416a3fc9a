// SPDX-License-Identifier: MIT
/*
 * The folder for the check of a crash state.
 *
 * A workload's path may hold links and "..", so a Directory takes three system calls to keep each
 * inside the root. A check's paths come from a walk of the tree, which follows no link. So here the
 * calls that a check makes most are one system call each.
 */
#pragma once

#include "mounted_files.h"
#include "support/errors.h"

namespace crashgen::guest {

class WalkedFiles final : public MountedFiles {
public:
	using MountedFiles::MountedFiles;

	int openat(fs::At at, int flags, mode_t mode) override
	{
		return adopt(
			::openat(root(), below_root(at), flags | O_NOFOLLOW | O_CLOEXEC, mode));
	}
	int fstatat(fs::At at, struct stat *out, int flags) override
	{
		return flags == AT_SYMLINK_NOFOLLOW
			       ? checked(::fstatat(root(), below_root(at), out, flags))
			       : MountedFiles::fstatat(at, out, flags);
	}
	int unlinkat(fs::At at, int flags) override
	{
		return checked(::unlinkat(root(), below_root(at), flags));
	}

private:
	static const char *below_root(fs::At at)
	{
		invariant(at.dir == fs::At::root && at.path && at.path[0] == '/');
		return at.path[1] ? at.path + 1 : ".";
	}
};

} // namespace crashgen::guest
