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

bool is_poison(const uint8_t *bytes, size_t length)
{
	return *bytes == poison && std::memcmp(bytes, bytes + 1, length - 1) == 0;
}

} // namespace

void PoisonedRegion::map_poison(size_t end)
{
	const std::vector<uint8_t> bytes(stretch, poison);
	const Descriptor file(must(memfd_create("poison", MFD_CLOEXEC), "cannot map the image"));

	write_at(file.get(), bytes.data(), stretch, 0, "the image's poison");
	for (; poisoned_end_ < end; poisoned_end_ += stretch)
		if (mmap(data() + poisoned_end_, stretch, PROT_NONE,
			 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, file.get(), 0) == MAP_FAILED)
			must(-1, "cannot map the image");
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
