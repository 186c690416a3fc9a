// SPDX-License-Identifier: MIT
#include "engine/search/observer.h"

#include <algorithm>
#include <utility>

namespace crashgen {
namespace {

/*
 * Equal images come close together in a search, so a small cache gets nearly every hit. Answers
 * without loads are slow to get, and only what they observed counts against it.
 */
constexpr size_t cache_bytes = 16 << 20;
/* A kernel's recovery can store megabytes, and takes long to repeat. */
constexpr size_t cache_bytes_of_programs = 128 << 20;

} // namespace

std::shared_ptr<Check> Observer::ask(const Image &image, const Moment &moment)
{
	const Question question = question_of(image, moment);

	if (auto found = cache_.find(question); found != cache_.end())
		return found->second;
	if (bytes_ >
	    (reports_loads() && runs_a_program() ? cache_bytes_of_programs : cache_bytes)) {
		cache_.clear();
		bytes_ = 0;
	}

	std::shared_ptr<Check> check = reports_loads() && runs_a_program()
					       ? recall_or_run(image, moment)
					       : submit(image, moment, Manner::usual);
	if (reports_loads())
		bytes_ += weight(wait(*check));
	cache_.emplace(question, check);
	return check;
}

/* An answer is recalled only once it has been asked for, however early it came. */
std::shared_ptr<Check> Observer::recall_or_run(const Image &image, const Moment &moment)
{
	const Question question = question_of(image, moment);
	const auto foreseen = foreseen_.extract(question);

	if (std::shared_ptr<const Outcome> outcome = recall_.find(image, question.markers))
		return std::make_shared<Check>(Check{std::move(outcome), false, true});

	std::shared_ptr<Check> check =
		foreseen ? foreseen.mapped() : submit(image, moment, Manner::usual);
	wait(*check);
	recall_.add(image, question.markers, check->outcome);
	return check;
}

void Observer::foresee(const Image &image, const Moment &moment)
{
	const Question question = question_of(image, moment);

	if (cache_.count(question) || foreseen_.count(question) ||
	    recall_.find(image, question.markers))
		return;
	/* A search that changes its mind leaves some that it never asks for. */
	if (foreseen_.size() > 4 * most_foreseen)
		for (auto old = foreseen_.begin(); old != foreseen_.end();)
			old = old->second->outcome ? foreseen_.erase(old) : std::next(old);
	foreseen_.emplace(question, submit(image, moment, Manner::usual));
}

const Outcome &Observer::wait(const Check &check)
{
	while (!check.outcome)
		collect();
	return *check.outcome;
}

bool Observer::wait_for_room(const Image &image, const Moment &moment)
{
	if (checker_.has_room() || reports_loads() || cache_.count(question_of(image, moment)))
		return false;
	while (!checker_.has_room())
		collect();
	return true;
}

std::shared_ptr<const Outcome> Observer::ask_again(const Image &image, const Moment &moment,
						   Manner manner)
{
	const std::shared_ptr<Check> check = submit(image, moment, manner);

	wait(*check);
	return check->outcome;
}

void Observer::forget()
{
	cache_.clear();
	foreseen_.clear();
	recall_.clear();
	bytes_ = 0;
}

std::optional<Violation> Observer::judge(Check &check, const Moment &moment)
{
	const Outcome &outcome = wait(check);

	if (!std::exchange(check.charged, true)) {
		spent_ += static_cast<unsigned int>(outcome.cost);
		bytes_ += reports_loads() ? 0 : outcome.observation.size();
		if (outcome.cost == Outcome::Cost::timeout)
			checker_.hurry();
	}
	if (outcome.fault)
		judge_.note_fault(*outcome.fault);
	return outcome.fault ? outcome.fault : judge_.judge(outcome.observation, moment);
}

Observer::Question Observer::question_of(const Image &image, const Moment &moment) const
{
	return {image.digest(), checker_.reads_markers() ? moment.labels : 0};
}

std::shared_ptr<Check> Observer::submit(const Image &image, const Moment &moment, Manner manner)
{
	auto check = std::make_shared<Check>();

	while (!checker_.has_room())
		collect();
	checker_.submit(image, moment.labels, manner, check);
	return check;
}

void Observer::collect()
{
	heed_interrupt();
	checker_.collect();
}

void advance(Moment &moment, const Trace &trace, size_t from, size_t to)
{
	moment.events = to;
	for (size_t i = from; i < to; i++) {
		const Event &event = trace.events[i];
		auto call = static_cast<uint32_t>(event.offset);
		std::vector<uint32_t> &running = moment.running;

		if (event.kind == Kind::marker) {
			moment.labels++;
		} else if (event.kind == Kind::call_begin) {
			moment.markers.push_back({call, event.thread, false});
			running.push_back(call);
		} else if (event.kind == Kind::call_return) {
			moment.markers.push_back({call, event.thread, true});
			running.erase(std::remove(running.begin(), running.end(), call),
				      running.end());
			moment.returned++;
		}
	}
}

} // namespace crashgen
