// SPDX-License-Identifier: MIT
#include "record/builtin/poisoned_region.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <system_error>
#include <vector>

#include "record/subject.h"

namespace crashgen {
namespace {

constexpr size_t stretch = 2 << 20;

bool is_poison(const uint8_t *bytes, size_t length)
{
	return *bytes == poison && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

} // namespace

void PoisonedRegion::map_poison(size_t end)
{
	const std::vector<uint8_t> bytes(stretch, poison);
	const int fd = memfd_create("poison", MFD_CLOEXEC);
	bool sound = fd >= 0 && write(fd, bytes.data(), stretch) == stretch;

	while (sound && poisoned_end_ < end) {
		sound = mmap(data() + poisoned_end_, stretch, PROT_NONE,
			     MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, fd, 0) != MAP_FAILED;
		poisoned_end_ += sound ? stretch : 0;
	}

	const int error = errno;

	close(fd);
	if (!sound)
		throw std::system_error(error, std::generic_category(), "cannot map the image");
}

void PoisonedRegion::fit(size_t size)
{
	const size_t old_size = this->size();

	if (size > poisoned_end_)
		map_poison(size);
	resize(size);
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
