// SPDX-License-Identifier: MIT
/* What a run may ask of its machine's processor. All of it ends with the run. */
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace crashgen {

class Processor {
public:
	virtual ~Processor() = default;

	/*
	 * Has the library choose its routines again, as at the start of a process with these values
	 * in CTU_FLUSH and CTU_COPY. An empty one asks for the best. With the flush "disk", the
	 * image acts as a file on a disk. Throws BadInput for what this machine cannot do.
	 */
	virtual void choose(const std::string &flush, const std::string &copy) = 0;

	/*
	 * Reserves the window: @size addresses, at which pages of the image can be mapped. It takes
	 * the place of any earlier one, and starts as one hole. A hole reads as zeros. Before a
	 * store to one, @on_hole gets its page, and the store faults unless it maps something
	 * there.
	 */
	virtual uint8_t *open_window(uint64_t size, std::function<void(uint8_t *)> on_hole) = 0;
	/* Whole pages. @memory lies in the image, or is null to make a hole. */
	virtual void map(uint8_t *at, const uint8_t *memory, uint64_t length) = 0;

	/* Machine::die_in() ends no process between these two. */
	virtual void enter_kernel() {}
	virtual void leave_kernel() {}
};

} // namespace crashgen
