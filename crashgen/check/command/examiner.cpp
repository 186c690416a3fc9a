// SPDX-License-Identifier: MIT
#include "check/command/examiner.h"

namespace crashgen::command {
namespace {

using End = recorded::Attempt::End;

/* What Valgrind may take: so many seconds, and so many times as long as a plain run. */
constexpr double seconds_to_start = 60;
constexpr double slowdown = 200;

/* Until plain runs have taken this long, each recorded check is compared with one. */
constexpr double seconds_to_compare = 0.2;
constexpr unsigned int repeated_failures = 4;

/* How a command fails may well depend on what lies around it in memory. */
bool agree(const Ending &a, const Ending &b)
{
	return a.rule.empty() == b.rule.empty() && a.dump == b.dump;
}

} // namespace

Examiner::Examiner(int cancel, Pool &pool, const Options &options, Markers markers,
		   const Slot::Watching &watching)
	: pool_(pool), options_(options), markers_(std::move(markers)), shell_(cancel),
	  copy_(pool, options.scratch, options.name),
	  command_(replace_all(options.command, "{}", shell_word(copy_.path()))),
	  simple_(recorded::SimpleCommand::parse(options.command)), watched_pool_(watching.pool)
{
	if (simple_)
		for (std::string *part : {&simple_->assignments, &simple_->rest})
			*part = replace_all(*part, "{}", shell_word(copy_.path()));
	if (simple_ && !simple_->filter.empty())
		command_ = pipeline_.emplace(*simple_, options.role, copy_.path()).whole();
	if (watching.copy)
		watch_.emplace();
	set_variable("CTFS_IMAGE=" + copy_.path());
}

void Examiner::renew_markers(Markers markers)
{
	if (markers.empty() != markers_.empty())
		server_.reset();
	markers_ = std::move(markers);
}

Reply Examiner::examine(const std::vector<ChangedLine> &changes, const Request &request)
{
	Reply reply;

	changes_ = changes;
	request_ = request;
	if (request.way == Request::Way::plain)
		run_and_repeat(reply);
	else if (request.way == Request::Way::sample)
		reply.ending = run_plainly(Role::dump, reply);
	else
		record_and_compare(reply);
	return reply;
}

/* Each run starts from the same files, whatever the last one did to them. */
Markers::Variables Examiner::lay_out()
{
	copy_.become(std::exchange(changes_, {}));
	if (options_.role == Role::dump)
		return {};
	return markers_.tell(request_.markers, copy_.path() + REC_MARKERS_FILE);
}

Ending Examiner::run_plainly(Role role, Reply &reply)
{
	lay_out();
	if (watch_)
		watch_->begin(pool_, copy_.path(), std::exchange(watched_pool_, ""));

	const Stopwatch watch;
	std::optional<Ending> ending = shell_.run(command_, role, request_.limit);
	if (!ending)
		throw Cancelled();
	reply.seconds = watch.seconds();
	plain_seconds_ += reply.seconds;
	if (ending->rule == "hang")
		ending->found = ending_of_hang(options_.timeout, {}).found;
	hide_copy(*ending, copy_.path());

	/* Checks are watched until one has read its copy, which is nearly always the first. */
	if (watch_)
		reply.usage = watch_->end();
	if (reply.usage.copy == Use::read)
		watch_.reset();
	return std::move(*ending);
}

/* A command that fails by chance soon shows it, so only its first failures are run twice. */
void Examiner::run_and_repeat(Reply &reply)
{
	reply.ending = run_plainly(options_.role, reply);
	if (reply.ending.rule.empty() || reply.ending.rule == "hang" ||
	    ++failures_ > repeated_failures)
		return;

	Reply second;
	if (Ending again = run_plainly(options_.role, second); again.rule.empty())
		reply.other = std::move(again);
}

Examiner::Trial Examiner::record(double limit, Reply &reply)
{
	const Markers::Variables markers = lay_out();

	if (!simple_)
		throw std::logic_error("this command cannot be recorded");
	if (!server_)
		server_ = std::make_unique<recorded::Server>(
			shell_, pool_.layout(),
			recorded::Server::Options{*simple_, options_.launcher,
						  pipeline_ ? Role::dump : options_.role,
						  options_.scratch, copy_.path(), !markers_.empty(),
						  seconds_to_start + options_.timeout});

	recorded::Attempt attempt = server_->check(markers, limit);
	const bool finished = attempt.end == End::finished;
	/* What the first program of a pipe has printed is for the rest of the pipe alone. */
	const bool is_piped = pipeline_ && attempt.printed.dump.size() <= max_dump;
	const std::string piped = is_piped ? std::exchange(attempt.printed.dump, {}) : "";
	Trial trial{attempt.end, ending_of(attempt.status, std::move(attempt.printed)), false, ""};

	if (attempt.end == End::cancelled)
		throw Cancelled();
	reply.transcript.reset();
	if (finished || attempt.end == End::stuck)
		transcribe(finished && (trial.ending.rule.empty() || pipeline_), reply);
	if (!finished) {
		trial.unfinished = attempt.end == End::lost ? "Valgrind cannot run it"
							    : "it does not end under Valgrind";
		return trial;
	}

	if (!recorded_limit_)
		recorded_limit_.emplace(slowdown * options_.timeout).hurry();
	recorded_limit_->ended_after(attempt.seconds);
	if (pipeline_ && is_piped) {
		std::optional<Ending> ending = filtered(*pipeline_, attempt.status, piped);

		if (!ending)
			return {End::lost,
				{},
				false,
				"a later program of its pipe opens the image"};
		trial.ending = std::move(*ending);
	}
	hide_copy(trial.ending, copy_.path());
	trial.is_beyond_doubt = !server_->desk().check.used_x87 && !attempt.status &&
				trial.ending.rule.empty() && attempt.seconds < request_.limit;
	return trial;
}

/* The recovery of a state that fails is not crashed. */
void Examiner::transcribe(bool has_recovered, Reply &reply)
{
	const bool wanted = request_.with_recovery && has_recovered;
	const rec_check &check = server_->desk().check;
	const bool made_process = check.blindness == REC_MADE_PROCESS;
	auto &transcript = reply.transcript.emplace(
		recorded::Transcript::of(*server_, pool_.layout(), wanted));

	if (wanted && check.synced_other_file && !transcript.stores.payloads.empty())
		transcript.lose_recovery(
			"it also syncs a file outside the image, which no crash image has");
	if (wanted && transcript.unseen.empty() && !copy_.holds(transcript.stores))
		transcript.lose_recovery(
			made_process ? "another program that it starts changes the image"
				     : "it changes the image in a way that cannot be seen");
	transcript.facts.ignored_markers &= !pipeline_;
	reply.opened_by_child = made_process && !check.opened_image;
}

/* Nothing, if the filter opened the image: its answer must come from its input alone. */
std::optional<Ending> Examiner::filtered(const Pipeline &pipeline, int status,
					 const std::string &printed)
{
	std::string filter;

	if (!filter_watch_)
		filter_watch_ = std::make_unique<Watch>();
	try {
		filter = pipeline.after(status, printed);
		filter_watch_->begin(pool_, copy_.path(), "");
	} catch (const std::exception &) {
		filter_watch_.reset(); /* The program has moved or removed a file. */
		return std::nullopt;
	}

	std::optional<Ending> ending = shell_.run(filter, options_.role, request_.limit);
	if (!ending)
		throw Cancelled();
	return filter_watch_->end().copy == Use::none ? ending : std::nullopt;
}

void Examiner::record_and_compare(Reply &reply)
{
	const double first_limit = std::min(request_.limit, 1.0);
	Trial trial = record(recorded_limit_ ? recorded_limit_->seconds() : first_limit, reply);

	if (trial.is_beyond_doubt && request_.way != Request::Way::compared &&
	    plain_seconds_ > seconds_to_compare) {
		reply.ending = std::move(trial.ending);
		return;
	}

	reply.ending = run_plainly(options_.role, reply);
	if (reply.ending.rule == "hang") {
		if (trial.end != End::stuck)
			reply.transcript.reset();
		return;
	}
	if (trial.end == End::stuck || trial.end == End::late)
		trial = record(options_.timeout + slowdown * reply.seconds, reply);
	if (trial.end == End::finished && agree(trial.ending, reply.ending))
		return;

	reply.transcript.reset();
	if (trial.end != End::finished) {
		reply.unrecorded = trial.unfinished;
		return;
	}
	/* Either Valgrind makes the difference, or chance does. */
	if (Ending again = run_plainly(options_.role, reply); !agree(again, reply.ending))
		reply.other = std::move(again);
	else if (const auto retry = record(options_.timeout + slowdown * reply.seconds, reply);
		 retry.end == End::finished && !agree(retry.ending, trial.ending))
		reply.other = std::move(trial.ending);
	reply.transcript.reset();
	reply.unrecorded = "it answers otherwise under Valgrind";
}

} // namespace crashgen::command
