// SPDX-License-Identifier: MIT
/*
 * What a library has left in the guest's memory: files in /dev/shm, /tmp and the like, and System V
 * objects. A power failure would take them. If they stayed, a recovery could find there what the
 * device has lost, or be misled by what the last state left.
 */
#pragma once

#include <set>
#include <string>
#include <vector>

namespace crashgen::guest {

class Leftovers {
public:
	/* All that is in these folders now, and below them on the same file system, is to stay. */
	explicit Leftovers(const std::vector<std::string> &tops);

	/* Removes the files that have come since. */
	void remove() const;

private:
	struct Folder {
		std::string path;
		dev_t device;
		std::set<std::string> names;
	};

	void add(const std::string &path, dev_t device);

	std::vector<Folder> folders_;
};

/* Every one in the machine. */
void remove_system_v_objects();

} // namespace crashgen::guest
