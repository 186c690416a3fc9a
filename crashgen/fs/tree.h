// SPDX-License-Identifier: MIT
/*
 * A tree is all that the crash contract compares: each path with its attributes and contents. One
 * walk reads it from the target and from the oracle, and leaves out what file systems are free to
 * differ in, such as inode numbers and the time of day. So equal trees encode to equal bytes.
 */
#pragma once

#include "content.h"
#include "file_system.h"

#include <set>

namespace crashgen::fs {

constexpr int64_t nanoseconds = 1000000000;

/*
 * The times that a workload sets. Any other comes from a clock, and clocks differ, so it stands as
 * clock_time. Only a stamp keeps its value: that is an mtime or a ctime from a target's fixed
 * clock, which lies past every time that a workload can set.
 */
using ExplicitTimes = std::set<int64_t>;
constexpr int64_t clock_time = -1;
constexpr int64_t any_time = -2;

constexpr bool is_stamp(int64_t time)
{
	return time / nanoseconds > INT32_MAX;
}

constexpr bool time_admits(int64_t expected, int64_t found)
{
	return expected == found || expected == any_time ||
	       (expected == clock_time && is_stamp(found));
}

/*
 * Versions and file systems of Linux differ on whether a fallocate that changes no old byte, or a
 * truncate to the same size, is a modification. After one, the oracle's file has this mtime, which
 * is taken to match any.
 */
constexpr time_t unsettled_mtime = -1000;

struct Attributes {
	mode_t mode = 0;
	uid_t uid = 0;
	gid_t gid = 0;
	uint64_t links = 0, size = 0; /* both 0 for a directory, as hosts differ */
	int64_t atime = clock_time, mtime = clock_time, ctime = clock_time;

	static Attributes of(const struct stat &status, const ExplicitTimes &times,
			     bool with_stamps = false);
	/* Equality, but that the times go by time_admits(). */
	bool admit(const Attributes &found) const;
	void write(Writer &out) const;
};

struct Entry {
	std::string path;
	Attributes attributes;
	std::string first_name; /* of the same file, if this is a later one. It has the contents */
	std::string target;
	Content content;
	uint64_t kept = 0; /* pages past the end. A file may have more than are expected */
	/* What the probe saw past the end once it had extended the file, unless that was zeros. */
	Content beyond;
	uint64_t inode = 0; /* not compared, and not encoded */

	bool is_file() const { return S_ISREG(attributes.mode); }
	bool shows_beyond() const { return beyond.size() > attributes.size; }
	bool admits(const Entry &found) const;
};

/* Each directory comes before what it holds, and names are in byte order. */
struct Tree {
	std::vector<Entry> entries;

	const Entry *find(const std::string &path) const;
	const Entry *find_inode(uint64_t inode) const;

	std::string encode() const;
	static Tree decode(std::string_view bytes);
};

class Origins;

/*
 * Throws Broken if a call fails, and leaves every mode and time as it was. If there are @origins,
 * contents are read through them.
 */
Tree read_tree(FileSystem &fs, const ExplicitTimes &times, Origins *origins = nullptr);

/* The bytes of an open file from @offset to @size, which is its end. Large holes are not read. */
Content read_content(FileSystem &fs, int fd, const std::string &path, uint64_t offset,
		     uint64_t size, Origins *origins = nullptr);

} // namespace crashgen::fs
