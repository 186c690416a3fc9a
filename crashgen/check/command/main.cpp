// SPDX-License-Identifier: MIT
/* crashgen-external: one job on a recorded trace and the user's checker. See docs/crashgen.md. */
#include <fcntl.h>
#include <sys/resource.h>

#include <chrono>
#include <cstring>

#include "check/command/survey.h"
#include "engine/trace/open.h"
#include "worker/answers.h"
#include "support/child.h"
#include "support/keys.h"

namespace crashgen::external {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t max_ranges_listed = 64;
constexpr size_t max_markers_listed = 16;
constexpr size_t max_warnings = 1000;
constexpr unsigned int seconds_to_stop = 10;

struct Request {
	std::string image;
	std::string last_image;
	std::string trace;
	std::string trace_name;
	std::string source_root;
	LogOptions log;
	CheckOptions check;
	json::Strings outputs; /* what the program wrote beside its pool */
	SearchOptions search;
	bool fail_fast = false;
	State state; /* to replay, if not empty */
	std::string save_image;
};

Request parse_request(const std::string &line)
{
	Keys keys(json::parse(line));
	Request request;

	request.image = keys.text("image");
	request.last_image = keys.text("last_image");
	request.trace = keys.text("trace");
	request.trace_name = keys.text("trace_name");
	request.source_root = keys.text("source_root") + "/";
	request.log.pool = keys.text("pool");
	keys.number("pool_is_exact", request.log.pool_is_exact, 0, 1);
	request.check.command = keys.text("check");
	request.check.scratch = keys.text("scratch");
	request.check.name = keys.text("name");
	request.check.watched = keys.text("watched");
	request.outputs = keys.take<json::Strings>("outputs", "a list").value_or(json::Strings());
	keys.seconds("timeout", request.check.timeout);
	keys.number("jobs", request.check.jobs, 1, 1024);
	request.search.rules.domain =
		static_cast<Domain>(keys.choice("model", {"adr", "eadr", "weak-clflush"}));
	request.search.budget = 0;
	keys.number("budget", request.search.budget, 0, 100000000);
	keys.number("seed", request.search.seed, 0, UINT64_MAX);
	keys.number("fail_fast", request.fail_fast, 0, 1);
	if (std::string state = keys.text("state"); !state.empty())
		request.state = parse_state(state);
	request.save_image = keys.text("save_image");
	keys.finish();
	if (request.state.size() > 1)
		throw BadInput("a program's state has one crash");
	return request;
}

void say(const std::string &line)
{
	if (!Channel(-1, STDOUT_FILENO).send(line))
		interrupted = 1;
}

Recording open_trace(Request &request, uint64_t image_size)
{
	request.log.image_size = image_size;

	Recording recording = open_recording(request.trace, request.log, request.trace_name);
	const std::vector<Event> &events = recording.trace.events;
	if (std::none_of(events.begin(), events.end(),
			 [](const Event &event) { return is_store(event.kind) && event.length; }))
		throw std::runtime_error(request.trace_name +
					 " has no store to the pool, so there is nothing to check");
	/* So that a failure has one id wherever the project is checked out. */
	for (Site &site : recording.sites)
		if (request.source_root != "/" && site.file.rfind(request.source_root, 0) == 0)
			site.file.erase(0, request.source_root.size());
	return recording;
}

class Session {
public:
	explicit Session(Request request)
		: request_(std::move(request)), pool_(request_.image),
		  recording_(open_trace(request_, pool_.size())),
		  image_(pool_.data(), pool_.size()), checks_(pool_, trace(), request_.check),
		  examiner_(trace(), recording_, image_, checks_, request_.search.rules)
	{
		pool_.expect_stores(trace());
		request_.search.rules =
			rules_without_idle_fences(trace(), request_.search.rules.domain);
	}

	void run()
	{
		if (request_.state.empty())
			search();
		else
			replay();
	}

private:
	const Trace &trace() const { return recording_.trace; }

