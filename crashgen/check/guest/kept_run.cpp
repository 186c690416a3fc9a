// SPDX-License-Identifier: MIT
#include "check/guest/kept_run.h"

#include <cstring>
#include <sstream>

#include "engine/trace/trace_bytes.h"

namespace crashgen::guest {
namespace {

constexpr std::string_view alphabet =
	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

std::string to_base64(std::string_view bytes)
{
	std::string text;
	unsigned int bits = 0, count = 0;

	for (const unsigned char byte : bytes)
		for (bits = bits << 8 | byte, count += 8; count >= 6; count -= 6)
			text.push_back(alphabet[bits >> (count - 6) & 63]);
	if (count)
		text.push_back(alphabet[bits << (6 - count) & 63]);
	return text.append(-text.size() % 4, '=');
}

std::string from_base64(std::string_view text)
{
	std::string bytes;
	unsigned int bits = 0, count = 0;

	for (const char letter : text.substr(0, text.find('='))) {
		const size_t value = alphabet.find(letter);

		if (value == std::string_view::npos)
			throw BadInput("it is not in base64");
		bits = bits << 6 | static_cast<unsigned int>(value);
		count += 6;
		if (count >= 8)
			bytes.push_back(static_cast<char>(bits >> (count -= 8)));
	}
	return bytes;
}

uint64_t word_at(const uint8_t *image, uint64_t index)
{
	uint64_t word = 0;

	std::memcpy(&word, image + 8 * index, 8);
	return word;
}

/* By turns: a count of words and those words, and how often the last of them comes again. */
void write_image(TraceWriter &out, const uint8_t *image, uint64_t words)
{
	for (uint64_t at = 0; at < words;) {
		uint64_t end = at + 1, repeats = 0;
		const auto repeats_at = [&](uint64_t index) {
			return index < words && word_at(image, index) == word_at(image, index - 1);
		};

		while (end < words && !(repeats_at(end) && repeats_at(end + 1)))
			end++;
		while (repeats_at(end + repeats))
			repeats++;
		out.number(static_cast<uint32_t>(end - at));
		out.bytes(image + 8 * at, 8 * (end - at));
		out.number(static_cast<uint32_t>(repeats));
		at = end + repeats;
	}
}

void read_image(TraceReader &in, uint8_t *image, uint64_t words)
{
	for (uint64_t at = 0; at < words;) {
		const uint64_t count = in.number<uint32_t>();

		in.require(count && count <= words - at, "its image is damaged");
		in.bytes(image + 8 * at, 8 * count);
		at += count;

		uint64_t repeats = in.number<uint32_t>();
		in.require(repeats <= words - at, "its image is damaged");
		for (; repeats; repeats--, at++)
			std::memcpy(image + 8 * at, image + 8 * (at - 1), 8);
	}
}

} // namespace

Recording named_recording(const Trace &trace, Legend &legend, uint64_t image_size)
{
	std::unordered_map<uint32_t, uint32_t> numbers;
	Recording recording;

	recording.recorder = "qemu";
	recording.traits =
		tells_streaming | tells_flushes | sees_kernel_stores | verified | has_stacks;
	recording.image_size = image_size;
	recording.trace = trace;
	recording.sites.emplace_back(); /* of the markers */
	for (Event &event : recording.trace.events) {
		while (recording.phases.size() <= event.phase)
			recording.phases.push_back(
				legend.phase(static_cast<uint8_t>(recording.phases.size())));
		if (is_marker(event.kind))
			continue;

		const auto [entry, is_new] =
			numbers.try_emplace(event.site, recording.sites.size());
		if (is_new) {
			recording.sites.emplace_back();
			recording.set_stack(entry->second, legend.stack(event.site));
		}
		event.site = entry->second;
	}
	return recording;
}

std::string encode_run(const Recording &recording, const uint8_t *first_image)
{
	std::ostringstream trace, whole;
	TraceWriter out(whole);

	write_trace(trace, recording);

	const std::string bytes = trace.str();
	out.number(recording.image_size);
	write_image(out, first_image, recording.image_size / 8);
	out.number<uint64_t>(bytes.size());
	out.bytes(bytes.data(), bytes.size());
	out.finish();
	return to_base64(whole.str());
}

Recording decode_run(std::string_view text, uint8_t *first_image, uint64_t size)
try {
	std::istringstream whole(from_base64(text));
	TraceReader in(whole);
	std::vector<uint8_t> bytes;

	if (const auto found = in.number<uint64_t>(); found != size)
		throw BadInput("it is of a device of " + std::to_string(found) + " bytes, not " +
			       std::to_string(size));
	read_image(in, first_image, size / 8);
	in.append(bytes, in.number<uint64_t>());
	in.finish();

	std::istringstream trace({bytes.begin(), bytes.end()});
	Recording recording = read_trace(trace);
	in.require(recording.image_size == size, "its trace is of another device");
	return recording;
} catch (const BadInput &error) {
	throw BadInput(std::string("the failure's recording cannot be used: ") + error.what());
}

} // namespace crashgen::guest
