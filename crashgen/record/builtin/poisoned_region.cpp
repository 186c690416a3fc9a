// SPDX-License-Identifier: MIT
#include "record/builtin/poisoned_region.h"

#include <algorithm>
#include <cstring>
#include <vector>

#include "record/subject.h"
#include "support/files.h"

namespace crashgen {
namespace {

constexpr size_t stretch = 2 << 20;
constexpr const char *cannot_map = "cannot map the image";

/* Whole pages. Compared with the first, which stays in the nearest cache. */
bool is_poison(const uint8_t *bytes, size_t length)
{
	constexpr size_t page = 4096;

	for (size_t at = page; at < length; at += page)
		if (std::memcmp(bytes + at, bytes, page) != 0)
			return false;
	return *bytes == poison && std::memcmp(bytes, bytes + 1, page - 1) == 0;
}

} // namespace

/* Maps the stretch at @at anew, with no access. */
void PoisonedRegion::map_private(size_t at)
{
	const bool plain = at < plain_size;

	if (!plain && !poison_) {
		const std::vector<uint8_t> bytes(stretch, poison);

		poison_ = Descriptor(must(memfd_create("poison", MFD_CLOEXEC), cannot_map));
		write_at(poison_.get(), bytes.data(), stretch, 0, "the image's poison");
	}
	if (mmap(data() + at, stretch, PROT_NONE,
		 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE | (plain ? MAP_ANONYMOUS : 0),
		 plain ? -1 : poison_.get(), 0) == MAP_FAILED)
		must(-1, cannot_map);
}

int PoisonedRegion::share(size_t offset, size_t length)
{
	if (!shared_)
		shared_ = Descriptor(must(memfd_create("image", MFD_CLOEXEC), cannot_map));
	for (size_t at = offset / stretch * stretch; at < offset + length; at += stretch) {
		const size_t part = std::min(stretch, size() - at);

		if (shared_stretches_.count(at))
			continue;
		write_at(shared_.get(), data() + at, part, at, "the image's shared copy");
		shared_stretches_.insert(at);
		if (mmap(data() + at, part, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED,
			 shared_.get(), static_cast<off_t>(at)) == MAP_FAILED)
			must(-1, cannot_map);
	}
	return shared_.get();
}

void PoisonedRegion::unshare()
{
	for (size_t at : std::exchange(shared_stretches_, {})) {
		const size_t part = std::min(stretch, size() - at);

		map_private(at);
		must(mprotect(data() + at, part, PROT_READ | PROT_WRITE), cannot_map);
		errno = EIO;
		if (pread(shared_.get(), data() + at, part, static_cast<off_t>(at)) !=
		    static_cast<ssize_t>(part))
			must(-1, cannot_map);
	}
	shared_ = Descriptor();
}

void PoisonedRegion::fit(size_t size)
{
	const size_t old_size = this->size();

	unshare();
	for (; poisoned_end_ < size; poisoned_end_ += stretch)
		map_private(poisoned_end_);
	resize(size, plain_size);
	if (const size_t end = std::min(size, plain_size); end > old_size)
		std::memset(data() + old_size, poison, end - old_size);
}

std::optional<size_t> PoisonedRegion::shed()
{
	std::optional<size_t> first;

	for (size_t at = 0; at < size(); at += stretch) {
		uint8_t *bytes = data() + at;
		const size_t length = std::min(stretch, size() - at);
		const auto written = [](uint8_t byte) { return byte != poison; };

		if (!is_poison(bytes, length)) {
			if (!first)
				first = std::find_if(bytes, bytes + length, written) - data();
		} else if (at >= plain_size) {
			madvise(bytes, length, MADV_DONTNEED);
		}
	}
	return first;
}

} // namespace crashgen
