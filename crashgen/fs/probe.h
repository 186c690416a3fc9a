// SPDX-License-Identifier: MIT
/*
 * The probe shows points 4 to 6 of the crash contract, by using the recovered file system. A tree
 * can look right and yet hide damage: stale bytes past the end of a file show only once it grows,
 * and leaked space only once everything is deleted.
 */
#pragma once

#include "broken.h"
#include "difference.h"
#include "extension.h"

namespace crashgen::fs {

struct Probe {
	Target &target;
	const Space &empty; /* of a new image */
	const Extensions &extensions;
	const Writers &writers;
	Origins *origins = nullptr;
	/*
	 * Under `fsync`, a write that was lost may lie past the end of its file, which is for the
	 * judge to see. Only `sync` and `strict` promise that no space leaks.
	 */
	Guarantee guarantee = Guarantee::strict;
	FileSystem &fs = target.files();

	/*
	 * Writes a new file, extends each file of @tree, and deletes everything. Throws Broken if a
	 * call fails, a file shows a byte that was not written to it, or any space stays in use.
	 */
	void run(Tree &tree);

private:
	void write_new_file(const std::string &path);
	bool grow(int fd, const std::string &path, Growth growth, Content &expected);
	void extend(Entry &entry, uint64_t turn);
	void expect(int fd, const std::string &path, uint64_t from, const Content &expected,
		    const char *rule, const char *when, Entry *extended = nullptr);
};

/* The last two steps of a run. They throw Broken too. */
void delete_all(FileSystem &fs, const Tree &tree);
void expect_no_leak(const Space &empty, const Space &now);
Broken leak_between(const Space &empty, const Space &now);

} // namespace crashgen::fs
