// SPDX-License-Identifier: MIT
/*
 * Runs the QEMU recorder's self-test, and lists its events as record/selftest/guest.S writes them.
 * The guest is given by a description, as for a worker.
 */
#include <algorithm>
#include <iomanip>
#include <iostream>
#include <sstream>

#include "check/guest/emulator.h"
#include "support/files.h"
#include "support/keys.h"

namespace crashgen::guest {
namespace {

constexpr double seconds_for_a_step = 20;
/* The bytes after the device. */
constexpr size_t is_done = 0, is_unlisted = 1;

void list_event(const Trace &trace, const Event &event, Legend &legend)
{
	static const std::vector<std::string> names = {"store",   "stream", "clwb",   "clflushopt",
						       "clflush", "fence",  "locked", "msync"};
	const Stack stack = legend.stack(event.site);
	std::ostringstream bytes;

	std::cout << names.at(static_cast<size_t>(event.kind));
	for (uint64_t i = 0; is_store(event.kind) && i < event.length; i++)
		bytes << std::hex << std::setw(2) << std::setfill('0') << +trace.data(event)[i];
	if (event.length)
		std::cout << ' ' << event.offset << ' '
			  << (is_store(event.kind) ? bytes.str() : std::to_string(event.length));
	if (event.element)
		std::cout << " by " << +event.element;
	if (const size_t callers = stack.helpers.size() + stack.callers.size())
		std::cout << " under " << callers;
	std::cout << '\n';
}

void list_step(const Trace &trace, const std::vector<Access> &accesses,
	       std::vector<uint32_t> accesses_before, Legend &legend)
{
	size_t next = 0;

	accesses_before.push_back(accesses.size());
	for (size_t i = 0; i < accesses_before.size(); i++) {
		for (; next < accesses_before[i]; next++)
			if (!accesses[next].is_store())
				std::cout << "load " << accesses[next].offset() << ' '
					  << accesses[next].length() << '\n';
		if (i < trace.events.size())
			list_event(trace, trace.events[i], legend);
	}
}

/* Makes the stores of @trace to @image, which must then be what the @device holds. */
void rebuild(std::vector<uint8_t> &image, const Trace &trace, const std::vector<uint64_t> &pages,
	     const uint8_t *device)
{
	for (const Event &event : trace.events) {
		if (!is_store(event.kind))
			continue;
		std::copy_n(trace.data(event), event.length, &image[event.offset]);
		for (const uint64_t at : {event.offset, event.offset + event.length - 1})
			if (!std::count(pages.begin(), pages.end(), at / 4096 * 4096))
				throw std::runtime_error("it missed the page of the store at " +
							 std::to_string(event.offset));
	}

	const auto missed = std::mismatch(image.begin(), image.end(), device).first;
	if (missed != image.end())
		throw std::runtime_error("it missed a store at " +
					 std::to_string(missed - image.begin()));
}

void list_guest(const json::Fields &description)
{
	uint64_t device_size = 0, memory_size = 0;

	Keys(description).number("device_size", device_size, 1, UINT32_MAX);
	Keys(description).number("memory_size", memory_size, device_size + 2, UINT32_MAX);

	const Descriptor file(must(memfd_create("memory", MFD_CLOEXEC), "memfd_create"));
	must(ftruncate(file.get(), static_cast<off_t>(memory_size)), "ftruncate");

	const Mapping memory(memory_size, PROT_READ, MAP_SHARED, file.get());
	const uint8_t *mailbox = memory.data() + device_size;
	std::vector<uint8_t> image(device_size);
	Desk desk(description);
	Emulator emulator(description, file.get(), desk);

	emulator.start();
	desk.watch({true, true, true});
	while (!mailbox[is_done]) {
		Trace trace;
		std::vector<Access> accesses;
		std::vector<uint32_t> accesses_before;

		if (const std::optional<Violation> end = emulator.run(seconds_for_a_step))
			throw std::runtime_error(end->found);
		desk.take(&trace, &accesses, &accesses_before);
		if (!mailbox[is_unlisted])
			list_step(trace, accesses, accesses_before, desk.legend());
		rebuild(image, trace, desk.take_stored_pages(), memory.data());
	}
}

} // namespace
} // namespace crashgen::guest

int main(int argc, char **argv)
{
	if (argc != 2) {
		std::cerr << "usage: crashgen-qemu-events DESCRIPTION\n";
		return 2;
	}
	try {
		crashgen::guest::list_guest(crashgen::json::parse(argv[1]));
		return 0;
	} catch (const std::exception &error) {
		std::cerr << error.what() << '\n';
		return 3;
	}
}
