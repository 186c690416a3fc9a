// SPDX-License-Identifier: MIT
/* A file that is open for reading. */
#ifndef CRASHGEN_RECORDERS_ASSEMBLER_FILE_H
#define CRASHGEN_RECORDERS_ASSEMBLER_FILE_H

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>

namespace crashgen {

class InputFile {
public:
	explicit InputFile(const std::string &path)
		: path_(path), fd_(open(path.c_str(), O_RDONLY | O_CLOEXEC))
	{
		if (fd_ < 0)
			fail(errno);
	}

	InputFile(const InputFile &) = delete;
	InputFile &operator=(const InputFile &) = delete;
	~InputFile() { close(fd_); }

	int fd() const { return fd_; }
	uint64_t size() const { return lseek(fd_, 0, SEEK_END); }

	void read(uint64_t offset, void *to, size_t length) const
	{
		for (size_t done = 0; done < length;) {
			ssize_t count = pread(fd_, static_cast<char *>(to) + done, length - done,
					      static_cast<off_t>(offset + done));

			if (count <= 0)
				fail(count ? errno : ENODATA);
			done += count;
		}
	}

	[[noreturn]] void fail(int error) const
	{
		throw std::system_error(error, std::generic_category(), "cannot read " + path_);
	}

private:
	std::string path_;
	int fd_;
};

} // namespace crashgen

#endif
