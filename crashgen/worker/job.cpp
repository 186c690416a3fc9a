// SPDX-License-Identifier: MIT
#include "worker/job.h"

#include "engine/search/state.h"
#include "support/keys.h"

namespace crashgen {
namespace {

constexpr unsigned int max_depth = 4;

void check_replay(Job &job)
{
	if (job.state == state_of_run)
		return;

	size_t crashes = parse_state(job.state).size();
	if (crashes > max_depth)
		throw BadInput("a state has 4 crashes at most");
	job.depth = static_cast<unsigned int>(crashes);
}

} // namespace

void parse_job(std::string_view line, Job &job)
{
	Keys keys(json::parse(line));

	job.id = keys.text("id");
	job.task = static_cast<Job::Task>(keys.choice("job", {"search", "replay", "fences"}));
	job.subject.name = keys.text("subject");
	job.subject.workload = keys.text("workload");
	job.subject.mode = keys.text("mode");
	keys.number("seed", job.subject.seed, 0, UINT64_MAX);
	job.domain = static_cast<Domain>(keys.choice("model", {"adr", "eadr", "weak-clflush"}));
	keys.number("depth", job.depth, 1, max_depth);
	keys.number("budget", job.budget, 1, 100000000);
	keys.number("schedule", job.schedule, 0, UINT32_MAX);
	keys.number("schedules", job.schedules, 1, 1000000);
	keys.number("audit", job.audit, 0, 1000);
	keys.seconds("timeout", job.timeout);
	keys.number("max_failures", job.max_failures, 1, 10000);
	job.trace = keys.text("trace");
	job.pool = keys.text("pool");
	job.save_trace = keys.text("save_trace");
	job.save_image = keys.text("save_image");
	job.state = keys.text("state");
	job.drop = keys.text("drop");
	for (const std::string &site :
	     keys.take<json::Strings>("skip", "a list of strings").value_or(json::Strings()))
		job.skip.insert(site);
	keys.finish();

	if (job.trace.empty() != job.pool.empty() ||
	    (!job.trace.empty() && !job.save_trace.empty()))
		throw BadInput("trace and pool go together, and without save_trace");
	if (job.task == Job::Task::replay)
		check_replay(job);
	else if (!job.state.empty() || !job.drop.empty())
		throw BadInput("state and drop are for a replay job");
}

} // namespace crashgen