	void search()
	{
		SearchOptions &options = request_.search;
		Clock::time_point reported = Clock::now();

		options.is_background = run_time_stores(trace(), recording_);
		if (!options.budget)
			options.budget = affordable_budget(trace(), image_, options);
		describe();
		/* The harness puts the pool back, and then ends our input. */
		Channel(STDIN_FILENO, -1).receive();
		warn();

		OutputWatch outputs(request_.outputs);
		const Ending &first = check_first_image();
		require_unread(outputs);
		if (!announce(first))
			return;
		if (checks_.habits().opens_pool)
			refuse_use_of_pool();
		OutputWatch pool(forbidden_pool(), false);
		/* Markers, or holes that it skips, can give it cause to read some images only. */
		if (checks_.habits().use == Use::none && checks_.markers().empty())
			require_copy_read();

		const Survey found = survey(
			trace(), image_, checks_, options, request_.fail_fast, [&](uint64_t n) {
				if (Clock::now() - reported < std::chrono::milliseconds(500))
					return;
				reported = Clock::now();
				say(answer("progress", "").number("states_checked", n).str());
			});
		require_unread(outputs);
		if (!pool.read_file().empty())
			refuse_use_of_pool();
		if (found.stopped.empty())
			require_copy_read();

		std::set<std::string> causes;
		for (const State &state : found.suspects)
			if (auto failure = examiner_.examine(state, true))
				if (causes.insert(failure->failure.cause).second)
					report(*failure);
		conclude(found);
	}

	void replay()
	{
		if (!request_.save_image.empty()) {
			examiner_.build(request_.state,
					[this] { save_image(request_.save_image); });
			say(answer("saved", "").str());
		}
		if (!announce(check_first_image()))
			return;
		if (auto failure = examiner_.examine(request_.state, false))
			report(*failure);
		conclude({});
	}

	void save_image(const std::string &path) const
	{
		Descriptor file(
			must(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
			     "cannot create " + path));

		pool_.write_all(file.get(), path);
	}

	/* The search meets this state again, and takes the answer from here. */
	const Ending &check_first_image()
	{
		return checks_.finish(checks_.start({image_.digest(), 0}));
	}

	void require_copy_read() const
	{
		const Use use = checks_.habits().use;

		if (use == Use::read || request_.check.watched.empty())
			return;
		throw BadInput(std::string("the checker ") +
			       (use == Use::none ? "never opened the crash image"
						 : "opened the crash image, and never read it") +
			       "; it must read the file that takes the place of {} in --check");
	}

	/* A pool that we recorded is ours alone. The first image of a trace may serve other runs.
	 */
	std::vector<std::string> forbidden_pool() const
	{
		if (request_.last_image.empty() || checks_.habits().fills_pool)
			return {};
		return {request_.last_image};
	}

	[[noreturn]] void refuse_use_of_pool() const
	{
		throw BadInput(
			"the checker opened " + request_.check.watched +
			", which holds no crash image; it must judge the file that takes the "
			"place of {} in --check. To compare that with the first image, give it "
			"a copy of the pool");
	}

	static void require_unread(OutputWatch &outputs)
	{
		if (const std::string path = outputs.read_file(); !path.empty())
			throw std::runtime_error(
				"the program wrote " + path +
				", and it was read during the checks. Only the pool is crashed, so "
				"a checker finds that file as the whole run left it; to tell it "
				"what "
				"was done before a crash, use markers");
	}

	/* Returns whether the checker accepts the first image. */
	bool announce(const Ending &ending) const
	{
		if (!ending.rule.empty())
			say(answer("rejected", "")
				    .text("found", ending.found)
				    .text("output", ending.output)
				    .str());
		else
			say(answer("accepted", "")
				    .text("instead", checks_.habits().instead)
				    .flag("take_turns", checks_.habits().take_turns)
				    .str());
		return ending.rule.empty();
	}

