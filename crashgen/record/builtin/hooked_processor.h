// SPDX-License-Identifier: MIT
/*
 * The processor of the built-in recorder.
 *
 * Its window is real: the pages of the image are mapped there a second time, so a load needs no
 * help. A store or a flush has a hook, which asks here for the offset behind its address. The trace
 * is thus in offsets of the image, as it is without a window, and is verified in the same way.
 */
#pragma once

#include <map>
#include <memory>

#include "record/builtin/poisoned_region.h"
#include "record/builtin/tap.h"
#include "record/processor.h"

namespace crashgen {

class HookedProcessor final : public Processor {
public:
	HookedProcessor(crashgen_tap &tap, PoisonedRegion &image);

	/* It may call the library, so it belongs in the sandbox. */
	void begin_run();
	/* Also after a fault. It does nothing outside a run. */
	void end_run();

	void choose(const std::string &flush, const std::string &copy) override;
	uint8_t *open_window(uint64_t size, std::function<void(uint8_t *)> on_hole) override;
	void map(uint8_t *at, const uint8_t *memory, uint64_t length) override;
	void enter_kernel() override { threads_in_kernel_++; }
	void leave_kernel() override { threads_in_kernel_--; }
	bool is_in_kernel() const { return threads_in_kernel_; }

private:
	/* Addresses of the window that follow on in the image too. */
	struct Extent {
		uintptr_t end;
		uint64_t offset;
	};

	void require_run() const;
	void cut_at(uintptr_t at);
	uint64_t translate(uintptr_t at, uint64_t &length) const;
	void fill_holes(uintptr_t at, uint64_t length);

	crashgen_tap &tap_;
	PoisonedRegion &image_;
	bool has_chosen_ = true; /* the library may have had another machine */
	unsigned int threads_in_kernel_ = 0;
	std::unique_ptr<Region> window_;
	std::map<uintptr_t, Extent> extents_; /* by their start */
	std::function<void(uint8_t *)> on_hole_;
};

} // namespace crashgen
