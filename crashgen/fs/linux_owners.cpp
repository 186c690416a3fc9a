// SPDX-License-Identifier: MIT
#include "linux_owners.h"

#include <sys/fsuid.h>
#include <sys/syscall.h>

namespace crashgen::fs {
namespace {

constexpr uid_t no_change = -1;

long capability_call(long number, __user_cap_data_struct *sets)
{
	__user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};

	return syscall(number, &header, sets);
}

} // namespace

OwnedDirectory::OwnedDirectory(const std::string &path, User user) : Directory(path), user_(user)
{
	if (user != User::ordinary)
		return;
	must(capability_call(SYS_capget, capabilities_), "capget");

	__user_cap_data_struct none[] = {capabilities_[0], capabilities_[1]};

	if (std::exchange(none[0].effective, 0) | std::exchange(none[1].effective, 0))
		must(capability_call(SYS_capset, none), "the oracle cannot give up its privileges");
}

void OwnedDirectory::regain_capabilities()
{
	if (capabilities_[0].effective | capabilities_[1].effective)
		capability_call(SYS_capset, capabilities_);
}

bool OwnedDirectory::heeds_modes() const
{
	return user_ == User::process ? Directory::heeds_modes() : user_ == User::ordinary;
}

void OwnedDirectory::translate(struct stat &status) const
{
	if (user_ == User::process)
		return;
	status.st_uid = status.st_gid = user_ == User::root ? 0 : ordinary_id;
	if (const auto row = table_.find(status.st_ino); row != table_.end()) {
		status.st_mode = (status.st_mode & S_IFMT) | row->second.mode;
		status.st_uid = row->second.uid;
		status.st_gid = row->second.gid;
	}
}

int OwnedDirectory::fstat(int fd, struct stat *out)
{
	const int result = Directory::fstat(fd, out);

	if (!result)
		translate(*out);
	return result;
}

int OwnedDirectory::fstatat(At at, struct stat *out, int flags)
{
	const int result = Directory::fstatat(at, out, flags);

	if (!result)
		translate(*out);
	return result;
}

/* Whether a file may be run is told from its mode, as the host may have mounted with noexec. */
int OwnedDirectory::faccessat(At at, int mode, int flags)
{
	struct stat status{};

	if (!(mode & X_OK) || OwnedDirectory::fstatat(at, &status, flags) ||
	    !S_ISREG(status.st_mode))
		return Directory::faccessat(at, mode, flags);

	const bool is_root = user_ == User::process ? !setfsuid(no_change) : user_ == User::root;

	if (!(status.st_mode & (is_root ? S_IXUSR | S_IXGRP | S_IXOTH : S_IXUSR)))
		return -EACCES;
	return Directory::faccessat(at, mode & ~X_OK, flags);
}

/* A set-gid directory hands down its group, and to a directory the bit as well. */
void OwnedDirectory::note_made(const struct stat &made, mode_t mode, const Descriptor &parent)
{
	struct stat above{};

	must(::fstat(parent.get(), &above), "the oracle has lost a directory");
	translate(above);

	const mode_t inherited = above.st_mode & S_ISGID;

	table_[made.st_ino] = {mode | (S_ISDIR(made.st_mode) ? inherited : 0), 0,
			       inherited ? above.st_gid : 0};
}

int OwnedDirectory::note_named(int result, At at, mode_t mode)
{
	struct stat made{};

	if (!result && !Directory::fstatat(at, &made, AT_SYMLINK_NOFOLLOW))
		note_made(made, mode, parent_of(at).directory);
	return result;
}

bool OwnedDirectory::makes_file(At at, int flags) const
{
	return creates(flags) && (!(flags & O_CREAT) || (flags & O_EXCL) || (at.path && !find(at)));
}

int OwnedDirectory::openat(At at, int flags, mode_t mode)
{
	if (user_ != User::root || !makes_file(at, flags))
		return Directory::openat(at, flags, mode);

	const int fd = Directory::openat(at, flags, S_IRUSR | S_IWUSR);
	struct stat made{};

	if (fd >= 0 && !::fstat(fd, &made))
		note_made(made, mode & 07777, flags & O_CREAT ? home_of(at) : find(at));
	return fd;
}

int OwnedDirectory::mkdirat(At at, mode_t mode)
{
	if (user_ != User::root)
		return Directory::mkdirat(at, mode);
	return note_named(Directory::mkdirat(at, S_IRWXU), at, mode & 01777);
}

int OwnedDirectory::symlinkat(Path target, At at)
{
	const int result = Directory::symlinkat(target, at);

	return user_ == User::root ? note_named(result, at, 0777) : result;
}

int OwnedDirectory::fchmodat(At at, mode_t mode, int flags)
{
	const int result = Directory::fchmodat(at, user_ == User::root ? S_IRWXU : mode, flags);
	struct stat status{};

	if (user_ == User::root && !result && !OwnedDirectory::fstatat(at, &status, flags))
		table_[status.st_ino] = {mode & 07777, status.st_uid, status.st_gid};
	return result;
}

int OwnedDirectory::chown_as_root(At at, uid_t uid, gid_t gid, int flags)
{
	const int result = Directory::fchownat(at, no_change, no_change, flags);
	struct stat status{};

	if (result || OwnedDirectory::fstatat(at, &status, flags))
		return result;
	/* Without S_IXGRP, S_ISGID gives a program no privilege, and stays. */
	if (!S_ISDIR(status.st_mode))
		status.st_mode &= ~(S_ISUID | (status.st_mode & S_IXGRP ? S_ISGID : 0));
	table_[status.st_ino] = {status.st_mode & 07777, uid == no_change ? status.st_uid : uid,
				 gid == no_change ? status.st_gid : gid};
	return 0;
}

/* Linux is not shown another's id, which our groups may include, or our namespace not map. */
int OwnedDirectory::chown_as_ordinary(At at, uid_t uid, gid_t gid, int flags)
{
	struct stat status{};

	if ((uid == no_change || uid == ordinary_id) && (gid == no_change || gid == ordinary_id))
		return Directory::fchownat(at, no_change, no_change, flags);
	if (!at.path && !is_usable(at.dir))
		return -EBADF;

	const int missing = Directory::fstatat(at, &status, flags);

	return missing ? missing : -EPERM;
}

int OwnedDirectory::fchownat(At at, uid_t uid, gid_t gid, int flags)
{
	return user_ == User::root       ? chown_as_root(at, uid, gid, flags)
	       : user_ == User::ordinary ? chown_as_ordinary(at, uid, gid, flags)
					 : Directory::fchownat(at, uid, gid, flags);
}

} // namespace crashgen::fs
