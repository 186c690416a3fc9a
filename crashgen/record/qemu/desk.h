// SPDX-License-Identifier: MIT
/*
 * The worker's side of the QEMU recorder. The plugin and the worker share one memory file, the
 * desk. On it they hand the turn to each other, the worker says what is to be watched, and the
 * plugin writes its log. Only one of the two runs at a time.
 *
 *	reset(); start QEMU; wait();		the guest is in its trap
 *	watch(...); go(); wait(); take(...);	for each request
 */
#pragma once

#include <memory>

#include "engine/search/checker.h"
#include "support/json.h"

namespace crashgen::guest {

/* What the plugin logs. Whatever is chosen, it notes the pages that are stored to. */
struct Watch {
	bool events = false; /* stores with their values, flushes and fences */
	bool stacks = false; /* a site is then a whole stack, and not one instruction */
	bool loads = false;  /* loads, and the places of stores, as accesses */
};

/* Added to the phase of an event in user space. */
constexpr uint8_t first_phase_in_program = 2;

class Desk {
public:
	/* docs/crashgen.md has the keys of @description. */
	explicit Desk(const json::Fields &description);
	~Desk();

	/* To be descriptor 4 of QEMU. */
	int file() const;
	/* Before a QEMU starts. It drops the log, but keeps the sites, the stored pages and the
	 * watch. */
	void reset();

	/* Lets the guest leave its trap. */
	void go();
	/*
	 * Whether the guest is in its trap, or gets there in that time. Throws std::runtime_error
	 * if the plugin has met what it cannot record, or if the log has passed its limit.
	 */
	bool wait(unsigned int milliseconds);

	/* The rest is for when the guest is in its trap, or QEMU has ended. */

	void watch(Watch what);
	/*
	 * Appends what was logged since the last call, and drops what has no place to go. For each
	 * event, @accesses_before gets the size that @accesses had then. The caller adds the entry
	 * for the end.
	 */
	void take(Trace *trace, std::vector<Access> *accesses = nullptr,
		  std::vector<uint32_t> *accesses_before = nullptr, uint8_t phase = 0);
	/* The offsets of the 4 KiB pages that were stored to since the last call, in any order. If
	 * QEMU ended outside the trap, all of them. */
	std::vector<uint64_t> take_stored_pages();

	/* Whether the marks of coverage that the guest passes are set. After reset() they are not.
	 */
	void count_marks(bool counts);
	/* Stands for those that were passed since it was last called. Empty if none was. */
	std::string latest_marks();
	/* Those since the last call, as a number in hexadecimal whose bit N is mark N. */
	std::string take_marks();

	/* Its phases are "workload" (0) and "recovery" (1), and then those in user space. */
	Legend &legend();

private:
	struct Parts;

	std::unique_ptr<Parts> parts_;
};

} // namespace crashgen::guest