	void describe()
	{
		const std::vector<Event> &events = trace().events;
		std::vector<ByteRange> ranges;
		json::Strings listed;
		json::Strings other_files;
		std::set<uint16_t> threads;
		bool changes_a_byte = false;
		uint64_t bytes = 0;
		bool ends_as_it_began = false;

		{
			const Digest first = image_.digest();
			Image::Scope scope(image_);

			image_.apply(trace());
			ends_as_it_began = image_.digest() == first;
			if (!request_.last_image.empty())
				ranges = pool_.differences(request_.last_image);
		}
		for (const Event &event : events) {
			if (!is_store(event.kind))
				continue;
			threads.insert(event.thread);
			changes_a_byte |= std::memcmp(pool_.data() + event.offset,
						      trace().data(event), event.length) != 0;
		}
		other_files.reserve(recording_.other_files.size());
		for (const std::string &path : recording_.other_files)
			other_files.push_back(json::quote(path));
		for (const ByteRange &range : ranges) {
			bytes += range.length;
			if (listed.size() < max_ranges_listed)
				listed.push_back(json::array({std::to_string(range.offset),
							      std::to_string(range.length)}));
		}
		say(answer("recording", "")
			    .text("recorder", recording_.recorder)
			    .number("traits", recording_.traits)
			    .number("stores",
				    std::count_if(events.begin(), events.end(),
						  [](auto &e) { return is_store(e.kind); }))
			    .number("threads", threads.size())
			    .raw("other_files", json::array(other_files))
			    .flag("changes_a_byte", changes_a_byte)
			    .number("markers", checks_.markers().size())
			    .flag("markers_fit", checks_.markers_fit_variable())
			    .number("budget", request_.search.budget)
			    .flag("ends_as_it_began", ends_as_it_began)
			    .flag("already_written",
				  ends_as_it_began && pool_.already_holds_data_of(trace()))
			    .number("missed_bytes", bytes)
			    .raw("missed", json::array(listed))
			    .str());
	}

	void warn()
	{
		const std::vector<Warning> warnings =
			find_warnings(trace(), recording_, request_.search.rules.domain);

		for (size_t i = 0; i < warnings.size() && i < max_warnings; i++)
			say(warning_line("", warnings[i]));
	}

	void report(const CheckFailure &failure) const
	{
		json::Object line = answer("failure", "");
		json::Strings markers;

		for (size_t i = failure.markers - std::min(failure.markers, max_markers_listed);
		     i < failure.markers; i++)
			markers.push_back(json::quote(checks_.markers()[i]));
		/* Every check is a fresh process on a sound copy, so there is nothing to confirm.
		 */
		say(add_failure(line, failure.failure, 0)
			    .flag("confirmed", true)
			    .text("output", failure.output)
			    .raw("markers", json::array(markers))
			    .number("marker_count", failure.markers)
			    .str());
	}

	static void conclude(const Survey &found)
	{
		json::Object counts;

		say(answer("done", "")
			    .text("stopped", interrupted ? "interrupted" : found.stopped)
			    .number("failing_states", found.failing_states)
			    .raw("totals", add_counts(counts, found.counts).str())
			    .str());
	}

	Request request_;
	Pool pool_;
	Recording recording_;
	Image image_;
	Checks checks_;
	Examiner examiner_;
};

/* What has been found is still reported, unless that takes too long. */
void interrupt(int)
{
	interrupted = 1;
	alarm(seconds_to_stop);
}

void set_up_process()
{
	rlimit limit = {0, 0};

	die_with_parent(getppid());
	/* Out of the reach of Ctrl-C. A new session would also undo the user's nice(1). */
	setpgid(0, 0);
	(void)std::signal(SIGPIPE, SIG_IGN);
	(void)std::signal(SIGCHLD, SIG_DFL);
	/* A checker that faults in one state may do so in thousands. */
	getrlimit(RLIMIT_CORE, &limit);
	limit.rlim_cur = 0;
	setrlimit(RLIMIT_CORE, &limit);
}

} // namespace
} // namespace crashgen::external

int main()
{
	using namespace crashgen;
	using namespace crashgen::external;

	set_up_process();
	try {
		Session session(parse_request(Channel(STDIN_FILENO, -1).receive().value_or("")));

		/* Until now there was nothing to save. */
		(void)std::signal(SIGTERM, interrupt);
		session.run();
		return 0;
	} catch (const BadInput &error) {
		say(error_line("", "input", error.what()));
		return 2;
	} catch (const std::exception &error) {
		say(error_line("", "internal", error.what()));
	}
	return 3;
}
