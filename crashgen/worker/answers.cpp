// SPDX-License-Identifier: MIT
#include "worker/answers.h"

#include <algorithm>
#include <charconv>

#include "worker/job.h"

namespace crashgen {
namespace {

/* A failure that cannot be shrunk may lose thousands of stores. The state still names them all. */
constexpr size_t max_stores_listed = 64;

std::string frame_list(const std::vector<Site> &frames)
{
	json::Strings items;

	items.reserve(frames.size());
	for (const Site &frame : frames)
		items.push_back(json::Object()
					.text("site", frame.label())
					.text("function", frame.function)
					.flag("library", frame.in_library)
					.str());
	return json::array(items);
}

/* A program's libraries are always shown. Our own helpers are only if they lack a flush. */
bool starts_in_library(const Stack &stack)
{
	return std::any_of(stack.helpers.begin(), stack.helpers.end(),
			   [](const Site &frame) { return frame.in_library; });
}

json::Object &add_stack(json::Object &object, const Stack &stack)
{
	object.text("site", stack.site.label()).text("function", stack.site.function);
	object.raw("inside", starts_in_library(stack) ? frame_list(stack.helpers) : "[]");
	return object.raw("callers", frame_list(stack.callers));
}

json::Object located(const Stack &stack, const std::string &phase, unsigned int thread)
{
	json::Object object;

	return add_stack(object, stack).text("phase", phase).number("thread", thread);
}

json::Object described(const StoreNote &note)
{
	static const char *const lacks[] = {"", "flush", "fence", "sync"};
	const bool unflushed = note.lacks == Lack::flush && !starts_in_library(note.stack);

	return located(note.stack, note.phase, note.thread)
		.text("what", note.what)
		.text("holds", note.holds)
		.text("lacks", lacks[static_cast<size_t>(note.lacks)])
		.raw("helpers", unflushed ? frame_list(note.stack.helpers) : "[]")
		.text("left_out_of", note.left_out_of)
		.flag("flushed_later", note.flushed_later)
		.flag("added_later", note.added_later)
		.text("file", note.place.file)
		.text("aspect", note.place.aspect)
		.number("offset", note.place.offset)
		.number("bytes", note.bytes);
}

std::string step_object(const RecoveryStep &step)
{
	if (step.function.empty())
		return "null";
	return json::Object().text("function", step.function).text("does", step.does).str();
}

std::string recovery_object(const RecoveryNote &note)
{
	static const char *const ends[] = {"", "undone", "refused", "faulted"};
	json::Strings stored;

	stored.reserve(note.stored.size());
	for (const RecoveryStep &step : note.stored)
		stored.push_back(step_object(step));
	return json::Object()
		.text("end", ends[static_cast<size_t>(note.end)])
		.raw("step", step_object(note.step))
		.text("found", note.found)
		.text("redone_at", note.redone_at)
		.raw("stored", json::array(stored))
		.str();
}

std::string store_list(const std::vector<StoreNote> &stores)
{
	json::Strings items;

	for (size_t i = 0; i < stores.size() && i < max_stores_listed; i++)
		items.push_back(described(stores[i]).str());
	return json::array(items);
}

std::string event_list(const std::vector<EventNote> &events)
{
	/* In the order of Kind and of Fate. */
	static const char *const kinds[] = {"store",   "stream", "clwb",   "clflushopt",
					    "clflush", "fence",  "locked", "msync",
					    "call",    "return", "marker"};
	static const char *const fates[] = {"durable", "kept", "torn", "lost", "dropped", ""};
	json::Strings items;

	items.reserve(events.size());
	for (const EventNote &event : events)
		items.push_back(described(event.detail)
					.number("event", event.index)
					.text("kind", kinds[static_cast<size_t>(event.kind)])
					.text("fate", fates[static_cast<size_t>(event.fate)])
					.str());
	return json::array(items);
}

std::string difference_list(const std::vector<Difference> &differences)
{
	json::Strings items;

	items.reserve(differences.size());
	for (const Difference &each : differences)
		items.push_back(json::Object()
					.text("against", each.against)
					.number("line", each.line)
					.text("allowed", each.allowed)
					.text("found", each.found)
					.flag("is_cut", each.is_cut)
					.text("fault", each.fault)
					.str());
	return json::array(items);
}

json::Object &add_counts(json::Object &object, const Counts &counts)
{
	return object.number("crash_points", counts.exhaustive_points + counts.bounded_points)
		.number("exhaustive_points", counts.exhaustive_points)
		.number("bounded_points", counts.bounded_points)
		.number("quiet_points", counts.quiet_points)
		.number("repeat_points", counts.repeat_points)
		.number("unsearched_points", counts.unsearched_points)
		.number("abandoned_points", counts.abandoned_points)
		.number("states_checked", counts.states_checked)
		.number("states_cached", counts.states_cached)
		.number("states_pruned", counts.states_pruned);
}

json::Object &add_failure(json::Object &object, const Failure &failure, uint64_t schedule)
{
	json::Strings running;
	json::Strings crashes;

	running.reserve(failure.running.size());
	for (const CallNote &call : failure.running)
		running.push_back(
			json::Object().number("call", call.call).text("text", call.text).str());
	crashes.reserve(failure.crashes.size());
	for (const CrashNote &crash : failure.crashes)
		crashes.push_back(located(crash.stack, crash.phase, crash.thread)
					  .text("where", crash.where)
					  .raw("step", step_object(crash.step))
					  .raw("durable", store_list(crash.durable))
					  .raw("lost", store_list(crash.lost))
					  .number("stores_lost", crash.lost.size())
					  .number("events", crash.events)
					  .raw("timeline", event_list(crash.timeline))
					  .str());
	return object.text("cause", failure.cause)
		.text("rule", failure.violation.rule)
		.text("expected", failure.violation.expected)
		.text("found", failure.violation.found)
		.raw("differences", difference_list(failure.violation.differences))
		.text("state", state_name(failure))
		.number("schedule", schedule)
		.number("depth", failure.state.size())
		.raw("call", failure.call ? std::to_string(failure.call->call) : "null")
		.text("call_text", failure.call ? failure.call->text : "")
		.raw("running", json::array(running))
		.raw("crashes", json::array(crashes))
		.raw("recovery", recovery_object(failure.recovery))
		.raw("fault", frame_list(failure.fault.frames()))
		.raw("last_store", frame_list(failure.last_store.frames()))
		.text("output", failure.output)
		.texts("markers", failure.markers)
		.number("marker_count", failure.marker_count);
}

std::string in_hexadecimal(uint64_t number)
{
	char digits[16];

	return {digits, std::to_chars(digits, std::end(digits), number, 16).ptr};
}

json::Strings in_hexadecimal(const std::set<uint64_t> &numbers)
{
	json::Strings texts;

	texts.reserve(numbers.size());
	for (const uint64_t number : numbers)
		texts.push_back(in_hexadecimal(number));
	return texts;
}

std::string signature_object(const Signatures &signatures)
{
	json::Object failed;

	for (const auto &[signature, call] : signatures.failed)
		failed.number(in_hexadecimal(signature), call);
	return json::Object()
		.texts("surveyed", in_hexadecimal(signatures.surveyed))
		.texts("searched", in_hexadecimal(signatures.searched))
		.raw("failed", failed.str())
		.texts("skipped", in_hexadecimal(signatures.skipped))
		.number("calls", signatures.calls)
		.number("repeated_calls", signatures.repeated_calls)
		.str();
}

json::Object site_answer(const std::string &id, const std::string &site,
			 const std::string &function)
{
	return answer("site", id).text("site", site).text("function", function);
}

} // namespace

json::Object answer(const char *type, const std::string &id)
{
	return json::Object().text("type", type).text("id", id);
}

std::string error_line(const std::string &id, const std::exception &error)
{
	const char *kind = dynamic_cast<const BadInput *>(&error)    ? "input"
			   : dynamic_cast<const BadTarget *>(&error) ? "target"
								     : "internal";

	return answer("error", id).text("kind", kind).text("message", error.what()).str();
}

std::string progress_line(const std::string &id, const Coverage &so_far)
{
	const Outlook &outlook = so_far.outlook;
	json::Object line = answer("progress", id);
	uint64_t states = 0;

	for (const auto &[key, counts] : so_far.counts)
		states += counts.states_checked;
	line.number("states_checked", states);
	if (outlook.points) {
		const std::optional<double> left = outlook.seconds_left;
		json::Object ahead;

		ahead.number("points", outlook.points).number("searched", outlook.searched);
		ahead.raw("seconds_left", left ? std::to_string(*left) : "null");
		line.raw("outlook", ahead.str());
	}
	return line.str();
}

std::string done_line(const std::string &id, const Summary &summary)
{
	static const char *const stops[] = {"", "quota", "patience", "interrupted"};
	json::Strings rows, patterns, library_calls;
	json::Object totals;
	Counts sum;
	uint64_t in_recovery = 0;

	for (const auto &[key, counts] : summary.coverage.counts) {
		auto [depth, phase] = key;
		json::Object row;

		const std::string &name = summary.phases.at(phase);
		row.text("phase", depth > 1 && name == "program" ? "recovery" : name);
		rows.push_back(add_counts(row.number("depth", depth), counts).str());
		sum.exhaustive_points += counts.exhaustive_points;
		sum.bounded_points += counts.bounded_points;
		sum.quiet_points += counts.quiet_points;
		sum.repeat_points += counts.repeat_points;
		sum.unsearched_points += counts.unsearched_points;
		sum.abandoned_points += counts.abandoned_points;
		sum.states_checked += counts.states_checked;
		sum.states_cached += counts.states_cached;
		sum.states_pruned += counts.states_pruned;
		in_recovery += depth > 1 ? counts.states_checked : 0;
	}
	for (uint32_t pattern : summary.patterns.sorted())
		patterns.push_back(std::to_string(pattern));
	for (const auto &[call, count] : summary.library_calls)
		library_calls.push_back(json::Object()
						.text("call", call)
						.number("served", count.served)
						.number("passed", count.passed)
						.flag("is_layer", count.is_layer)
						.str());
	add_counts(totals, sum).number("recovery_states_checked", in_recovery);
	return answer("done", id)
		.flag("complete", summary.stop == Stop::none)
		.text("stopped", stops[static_cast<size_t>(summary.stop)])
		.texts("remarks", summary.remarks)
		.number("failures", summary.failures)
		.number("failing_states", summary.coverage.failing_states)
		.number("schedules", summary.schedules)
		.raw("seconds", std::to_string(summary.seconds))
		.number("states_audited", summary.coverage.states_audited)
		.number("points_outside", summary.coverage.points_outside)
		.number("least_budget", summary.coverage.least_budget)
		.number("hangs", summary.coverage.hangs)
		.raw("totals", totals.str())
		.raw("coverage", json::array(rows))
		.raw("dump", summary.dump)
		.text("uncrashed", summary.uncrashed)
		.texts("lacks", {summary.lacks.calls.begin(), summary.lacks.calls.end()})
		.flag("only_lacks", summary.lacks.leave_nothing)
		.number("stores", summary.stores)
		.number("markers", summary.markers)
		.text("marks", summary.marks)
		.raw("library_calls", json::array(library_calls))
		.raw("patterns", json::array(patterns))
		.raw("signatures", signature_object(summary.signatures))
		.str();
}

std::string warning_line(const std::string &id, const Warning &warning)
{
	static const char *const types[] = {"not-in-transaction", "not-durable", "redundant-flush",
					    "redundant-fence"};
	json::Object line = answer("warning", id);

	return add_stack(line, warning.stack)
		.text("kind", types[static_cast<size_t>(warning.type)])
		.text("phase", warning.phase)
		.number("count", warning.count)
		.number("executions", warning.executions)
		.number("bytes", warning.bytes)
		.text("file", warning.place.file)
		.text("aspect", warning.place.aspect)
		.number("offset", warning.place.offset)
		.str();
}

std::string report_line(const std::string &id, const Report &report, bool confirmed)
{
	json::Object failure = report.drop.empty() ? answer("failure", id) : json::Object();

	add_failure(failure, report.failure, report.schedule).flag("confirmed", confirmed);
	if (!report.recording.empty())
		failure.text("recording", report.recording);
	if (report.drop.empty())
		return failure.str();
	return site_answer(id, report.drop, report.function)
		.flag("needed", true)
		.raw("failure", failure.str())
		.str();
}

std::string unneeded_site_line(const std::string &id, const std::string &site,
			       const std::string &function)
{
	return site_answer(id, site, function).flag("needed", false).raw("failure", "null").str();
}

std::string state_name(const Failure &failure)
{
	return failure.state.empty() ? state_of_run : format_state(failure.state);
}

} // namespace crashgen
