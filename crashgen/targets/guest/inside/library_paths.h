// SPDX-License-Identifier: MIT
/*
 * Where a workload's path leads, for a file system in a library.
 *
 * The workload's root is a folder, so a path gets that folder in front and is otherwise left as it
 * was written: to resolve it is the library's job. Only a path that would leave the folder, by ".."
 * or by an absolute link, is rewritten into the one that it would be after chroot().
 */
#pragma once

#include "fs/file_system.h"
#include "support/posix.h"

namespace crashgen::guest {

/* What a call does with a link at the end of its path. */
enum class LastLink : uint8_t {
	is_name, /* as in unlink() */
	stays,   /* as in lstat(), which follows it only before a slash */
	follows,
};

struct Place {
	int dir = AT_FDCWD;
	std::string path;
	int error = 0;        /* or minus an errno */
	bool is_root = false; /* the path was nothing but slashes */
};

class LibraryPaths {
public:
	explicit LibraryPaths(std::string folder) : folder_(std::move(folder)) {}

	const std::string &folder() const { return folder_; }
	/* With no path, it is the link in /proc to the open file. */
	Place locate(fs::At at, LastLink last) const;
	/* As FileSystem::file_path(). */
	int path_from_root(int fd, std::string &path) const;

private:
	Place in_folder(const std::string &path) const;
	Place walk(std::string here, std::string rest, LastLink last) const;

	const std::string folder_;
	mutable Descriptor root_; /* only for paths that the folder would make too long */
};

} // namespace crashgen::guest
