// SPDX-License-Identifier: MIT
#include "worker/job.h"

#include <charconv>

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

/* The time runs from now. */
Pace parse_pace(Keys &keys)
{
	constexpr uint64_t week = 7 * 24 * 3600;
	uint64_t milliseconds = 0;
	Pace pace;

	pace.region = {keys.take<std::string>("from", "a string"),
		       keys.take<std::string>("to", "a string")};
	pace.all_repeats = keys.flag("all_repeats");
	keys.number("milliseconds", milliseconds, 0, 1000 * week);
	if (milliseconds)
		pace.deadline = Pace::Clock::now() + std::chrono::milliseconds(milliseconds);
	return pace;
}

RepeatOptions parse_repeats(Keys &keys, const std::string &mode)
{
	RepeatOptions options;

	options.mode = mode;
	keys.number("context", options.context, 0, 1000);
	for (const std::string &text : keys.list("known")) {
		uint64_t signature = 0;
		const auto [end, error] =
			std::from_chars(text.data(), text.data() + text.size(), signature, 16);

		if (error != std::errc() || end != text.data() + text.size())
			throw BadInput("known has signatures, in hexadecimal");
		options.known.insert(signature);
	}
	return options;
}

/* Each is the number of a schedule, an equals sign, and a path. */
void parse_later_traces(const json::Strings &entries, std::map<uint64_t, std::string> &traces)
{
	for (const std::string &entry : entries) {
		uint32_t schedule = 0;
		const char *end =
			std::from_chars(entry.data(), entry.data() + entry.size(), schedule).ptr;

		if (*end != '=' || schedule <= traces.rbegin()->first)
			throw BadInput("later_traces has N=PATH for schedules in rising order");
		traces[schedule] = end + 1;
	}
}

GuestProgram parse_guest_program(Keys &keys)
{
	GuestProgram program{keys.list("argv"),      keys.list("environment"),
			     keys.text("directory"), keys.text("contents"),
			     keys.text("shell"),     keys.text("helper"),
			     keys.text("shim"),      keys.flag("check_has_markers")};

	if (program.argv.empty() || program.shell.empty() || program.helper.empty())
		throw BadInput("the subject guest-program needs argv, shell and helper");
	return program;
}

void parse_program(Keys &keys, Job &job, const std::string &command)
{
	ProgramOptions &program = job.program.emplace();

	program.check = {command, keys.text("scratch"), keys.text("name"), job.timeout};
	if (keys.flag("dump"))
		program.check.role = command::Role::dump;
	program.check.launcher = {keys.list("launcher_environment"), keys.list("launcher")};
	program.check.unrecorded = keys.text("unrecorded");
	keys.number("jobs", program.check.jobs, 1, 1024);
	program.log.pool = keys.text("pool");
	program.log.pool_is_exact = keys.flag("recorded");
	program.surroundings = {program.log.pool, program.log.pool_is_exact, keys.list("outputs")};
	program.traces = {{job.schedule, job.files.trace}};
	parse_later_traces(keys.list("later_traces"), program.traces);
	program.trace_name = keys.text("trace_name");
	program.saved_as = keys.text("saved_as");
	program.source_root = keys.text("source_root");
	program.fail_fast = keys.flag("fail_fast");
	program.fit_budget = keys.flag("fit_budget");
	if (job.subject.name == "guest-program")
		program.in_guest = parse_guest_program(keys);
	program.pace = parse_pace(keys);
	program.pace.fit_budget = program.fit_budget;
	if (program.in_guest)
		program.pace.allowances.short_run /= 10; /* as its checks cost ten times as much */
	if (job.task == Job::Task::replay)
		program.surroundings = {};
}

void check_keys_together(const Job &job)
{
	const RecordedFiles &files = job.files;

	if (job.task != Job::Task::replay && !(job.state.empty() && job.drop.empty()))
		throw BadInput("state and drop are for a replay job");
	if (!files.trace.empty() && !job.save_trace.empty())
		throw BadInput("trace does not go with save_trace");
	if (!job.program && job.task == Job::Task::inspect)
		throw BadInput("an inspect job needs check");
	if (!job.program && (files.trace.empty() != files.image.empty() ||
			     files.trace.empty() != files.last_image.empty()))
		throw BadInput("trace, image and last_image go together");
	if (job.program && (!job.program->in_guest || job.task == Job::Task::inspect) &&
	    (files.trace.empty() || files.image.empty()))
		throw BadInput("check needs trace and image");
	if (job.task == Job::Task::survey && !job.repeats)
		throw BadInput("a survey job needs skip_repeats");
	if (job.repeats && (job.program || job.task == Job::Task::fences))
		throw BadInput("skip_repeats goes neither with check nor with an audit of fences");
	if (job.program && job.task == Job::Task::fences)
		throw BadInput("with check, fences are not audited");
}

} // namespace

void parse_job(std::string_view line, Job &job)
{
	Keys keys(json::parse(line));

	job.id = keys.text("id");
	job.task = static_cast<Job::Task>(
		keys.choice("job", {"search", "replay", "fences", "inspect", "survey"}));
	job.subject.name = keys.text("subject");
	job.subject.workload = keys.text("workload");
	job.subject.mode = keys.text("mode");
	keys.number("seed", job.subject.seed, 0, UINT64_MAX);
	job.domain = static_cast<Domain>(keys.choice("model", {"adr", "eadr", "weak-clflush"}));
	keys.number("budget", job.budget, 1, 100000000);
	keys.number("schedule", job.schedule, 0, UINT32_MAX);
	keys.number("schedules", job.schedules, 1, 1000000);
	keys.number("audit", job.audit, 0, 1000);
	keys.number("audit_every", job.audit_every, 1, 1000);
	keys.seconds("timeout", job.timeout);
	keys.number("max_failures", job.max_failures, 1, 10000);
	job.share = keys.take<bool>("share", "true or false").value_or(true);
	job.patterns = keys.flag("patterns");
	job.patterns_by_stack = keys.flag("patterns_by_stack");
	if (keys.flag("skip_repeats"))
		job.repeats = parse_repeats(keys, job.subject.mode);
	job.files = {keys.text("trace"), keys.text("image"), keys.text("last_image")};
	job.save_trace = keys.text("save_trace");
	job.save_image = keys.text("save_image");
	job.state = keys.text("state");
	job.drop = keys.text("drop");
	job.recording = keys.text("recording");
	for (const std::string &site : keys.list("skip"))
		job.skip.insert(site);
	if (const std::string command = keys.text("check"); !command.empty())
		parse_program(keys, job, command);
	keys.number("depth", job.depth, 1, max_depth);
	keys.finish();

	if (job.task == Job::Task::replay)
		check_replay(job);
	check_keys_together(job);
}

SearchOptions search_options(const Job &job)
{
	SearchOptions options;

	options.rules.domain = job.domain;
	options.depth = job.depth;
	options.budget = job.budget;
	options.seed = job.subject.seed;
	return options;
}

} // namespace crashgen
