// SPDX-License-Identifier: MIT
#include "worker/program_run.h"

#include "engine/trace/idle_fences.h"
#include "engine/trace/join.h"
#include "engine/trace/open.h"

namespace crashgen {
namespace {

Rules rules_without_idle_fences(const Trace &trace, Domain domain)
{
	auto idle = std::make_shared<std::vector<bool>>();
	IdleFences fences;

	for (const Event &event : trace.events)
		idle->push_back(fences.is_idle(event));

	const auto is_idle = [idle, first = trace.events.data()](const Event &event) -> bool {
		/* A recovery's have been left out already. */
		const std::less<const Event *> below;

		return !below(&event, first) && below(&event, first + idle->size()) &&
		       (*idle)[&event - first];
	};
	return {domain, is_idle, true};
}

/*
 * Picks the stores of libpmemobj that are never flushed. It keeps its locks and pointers in the
 * pool, and those dozens of small stores would take the whole budget at every point.
 */
std::function<bool(uint32_t)> run_time_stores(const Trace &trace, const Legend &legend)
{
	std::multimap<uint64_t, uint32_t> unflushed;
	std::set<uint32_t> stores;

	for (uint32_t i = 0; i < trace.events.size(); i++) {
		const Event &event = trace.events[i];

		if (event.kind == Kind::store && legend.phase(event.phase) == "libpmemobj")
			unflushed.emplace(line_of(event.offset), i);
		else if (is_flush(event.kind))
			unflushed.erase(unflushed.lower_bound(line_of(event.offset)),
					unflushed.lower_bound(event.offset + event.length));
	}
	for (const auto &[line, store] : unflushed)
		stores.insert(store);
	return [stores = std::move(stores)](uint32_t store) { return stores.count(store) > 0; };
}

Recording open_over_image(const Job &job, const ProgramOptions &program, const std::string &trace)
{
	LogOptions log = program.log;

	log.files = Layout::read(job.files.image);
	return open_recording(trace, log, program.trace_name);
}

} // namespace

ProgramRun::ProgramRun(const Job &job, const ProgramOptions &program)
	: recording(open_over_image(job, program, program.traces.begin()->second)),
	  pool(job.files.image, recording.layout), image(pool.data(), pool.size())
{
	recording.source_root = program.source_root;
	move_trace(program.trace_name);
}

bool ProgramRun::take(const Job &job, const ProgramOptions &program, const std::string &trace)
{
	Recording next = open_over_image(job, program, trace);

	if (!same_layout(next.layout, pool.layout()))
		return false;
	replace_run(recording, std::move(next));
	move_trace(program.trace_name);
	return true;
}

void ProgramRun::move_trace(const std::string &name)
{
	const std::vector<Event> &events = run.calls.events;

	run.calls = std::exchange(recording.trace, {});
	if (std::none_of(events.begin(), events.end(), is_programs_store))
		throw std::runtime_error(name +
					 " has no store to the pool, so there is nothing to check");
	pool.expect_stores(run.calls);
}

void ProgramRun::spare_budget(SearchOptions &options) const
{
	options.rules = rules_without_idle_fences(run.calls, options.rules.domain);
	options.is_background = run_time_stores(run.calls, recording);
}

} // namespace crashgen
