// SPDX-License-Identifier: MIT
#include "record/builtin/hooked_processor.h"

#include <sys/mman.h>

#include <algorithm>

#include "engine/trace/trace.h"
#include "support/errors.h"
#include "support/posix.h"

namespace crashgen {
namespace {

constexpr uint64_t mmu_page = 4096;
constexpr size_t window_moat = 64ULL << 30;

static_assert(CRASHGEN_STORE == int{uint8_t(Kind::store)} &&
	      CRASHGEN_STREAM == int{uint8_t(Kind::stream)} &&
	      CRASHGEN_CLWB == int{uint8_t(Kind::clwb)} &&
	      CRASHGEN_CLFLUSHOPT == int{uint8_t(Kind::clflushopt)} &&
	      CRASHGEN_CLFLUSH == int{uint8_t(Kind::clflush)} &&
	      CRASHGEN_MSYNC == int{uint8_t(Kind::msync)});

void map_over(uint8_t *at, uint64_t length, int access, int flags, int fd, uint64_t offset)
{
	if (mmap(at, length, access, flags | MAP_FIXED, fd, static_cast<off_t>(offset)) ==
	    MAP_FAILED)
		must(-1, "cannot map the window (its files may be in more pieces than "
			 "vm.max_map_count allows)");
}

} // namespace

HookedProcessor::HookedProcessor(crashgen_tap &tap, PoisonedRegion &image)
	: tap_(tap), image_(image)
{
	tap_.mmu = this;
	tap_.translate = [](void *mmu, uintptr_t at, uint64_t *length) {
		return static_cast<HookedProcessor *>(mmu)->translate(at, *length);
	};
	tap_.fill_holes = [](void *mmu, uintptr_t at, uint64_t length) {
		static_cast<HookedProcessor *>(mmu)->fill_holes(at, length);
	};
}

void HookedProcessor::begin_run()
{
	tap_.in_run = 1;
	if (has_chosen_)
		tap_.choose("", "");
	has_chosen_ = false;
}

void HookedProcessor::end_run()
{
	tap_.take_back();
	tap_.in_run = 0;
	tap_.window_size = 0;
	tap_.watched = tap_.image;
	tap_.watched_size = tap_.size;
	threads_in_kernel_ = 0;
	window_.reset();
	extents_.clear();
	image_.unshare();
}

void HookedProcessor::require_run() const
{
	if (!tap_.in_run)
		throw std::logic_error("a subject used the processor outside run()");
}

void HookedProcessor::choose(const std::string &flush, const std::string &copy)
{
	require_run();
	has_chosen_ = true;
	tap_.choose(flush.c_str(), copy.c_str());
}

uint8_t *HookedProcessor::open_window(uint64_t size, std::function<void(uint8_t *)> on_hole)
{
	require_run();
	extents_.clear();
	on_hole_ = std::move(on_hole);
	window_.reset(); /* There may be no room for two. */
	window_ = std::make_unique<Region>(size, window_moat);
	tap_.window = reinterpret_cast<uintptr_t>(window_->data());
	tap_.window_size = size;
	tap_.watched = std::min(tap_.window, tap_.image);
	tap_.watched_size = std::max(tap_.window + size, tap_.image + tap_.size) - tap_.watched;
	map(window_->data(), nullptr, size);
	return window_->data();
}

/* Afterwards no extent has @at in its middle. */
void HookedProcessor::cut_at(uintptr_t at)
{
	auto after = extents_.lower_bound(at);

	if (after == extents_.begin())
		return;
	if (auto &[start, extent] = *std::prev(after); extent.end > at) {
		extents_.insert(after, {at, {extent.end, extent.offset + (at - start)}});
		extent.end = at;
	}
}

void HookedProcessor::map(uint8_t *at, const uint8_t *memory, uint64_t length)
{
	const auto start = reinterpret_cast<uintptr_t>(at);
	const uint64_t offset = reinterpret_cast<uintptr_t>(memory) - tap_.image;

	if (start - tap_.window >= tap_.window_size ||
	    length > tap_.window + tap_.window_size - start)
		throw std::logic_error("a subject mapped pages outside its window");
	if (!length)
		return;
	cut_at(start);
	cut_at(start + length);
	extents_.erase(extents_.lower_bound(start), extents_.lower_bound(start + length));

	if (!memory) {
		map_over(at, length, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	} else if (offset >= tap_.size || length > tap_.size - offset) {
		tap_.overrun(tap_.context, offset, length);
	} else {
		map_over(at, length, PROT_READ | PROT_WRITE, MAP_SHARED,
			 image_.share(offset, length), offset);
		extents_[start] = {start + length, offset};
	}
}

uint64_t HookedProcessor::translate(uintptr_t at, uint64_t &length) const
{
	const auto after = extents_.upper_bound(at);

	if (after != extents_.begin()) {
		if (const auto &[start, extent] = *std::prev(after); at < extent.end) {
			length = std::min(length, extent.end - at);
			return extent.offset + (at - start);
		}
	}
	if (after != extents_.end())
		length = std::min(length, after->first - at);
	return CRASHGEN_NOWHERE;
}

void HookedProcessor::fill_holes(uintptr_t at, uint64_t length)
{
	for (uint64_t run = 0; length && at - tap_.window < tap_.window_size;
	     at += run, length -= run) {
		run = length;
		if (translate(at, run) != CRASHGEN_NOWHERE)
			continue;
		on_hole_(window_->data() + (at - tap_.window) / mmu_page * mmu_page);
		if (translate(at, run) == CRASHGEN_NOWHERE)
			return;
	}
}

} // namespace crashgen
