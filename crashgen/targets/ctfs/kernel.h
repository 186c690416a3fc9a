// SPDX-License-Identifier: MIT
/* What the stand-in for the ctk module gets in a crash test: the machine's processor. */
#pragma once

#include "record/processor.h"

#include "libctu/rig/window.h"

namespace crashgen::fs {

inline rig_kernel kernel_on(Processor &processor)
{
	rig_kernel kernel{};

	kernel.context = &processor;
	kernel.reserve = [](void *context, uint64_t size,
			    void (*on_hole)(kmod_link *, const uint8_t *), kmod_link *module) {
		return static_cast<Processor *>(context)->open_window(
			size, [=](uint8_t *page) { on_hole(module, page); });
	};
	kernel.map = [](void *context, uint8_t *at, const uint8_t *memory, uint64_t length) {
		static_cast<Processor *>(context)->map(at, memory, length);
	};
	kernel.enter = [](void *context) { static_cast<Processor *>(context)->enter_kernel(); };
	kernel.leave = [](void *context) { static_cast<Processor *>(context)->leave_kernel(); };
	return kernel;
}

} // namespace crashgen::fs
