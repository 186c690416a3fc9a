// SPDX-License-Identifier: MIT
/* Descriptors and mappings that end with their owner, and system calls that throw. */
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <string>
#include <system_error>
#include <utility>

namespace crashgen {

/* Passes on the @result of a system call, unless it failed. */
template <typename Number>
Number must(Number result, const std::string &what)
{
	if (result < 0)
		throw std::system_error(errno, std::generic_category(), what);
	return result;
}

class Descriptor {
public:
	explicit Descriptor(int number = -1) : number_(number) {}
	Descriptor(Descriptor &&other) noexcept : number_(std::exchange(other.number_, -1)) {}

	Descriptor &operator=(Descriptor &&other) noexcept
	{
		std::swap(number_, other.number_);
		return *this;
	}

	~Descriptor()
	{
		if (number_ >= 0)
			close(number_);
	}

	explicit operator bool() const { return number_ >= 0; }
	int get() const { return number_; }

private:
	int number_;
};

class Mapping {
public:
	Mapping(uint64_t size, int protection, int flags, int file = -1)
		: data_(mmap(nullptr, size, protection, flags | MAP_NORESERVE, file, 0)),
		  size_(size)
	{
		must(data_ == MAP_FAILED ? -1 : 0, "cannot map " + std::to_string(size) + " bytes");
	}
	Mapping(const Mapping &) = delete;
	Mapping &operator=(const Mapping &) = delete;
	~Mapping() { munmap(data_, size_); }

	uint8_t *data() const { return static_cast<uint8_t *>(data_); }

private:
	void *data_;
	uint64_t size_;
};

} // namespace crashgen
