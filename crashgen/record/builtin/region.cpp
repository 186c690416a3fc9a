// SPDX-License-Identifier: MIT
#include "record/builtin/region.h"

#include <algorithm>
#include <cstring>

#include "support/posix.h"

namespace crashgen {
namespace {

constexpr size_t alignment = 2 << 20;

} // namespace

Region::Region(size_t capacity, size_t moat)
{
	for (;; moat /= 16) {
		mapped_ = capacity + 2 * (moat + alignment);
		mapping_ = mmap(nullptr, mapped_, PROT_NONE,
				MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (mapping_ != MAP_FAILED)
			break;
		if (!moat)
			must(-1,
			     "cannot reserve address space (raise ulimit -v: a worker reserves far "
			     "more than it uses)");
	}

	uint8_t *start = static_cast<uint8_t *>(mapping_) + moat + alignment;
	data_ = start - reinterpret_cast<uintptr_t>(start) % alignment;
}

Region::~Region()
{
	munmap(mapping_, mapped_);
}

bool Region::is_near(const void *address) const
{
	return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(mapping_) <
	       mapped_;
}

void Region::resize(size_t size, size_t kept)
{
	if (size > size_)
		must(mprotect(data_ + size_, size - size_, PROT_READ | PROT_WRITE),
		     "cannot map memory");
	if (size < size_)
		must(mprotect(data_ + size, size_ - size, PROT_NONE), "cannot unmap memory");
	if (const size_t from = std::max(size, kept); from < size_)
		must(madvise(data_ + from, size_ - from, MADV_DONTNEED), "cannot unmap memory");
	size_ = size;
}

void Region::clear()
{
	if (size_ <= alignment)
		std::memset(data_, 0, size_);
	else
		must(madvise(data_, size_, MADV_DONTNEED), "cannot clear memory");
}

} // namespace crashgen
