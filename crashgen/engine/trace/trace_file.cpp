// SPDX-License-Identifier: MIT
#include "engine/trace/trace_file.h"

#include <algorithm>
#include <array>
#include <istream>
#include <ostream>

#include "engine/trace/digest.h"
#include "support/errors.h"

namespace crashgen {
namespace {

constexpr std::array<char, 8> magic = {'P', 'M', 'T', 'R', 'A', 'C', 'E', '\n'};
constexpr uint64_t max_text = 65536;
constexpr uint64_t max_phases = 256;
constexpr uint64_t max_image = 1ULL << 48;

/* FNV-1a, because it does not depend on how the bytes are cut into reads. */
class Checksum {
public:
	void add(const void *data, size_t length)
	{
		for (size_t i = 0; i < length; i++)
			value_ =
				(value_ ^ static_cast<const uint8_t *>(data)[i]) * 0x100000001b3ULL;
	}

	uint64_t value() const { return value_; }

private:
	uint64_t value_ = 0xcbf29ce484222325ULL;
};

/* Numbers are in the host's order, which on x86 is the format's. */
class Writer {
public:
	explicit Writer(std::ostream &out) : out_(out) {}

	void bytes(const void *data, size_t length)
	{
		sum_.add(data, length);
		out_.write(static_cast<const char *>(data), static_cast<std::streamsize>(length));
	}

	template <typename Number>
	void number(Number value)
	{
		bytes(&value, sizeof(value));
	}

	void text(const std::string &value)
	{
		size_t length = std::min<size_t>(value.size(), max_text);

		number(static_cast<uint32_t>(length));
		bytes(value.data(), length);
	}

	void finish() { number(sum_.value()); }

private:
	std::ostream &out_;
	Checksum sum_;
};

class Reader {
public:
	explicit Reader(std::istream &in) : in_(in) {}

	void require(bool sound, const char *cause) const
	{
		if (!sound)
			throw BadInput("byte " + std::to_string(offset_) +
				       " of the trace: " + cause);
	}

	void bytes(void *data, size_t length)
	{
		in_.read(static_cast<char *>(data), static_cast<std::streamsize>(length));
		offset_ += static_cast<uint64_t>(in_.gcount());
		require(static_cast<size_t>(in_.gcount()) == length, "the file is cut short");
		sum_.add(data, length);
	}

	template <typename Number>
	Number number()
	{
		Number value{};

		bytes(&value, sizeof(value));
		return value;
	}

	std::string text()
	{
		auto length = number<uint32_t>();

		require(length <= max_text, "a name is longer than 64 KiB");
		std::string value(length, '\0');
		bytes(value.data(), length);
		return value;
	}

	void append(std::vector<uint8_t> &to, uint64_t length)
	{
		while (length) {
			size_t part = std::min<uint64_t>(length, 65536);

			to.resize(to.size() + part);
			bytes(to.data() + to.size() - part, part);
			length -= part;
		}
	}

	void finish()
	{
		uint64_t expected = sum_.value();

		require(number<uint64_t>() == expected, "the checksum is wrong");
		require(in_.peek() == std::istream::traits_type::eof(), "bytes follow the end");
	}

private:
	std::istream &in_;
	Checksum sum_;
	uint64_t offset_ = 0;
};

uint8_t kind_byte(const Event &event)
{
	return static_cast<uint8_t>(event.kind) + 16 * event.element;
}

void read_header(Reader &in, Recording &recording)
{
	std::array<char, 8> start{};

	in.bytes(start.data(), start.size());
	in.require(start == magic, "this is not a crashgen trace");
	in.require(in.number<uint32_t>() == trace_version, "the format version is not 1");
	recording.traits = in.number<uint32_t>();
	in.require(!(recording.traits & ~all_traits), "an unknown trait is set");
	recording.image_size = in.number<uint64_t>();
	in.require(recording.image_size && recording.image_size <= max_image,
		   "the image size is not between 1 byte and 256 TiB");
	recording.recorder = in.text();

	auto phases = in.number<uint32_t>();
	in.require(phases <= max_phases, "there are more than 256 phases");
	while (phases--)
		recording.phases.push_back(in.text());
	for (auto sites = in.number<uint32_t>(); sites; sites--)
		recording.sites.push_back({in.text(), in.number<uint32_t>(), in.text()});
}

void read_event(Reader &in, Recording &recording)
{
	Event event;
	auto kind = in.number<uint8_t>();

	event.kind = static_cast<Kind>(kind % 16);
	event.element = kind / 16;
	in.require(event.kind <= Kind::marker && is_element_size(event.kind, event.element),
		   "an event is of an unknown kind");
	event.phase = in.number<uint8_t>();
	in.require(event.phase < recording.phases.size(), "an event names an unknown phase");
	event.thread = in.number<uint16_t>();
	event.site = in.number<uint32_t>();
	in.require(event.site < recording.sites.size(), "an event names an unknown site");
	event.offset = in.number<uint64_t>();
	event.length = in.number<uint64_t>();
	if (is_marker(event.kind))
		in.require(event.length <= max_text && event.offset <= UINT32_MAX,
			   "a marker's text or number is too large");
	else
		in.require(event.length <= recording.image_size &&
				   event.offset <= recording.image_size - event.length,
			   "an event lies outside the image");

	event.payload = recording.trace.payloads.size();
	if (has_payload(event.kind))
		in.append(recording.trace.payloads, event.length);
	recording.trace.events.push_back(event);
}

} // namespace

void write_trace(std::ostream &out, const Recording &recording)
{
	Writer writer(out);

	writer.bytes(magic.data(), magic.size());
	writer.number(trace_version);
	writer.number(recording.traits);
	writer.number(recording.image_size);
	writer.text(recording.recorder);
	writer.number(static_cast<uint32_t>(recording.phases.size()));
	for (const std::string &phase : recording.phases)
		writer.text(phase);
	writer.number(static_cast<uint32_t>(recording.sites.size()));
	for (const Site &site : recording.sites) {
		writer.text(site.file);
		writer.number(site.line);
		writer.text(site.function);
	}
	writer.number(static_cast<uint64_t>(recording.trace.events.size()));
	for (const Event &event : recording.trace.events) {
		writer.number(kind_byte(event));
		writer.number(event.phase);
		writer.number(event.thread);
		writer.number(event.site);
		writer.number(event.offset);
		writer.number(event.length);
		if (has_payload(event.kind))
			writer.bytes(recording.trace.data(event), event.length);
	}
	writer.finish();
}

Recording read_trace(std::istream &in)
{
	Reader reader(in);
	Recording recording;

	read_header(reader, recording);
	for (auto events = reader.number<uint64_t>(); events; events--)
		read_event(reader, recording);
	reader.finish();
	return recording;
}

uint64_t fingerprint(const Trace &trace)
{
	uint64_t hash = hash_bytes(0, trace.payloads.data(), trace.payloads.size());

	for (const Event &event : trace.events) {
		hash = combine(hash, static_cast<uint64_t>(kind_byte(event)) << 16 | event.thread);
		hash = combine(combine(hash, event.offset), event.length);
	}
	return hash;
}

} // namespace crashgen
