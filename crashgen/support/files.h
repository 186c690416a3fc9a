// SPDX-License-Identifier: MIT
/* Files that may be large and mostly holes. */
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "support/errors.h"
#include "support/posix.h"

namespace crashgen {

inline void read_at(int file, void *to, size_t length, uint64_t offset, const std::string &failure)
{
	for (size_t done = 0; done < length;) {
		errno = ENODATA;

		const ssize_t count = pread(file, static_cast<char *>(to) + done, length - done,
					    static_cast<off_t>(offset + done));
		done += must(count ? count : -1, failure);
	}
}

class InputFile {
public:
	explicit InputFile(const std::string &path)
		: failure_("cannot read " + path),
		  file_(must(open(path.c_str(), O_RDONLY | O_CLOEXEC), failure_))
	{
	}

	int fd() const { return file_.get(); }
	uint64_t size() const { return must(lseek(fd(), 0, SEEK_END), failure_); }

	void read(uint64_t offset, void *to, size_t length) const
	{
		read_at(fd(), to, length, offset, failure_);
	}

private:
	std::string failure_;
	Descriptor file_;
};

/* Calls @visit with the offset of each @block that is not wholly in a hole, in order. */
template <typename Visit>
void for_each_data_block(int file, uint64_t size, uint64_t block, Visit visit)
{
	for (uint64_t at = 0; at < size;) {
		const off_t data = lseek(file, static_cast<off_t>(at), SEEK_DATA);

		if (data < 0 && errno == ENXIO)
			return;

		const uint64_t hole = must(lseek(file, must(data, "lseek"), SEEK_HOLE), "lseek");
		for (at = data / block * block; at < std::min(hole, size); at += block)
			visit(at);
	}
}

inline void write_at(int file, const void *data, uint64_t length, uint64_t offset,
		     const std::string &path)
{
	for (uint64_t done = 0; done < length;)
		done += must(pwrite(file, static_cast<const uint8_t *>(data) + done, length - done,
				    static_cast<off_t>(offset + done)),
			     "cannot write " + path);
}

/* Makes a private folder in @parent, whose name is @prefix and six more letters. */
inline std::string new_folder(const std::string &parent, const std::string &prefix)
{
	std::string folder = parent + "/" + prefix + "XXXXXX";

	must(mkdtemp(folder.data()) ? 0 : -1, "cannot make a folder in " + parent);
	return folder;
}

/* Makes the file @path of what @write(std::ostream &) gives. */
template <typename Write>
void save(const std::string &path, Write write)
{
	std::ofstream out(path, std::ios::binary);

	if (out)
		write(out);
	out.close();
	if (!out)
		throw BadInput("cannot write " + path + ": " +
			       std::generic_category().message(errno));
}

} // namespace crashgen
