// SPDX-License-Identifier: MIT
/* What a program did to an image, in program order. Every recorder produces this. */
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engine/trace/digest.h"
#include "support/site.h"

namespace crashgen {

/* The values are those of the file format. */
enum class Kind : uint8_t {
	store = 0,  /* cached */
	stream = 1, /* non-temporal */
	clwb = 2,
	clflushopt = 3,
	clflush = 4,
	fence = 5,
	locked = 6, /* the fence of a locked instruction; its store is an event of its own */
	msync = 7,
	call_begin = 8,
	call_return = 9,
	marker = 10,
};

constexpr bool is_store(Kind kind)
{
	return kind == Kind::store || kind == Kind::stream;
}

constexpr bool is_flush(Kind kind)
{
	return kind == Kind::clwb || kind == Kind::clflushopt || kind == Kind::clflush;
}

constexpr bool is_marker(Kind kind)
{
	return kind == Kind::call_begin || kind == Kind::call_return || kind == Kind::marker;
}

constexpr bool has_payload(Kind kind)
{
	return is_store(kind) || is_marker(kind);
}

/* No thread of a program has this number. engine/trace/file_events.h says what its events are. */
constexpr uint16_t file_system_thread = UINT16_MAX;

struct Event {
	Kind kind = Kind::fence;
	uint8_t phase = 0; /* an index into the recorder's phases */
	uint16_t thread = 0;
	uint32_t site = 0;    /* an index into its sites */
	uint64_t offset = 0;  /* in the image; for a call's markers, its number */
	uint64_t length = 0;  /* of the range, or of a marker's text */
	uint64_t payload = 0; /* where the bytes stored, or the text, lie in Trace::payloads */
	uint8_t element = 0;  /* for a string store, the size of its elements: 1, 2, 4 or 8 */
};

constexpr bool is_programs_store(const Event &event)
{
	return is_store(event.kind) && event.length && event.thread != file_system_thread;
}

/* Whether a store of @kind can have elements of that size. 0 stands for no string store. */
constexpr bool is_element_size(Kind kind, unsigned int size)
{
	return !size || (kind == Kind::store && 8 % size == 0);
}

struct Trace {
	std::vector<Event> events;
	std::vector<uint8_t> payloads;

	/* @payload is event.length bytes, if the kind has any. */
	void add(Event event, const void *payload = nullptr)
	{
		event.payload = payloads.size();
		if (has_payload(event.kind) && event.length) {
			const auto *bytes = static_cast<const uint8_t *>(payload);

			payloads.insert(payloads.end(), bytes, bytes + event.length);
		}
		events.push_back(event);
	}

	const uint8_t *data(const Event &event) const { return payloads.data() + event.payload; }

	std::string_view text(const Event &event) const
	{
		return {reinterpret_cast<const char *>(data(event)), event.length};
	}

	/* The text of a marker as a checker and a user see it. */
	std::string one_line(const Event &event) const
	{
		std::string line(text(event));

		for (char &byte : line)
			byte = byte && byte != '\n' ? byte : ' ';
		return line;
	}
};

class Atlas;      /* engine/search/atlas.h */
struct Recording; /* engine/trace/trace_file.h */

/* Names for the numbers in events. A recorder may look them up late. */
class Legend {
public:
	virtual ~Legend() = default;
	virtual Site site(uint32_t index) = 0;
	/* The same with its callers, if the recorder knows them. It may take longer. */
	virtual Stack stack(uint32_t index) { return {{}, site(index), {}}; }
	/* Stands for that stack, as its number does, but in any process. */
	virtual uint64_t site_hash(uint32_t index)
	{
		uint64_t hash = 0;

		for (const Site &frame : stack(index).frames()) {
			const std::string label = frame.label();

			hash = hash_bytes(hash, label.data(), label.size());
		}
		return hash;
	}
	virtual std::string phase(uint8_t index) const = 0;
	/* Null if nothing is known of what an image holds. */
	virtual Atlas *atlas() { return nullptr; }
	/* Null unless the run is that of a user's program. */
	virtual const Recording *program() const { return nullptr; }
};

} // namespace crashgen
