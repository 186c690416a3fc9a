// SPDX-License-Identifier: MIT
#include "diary.h"

#include <algorithm>

#include "support/errors.h"

namespace crashgen::program {
namespace {

/* No program's run has an event of this kind. A trace allows each this much text. */
constexpr Kind carrier = Kind::call_return;
constexpr size_t carried_bytes = 1 << 16;

} // namespace

bool Diary::has_markers() const
{
	return !halts.empty() && !halts.back().is_sync; /* No sync is noted after a marker. */
}

std::string Diary::marker_lines(const std::vector<std::string> &texts) const
{
	std::string lines;

	for (size_t i = 0; i < texts.size(); i++)
		if (!halts.at(i).is_sync)
			lines += texts[i] + '\n';
	return lines;
}

void Diary::attach_to(Trace &trace) const
{
	fs::Writer out;

	copies.write(out);
	out.number(last_copy);
	out.number(spares_command);
	for (const Halt &halt : halts) {
		out.number(halt.is_sync);
		out.number(halt.copy ? *halt.copy + 1 : 0);
		out.number(halt.threads.size());
		for (const uint32_t thread : halt.threads)
			out.number(thread);
	}

	const std::string bytes = out.take();
	for (size_t at = 0; at < bytes.size(); at += carried_bytes)
		trace.add({carrier, 0, 0, 0, 0, std::min(carried_bytes, bytes.size() - at)},
			  &bytes[at]);
}

void Diary::detach_from(Trace &trace)
try {
	std::vector<Event> &events = trace.events;
	const auto first = std::find_if(events.begin(), events.end(),
					[](const Event &event) { return event.kind == carrier; });
	std::string bytes;

	for (auto event = first; event != events.end(); ++event)
		bytes += event->kind == carrier ? trace.text(*event) : "";
	events.erase(first, events.end());

	fs::Reader in(bytes);
	copies.read(in);
	last_copy = in.number();
	spares_command = in.number();
	for (const Event &event : events) {
		if (event.kind != Kind::marker)
			continue;

		Halt &halt = halts.emplace_back();
		halt.is_sync = in.number();
		if (const size_t copy = in.number())
			halt.copy = copy - 1;
		for (uint64_t left = in.number(); left; left--)
			halt.threads.push_back(static_cast<uint32_t>(in.number()));
	}
} catch (const std::out_of_range &) {
	throw BadInput("the failure's recording is not that of a program");
}

} // namespace crashgen::program
