// SPDX-License-Identifier: MIT
/* Traces on disk. docs/crashgen.md gives the bytes. */
#pragma once

#include <iosfwd>

#include "engine/trace/trace.h"

namespace crashgen {

constexpr uint32_t trace_version = 1;

/* What a recorder can tell apart. Results from a trace that lacks one of these must say so. */
enum Trait : uint32_t {
	tells_streaming = 1U << 0,    /* non-temporal stores from cached ones */
	tells_flushes = 1U << 1,      /* clflush from clwb and clflushopt */
	tells_threads = 1U << 2,      /* one thread from another */
	sees_locked = 1U << 3,        /* locked instructions */
	sees_kernel_stores = 1U << 4, /* read(2) into the image, and its kin */
	verified = 1U << 5,           /* applied to the first image, the trace gave the last */
	all_traits = (1U << 6) - 1,
};

struct Recording : Legend {
	std::string recorder;
	uint32_t traits = 0;
	uint64_t image_size = 0;
	std::vector<std::string> phases;
	std::vector<Site> sites;
	Trace trace;
	/* From a log only: the files that it stores to, and whose stores are not in the trace. */
	std::vector<std::string> other_files;

	Site site(uint32_t index) override { return sites.at(index); }
	std::string phase(uint8_t index) const override { return phases.at(index); }
};

void write_trace(std::ostream &out, const Recording &recording);

/*
 * Throws BadInput, with the byte offset and the cause, for anything but a whole and sound trace.
 * Time and memory grow with the bytes read, never with a count that the input claims.
 */
Recording read_trace(std::istream &in);

/* A hash of the events and their payloads. */
uint64_t fingerprint(const Trace &trace);

} // namespace crashgen
