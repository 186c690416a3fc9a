// SPDX-License-Identifier: MIT
#include "check/dump/judge.h"

#include <set>
#include <utility>

namespace crashgen::dump {
namespace {

constexpr size_t max_familiar_stretches = 32;
constexpr size_t max_pieced_hangs = 2;

template <typename Visit>
void each_word(std::string_view text, const Visit &visit)
{
	constexpr std::string_view gaps = " \t\r\n,;";

	for (size_t at = 0; (at = text.find_first_not_of(gaps, at)) < text.size();) {
		const size_t end = std::min(text.find_first_of(gaps, at), text.size());

		visit(text.substr(at, end - at));
		at = end;
	}
}

} // namespace

struct DumpJudge::Run {
	Run(const std::string &first, const Trace &trace, const Recording &recording,
	    Observer &observer)
		: boundaries(trace, recording.transactions),
		  operations(boundaries, recording.foreign_loads),
		  references(first, recording.layout, trace, operations, observer)
	{
	}

	const Boundaries boundaries;
	const Operations operations;
	References references;
	std::set<Cut> pieced_hangs;

	/* Of the crash in hand. */
	size_t events = SIZE_MAX;
	size_t stretch = 0;
	Window window;
	std::optional<std::vector<Candidate>> standing; /* made when it is first needed */
};

DumpJudge::DumpJudge(std::string first) : first_(std::move(first)) {}

DumpJudge::~DumpJudge() = default;

void DumpJudge::take_run(const Trace &trace, const Recording &recording, Observer &observer)
{
	run_.reset();
	run_ = std::make_unique<Run>(first_, trace, recording, observer);
	basis_ = run_->boundaries.basis;
}

std::optional<Violation> DumpJudge::judge(const std::string &observation, const Moment &moment)
{
	if (std::exchange(run_->events, moment.events) != moment.events) {
		run_->stretch = run_->boundaries.passed(moment.events);
		run_->window = run_->operations.window(moment.events);
		run_->standing.reset();
	}

	const auto [ruling, like] = rule_on(observation);

	if (searching_) {
		pieced_ += like && (!like->cut.is_prefix() || like->holds_unfinished);
		outcomes_.add_output(observation, ruling, like ? like->name : "",
				     reference(run_->window.candidates[0])->text);
	}
	if (ruling == Ruling::failed)
		return rejection(observation);
	return std::nullopt;
}

const Boundaries &DumpJudge::boundaries() const
{
	return run_->boundaries;
}

/* With the image that allows it, if one does. */
std::pair<Ruling, const Candidate *> DumpJudge::rule_on(const std::string &printed)
{
	const auto alike = [this](size_t one, size_t other) {
		const auto first = run_->references.at(run_->operations.prefix(one));

		return first->fault.empty() &&
		       run_->references.at(run_->operations.prefix(other))->is(first->text);
	};
	bool is_strange = false;

	if (const Candidate *like = match(printed, run_->window.candidates, is_strange))
		return {Ruling::allowed, like};
	if (!run_->standing)
		run_->standing = run_->operations.as_they_stand(run_->events, alike);
	if (const Candidate *like = match(printed, *run_->standing, is_strange))
		return {Ruling::allowed, like};
	return {is_strange || is_doubtful(printed) ? Ruling::undecided : Ruling::failed, nullptr};
}

/* The images that the run really had come first, since they need no assumption. */
const Candidate *DumpJudge::match(const std::string &printed,
				  const std::vector<Candidate> &candidates, bool &is_strange)
{
	for (const bool real : {true, false}) {
		for (const Candidate &candidate : candidates) {
			if (real != (candidate.cut.is_prefix() && !candidate.holds_unfinished) ||
			    !reference(candidate)->is(printed))
				continue;
			if (candidate.cut.is_prefix() || is_familiar(printed, candidate.cut))
				return &candidate;
			is_strange = true;
		}
	}
	return nullptr;
}

std::shared_ptr<const Reference> DumpJudge::reference(const Candidate &candidate)
{
	const bool is_pieced = !candidate.cut.is_prefix();

	if (is_pieced && run_->pieced_hangs.size() >= max_pieced_hangs)
		return std::make_shared<Reference>(Reference{"", "it was not tried", true});

	std::shared_ptr<const Reference> found = run_->references.at(candidate.cut);
	if (!is_pieced)
		note_reference(*found, candidate.name);
	else if (found->hung)
		run_->pieced_hangs.insert(candidate.cut);
	return found;
}

std::shared_ptr<const Reference> DumpJudge::reference_at_start_of(size_t stretch)
{
	return reference({run_->operations.prefix(run_->boundaries.start_of(stretch)),
			  run_->boundaries.name_of_start(stretch)});
}

/*
 * Threads can depend on each other through memory that is not recorded, and an image that is pieced
 * together without the one's stores may then show the very damage that a crash does. So it is
 * believed only if each word that it prints is also printed by an image that the run had nearby.
 */
bool DumpJudge::is_familiar(const std::string &printed, const Cut &cut)
{
	const Boundaries &boundaries = run_->boundaries;
	std::vector<size_t> places = {cut.whole, run_->events};
	std::set<std::string_view> strange;

	for (const Candidate &candidate : run_->window.candidates)
		for (const auto &[thread, end] : candidate.cut.beyond)
			places.push_back(end);
	for (size_t back = 0; back < max_familiar_stretches && back <= run_->stretch + 1; back++)
		if (const size_t at = boundaries.start_of(run_->stretch + 1 - back); at > cut.whole)
			places.push_back(at);

	each_word(printed, [&](std::string_view word) { strange.insert(word); });
	for (size_t i = 0; i < places.size() && !strange.empty(); i++)
		each_word(run_->references.at(run_->operations.prefix(places[i]))->text,
			  [&](std::string_view word) { strange.erase(word); });
	return strange.empty();
}

/*
 * Whether the fault may lie with the candidates, and not with a state that matches none. With one
 * thread they are the two images that are tried here, so this is then false.
 */
bool DumpJudge::is_doubtful(const std::string &printed)
{
	if (!run_->window.is_complete)
		return true;
	for (const Candidate &candidate : run_->window.candidates)
		if (!candidate.cut.is_prefix() && !reference(candidate)->fault.empty())
			return true;
	return reference_at_start_of(run_->stretch)->is(printed) ||
	       reference_at_start_of(run_->stretch + 1)->is(printed);
}

Violation DumpJudge::rejection(const std::string &printed)
{
	const std::vector<Candidate> &candidates = run_->window.candidates;
	Violation found =
		violation(printed, run_->stretch, {candidates[0].name, reference(candidates[0])},
			  {candidates[1].name, reference(candidates[1])});

	if (candidates.size() > 2)
		found.expected += ", or with only some of those operations";
	return found;
}

} // namespace crashgen::dump
