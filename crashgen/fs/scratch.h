// SPDX-License-Identifier: MIT
/* A temporary directory that does not outlive its process, however that ends. */
#pragma once

#include <string>
#include <sys/types.h>
#include <unistd.h>
#include <utility>

namespace crashgen::fs {

/* Owns a descriptor. A negative one is minus the errno of the call that did not give it. */
class Descriptor {
public:
	explicit Descriptor(int fd = -1) : fd_(fd) {}
	Descriptor(Descriptor &&other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
	Descriptor &operator=(Descriptor &&other) noexcept
	{
		std::swap(fd_, other.fd_);
		return *this;
	}
	~Descriptor()
	{
		if (fd_ >= 0)
			::close(fd_);
	}

	int get() const { return fd_; }
	explicit operator bool() const { return fd_ >= 0; }

private:
	int fd_;
};

/*
 * No handler runs after SIGKILL, so a janitor process, in a session of its own, waits for the owner
 * to go and then removes the directory. It lies under TMPDIR, or else /dev/shm or /tmp, and only
 * its owner can enter it. The process has no umask while it exists.
 */
class Scratch {
public:
	Scratch();
	Scratch(const Scratch &) = delete;
	Scratch &operator=(const Scratch &) = delete;
	~Scratch();

	const std::string &path() const { return path_; }

private:
	std::string path_;
	mode_t umask_ = 0;
};

/* Removes a tree of any depth and any modes. It follows no symbolic link. */
void remove_tree(const std::string &path);

} // namespace crashgen::fs
