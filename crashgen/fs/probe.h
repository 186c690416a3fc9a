// SPDX-License-Identifier: MIT
/*
 * The probe shows points 4 to 6 of the crash contract, by using the recovered file system. A tree
 * can look right and yet hide damage: stale bytes past the end of a file show only once it grows,
 * and leaked space only once everything is deleted.
 */
#pragma once

#include "difference.h"
#include "extension.h"

namespace crashgen::fs {

struct Probe {
	Target &target;
	const Space &empty; /* of a new image */
	const Extensions &extensions;
	const Writers &writers;
	Origins *origins = nullptr;
	FileSystem &fs = target.files();

	/*
	 * Writes a new file, extends each file of @tree, and deletes everything. Throws Broken if a
	 * call fails, a file shows a byte that was not written to it, or any space stays in use.
	 */
	void run(const Tree &tree);

private:
	void write_new_file(const std::string &path);
	bool grow(int fd, const std::string &path, Growth growth, Content &expected);
	void extend(const Entry &entry, uint64_t turn);
	void expect(int fd, const std::string &path, uint64_t from, const Content &expected,
		    const char *rule, const char *when);
};

/* The last two steps of a run. They throw Broken too. */
void delete_all(FileSystem &fs, const Tree &tree);
void expect_no_leak(const Space &empty, const Space &now);

} // namespace crashgen::fs
