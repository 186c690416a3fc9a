// SPDX-License-Identifier: MIT
/*
 * The modes of fallocate as ext4 has them, with blocks of 4 KiB, on any host.
 *
 * tmpfs cannot zero, collapse or insert a range, and other file systems have other block sizes. So
 * no host is asked to: those modes are made of punched holes, copies and a truncate. A test holds
 * the results to those of a real ext4.
 *
 * Hosts also differ in what they allocate. So the pages that FALLOC_FL_KEEP_SIZE promises past the
 * end of each file are noted here, and not looked for there.
 */
#pragma once

#include "file_system.h"

#include <map>
#include <set>

namespace crashgen::fs {

class LinuxRanges {
public:
	/* Of any mode but 0. Returns 0 or minus an errno. */
	int fallocate(int fd, int mode, off_t offset, off_t len);

	uint64_t kept_pages(const struct stat &status) const;
	bool knows_any_file() const { return !files_.empty(); }

	/* Each follows a call on @fd that succeeded. A new file may have an old one's number. */
	void note_created(int fd);
	void note_shrunk(int fd);
	void note_mapped(int fd);

private:
	struct File {
		std::set<uint64_t> kept; /* page numbers; the file may since have grown over some */
		bool mapped = false;
	};

	void note_range(const struct stat &before, int mode, uint64_t offset, uint64_t end);

	std::map<ino_t, File> files_;
};

} // namespace crashgen::fs
