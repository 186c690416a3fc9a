// SPDX-License-Identifier: MIT
/*
 * A directory in which a workload's user is the same whoever runs the harness.
 *
 * User 0 may give a file away, and no mode keeps it out. Anyone can have that as under fakeroot:
 * the real files stay open to their real owner, and the modes and owners that calls set and see
 * are in a table here. Linux still gives each result. A test holds the table to a real root's
 * files.
 *
 * The ordinary user owns every file, just as this process does. So there Linux keeps the modes and
 * applies them, and only the ids are translated. The thread gives up its capabilities for as long
 * as the directory lasts.
 */
#pragma once

#include "directory.h"

#include <linux/capability.h>
#include <map>

namespace crashgen::fs {

class OwnedDirectory : public Directory {
public:
	/* The process must own @path, which must be empty. */
	OwnedDirectory(const std::string &path, User user);
	~OwnedDirectory() override { regain_capabilities(); }

	int fstat(int fd, struct stat *out) override;
	int openat(At at, int flags, mode_t mode) override;
	int fstatat(At at, struct stat *out, int flags) override;
	int faccessat(At at, int mode, int flags) override;
	int mkdirat(At at, mode_t mode) override;
	int symlinkat(Path target, At at) override;
	int fchmodat(At at, mode_t mode, int flags) override;
	int fchownat(At at, uid_t uid, gid_t gid, int flags) override;

	bool heeds_modes() const override;

protected:
	/* Whether open() with these flags would make a file, if it succeeds. */
	bool makes_file(At at, int flags) const;
	void regain_capabilities();

private:
	struct Access {
		mode_t mode; /* without the type */
		uid_t uid;
		gid_t gid;
	};

	void translate(struct stat &status) const;
	void note_made(const struct stat &made, mode_t mode, const Descriptor &parent);
	int note_named(int result, At at, mode_t mode);
	int chown_as_root(At at, uid_t uid, gid_t gid, int flags);
	int chown_as_ordinary(At at, uid_t uid, gid_t gid, int flags);

	const User user_;
	std::map<ino_t, Access> table_;
	__user_cap_data_struct capabilities_[_LINUX_CAPABILITY_U32S_3]{}; /* that were given up */
};

} // namespace crashgen::fs
