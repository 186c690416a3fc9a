// SPDX-License-Identifier: MIT
#include "worker/driven_run.h"

#include <algorithm>
#include <fstream>

#include "engine/trace/open.h"
#include "targets/ctfs/driver_markers.h"

namespace crashgen {
namespace {

/* Set in the sites of the driver's events. */
constexpr uint32_t driven_site = 1U << 31;

} // namespace

DrivenRun::DrivenRun(const Job &job, const Run &twin, const Subject &subject, Legend &builtin)
	: job_(job), builtin_(builtin)
{
	LogOptions options;

	options.image_size = subject.image_size();
	options.skipped_files = {"pm.h", "pm.c", "pm_x86.c"};
	recording_ = open_recording(job.trace, options);
	split(twin.calls, driver::end_marker(subject.answers(), true));
}

/* Each marker must be the twin's next one, or the oracle would be that of another run. */
void DrivenRun::split(const Trace &twin, const std::string &last_marker)
{
	const Trace &trace = recording_.trace;
	const auto marker_from = [&](auto from) {
		return std::find_if(from, twin.events.end(),
				    [](const Event &event) { return is_marker(event.kind); });
	};
	auto next = marker_from(twin.events.begin());
	Trace *part = &setup_;

	for (Event event : trace.events) {
		if (!is_marker(event.kind)) {
			event.site |= driven_site;
			event.phase = 0;
			part->add(event, trace.data(event));
		} else if (next != twin.events.end() &&
			   trace.text(event) ==
				   driver::call_marker(next->offset,
						       next->kind == Kind::call_return)) {
			part = &run_.calls;
			part->add(*next, twin.data(*next));
			next = marker_from(next + 1);
		} else {
			if (next != twin.events.end() || trace.text(event) != last_marker)
				run_.violation = Violation{
					"result", "the optimised build answers as Linux does",
					"it does not, though the build with hooks does"};
			return;
		}
	}
	throw std::runtime_error("the trace stops before the workload does");
}

void DrivenRun::set_up(Image &image) const
{
	image.apply(setup_);
	if (run_.violation)
		return;

	const Image::Scope scope(image);
	std::ifstream pool(job_.pool, std::ios::binary);
	std::array<char, 4096> page{};

	image.apply(run_.calls);
	for (uint64_t at = 0; at < image.size(); at += page.size()) {
		if (!pool.read(page.data(), page.size()))
			throw std::runtime_error("cannot read " + job_.pool);
		if (std::memcmp(page.data(), image.data() + at, page.size()) != 0)
			throw std::runtime_error(
				"the trace does not give the last image: " + recording_.recorder +
				" missed a store to the page at " + std::to_string(at));
	}
}

Site DrivenRun::site(uint32_t index)
{
	constexpr std::string_view root = "ref-impl/";

	if (!(index & driven_site))
		return builtin_.site(index);

	Site site = recording_.site(index & ~driven_site);

	if (const size_t at = site.file.rfind(root); at != std::string::npos)
		site.file.erase(0, at + root.size());
	site.function = site.function.substr(0, site.function.find('.'));
	return site;
}

} // namespace crashgen
