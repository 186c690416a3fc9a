// SPDX-License-Identifier: MIT
/* What must hold of the trace and log readers for any bytes. libFuzzer and a seeded test use it. */
#pragma once

#include <sstream>

#include "engine/trace/open.h"
#include "engine/trace/warnings.h"
#include "record/subject.h"

namespace crashgen::test {

/*
 * Returns whether @bytes were accepted. What is accepted must pass the trace reader's own checks,
 * which keep every event inside the image, and come back the same.
 */
inline bool read_any_bytes(const std::string &bytes, uint64_t image_size)
{
	std::istringstream in(bytes);
	std::stringstream copy;
	LogOptions options;
	Recording recording;

	options.image_size = image_size;
	try {
		recording = read_recording(in, options);
	} catch (const BadInput &) {
		return false;
	}
	find_warnings(recording.trace, recording, Domain::adr);
	write_trace(copy, recording);

	const Trace again = read_trace(copy).trace;
	for (size_t i = 0; i < recording.trace.events.size(); i++) {
		const Event &event = recording.trace.events[i];

		if (again.events.at(i).offset != event.offset ||
		    (has_payload(event.kind) &&
		     again.text(again.events[i]) != recording.trace.text(event)))
			throw std::logic_error("a recording changed when it was written and read");
	}
	return true;
}

/* @bytes, less their last 8, with a trace's right checksum: else no change gets past that. */
inline std::string with_checksum(std::string bytes)
{
	uint64_t sum = 0xcbf29ce484222325ULL;

	bytes.resize(bytes.size() - std::min<size_t>(bytes.size(), 8));
	for (unsigned char byte : bytes)
		sum = (sum ^ byte) * 0x100000001b3ULL;
	return bytes.append(reinterpret_cast<const char *>(&sum), sizeof(sum));
}

} // namespace crashgen::test
