// SPDX-License-Identifier: MIT
#include "check/guest/checker.h"

#include "check/guest/console.h"

namespace crashgen::guest {
namespace {

constexpr uint8_t phase_of_recovery = 1;

[[noreturn]] void not_in_a_guest(const std::string &what)
{
	throw BadInput("a guest cannot have " + what);
}

} // namespace

Run GuestChecker::run(std::string &output)
{
	Run run;

	guest_.begin(timeout_);
	guest_.desk().watch({});
	is_recording_ = false;
	try {
		run.violation = subject_.run(*this);
		guest_.count(false);
		if (is_recording_) {
			guest_.desk().take(&calls_);
			expect_explained(calls_, true);
		}
		guest_.desk().watch({});
		subject_.release(*this);
	} catch (const Lost &lost) {
		guest_.desk().take(&calls_);
		run.violation = lost.violation;
	}

	Words words = guest_.take_words();
	if (!run.violation)
		run.violation = words.complaint;
	output = std::move(words.text);
	run.calls = std::exchange(calls_, {});
	return run;
}

/* What came before counts as durable. The first marker ends it too. */
void GuestChecker::start_recording()
{
	if (std::exchange(is_recording_, true))
		return;
	guest_.medium().take();
	guest_.desk().take(nullptr);
	guest_.desk().watch({true, true, false});
}

/* A program has no calls of its own, and is crashed throughout. */
void GuestChecker::end_setup()
{
	start_recording();
	guest_.count(true);
}

void GuestChecker::add_marker(Kind kind, uint32_t call, const std::string &text)
{
	start_recording();
	guest_.desk().take(&calls_);
	calls_.add({kind, 0, 0, 0, call, text.size()}, text.data());
}

void GuestChecker::begin_call(uint32_t call, const std::string &text)
{
	add_marker(Kind::call_begin, call, text);
	guest_.desk().latest_marks();
	guest_.count(true);
}

/* A call that has run other edited code than an earlier one must not pass for a repeat of it. */
void GuestChecker::end_call(uint32_t call)
{
	guest_.count(false);
	add_marker(Kind::call_return, call, guest_.desk().latest_marks());
}

void GuestChecker::mark(const std::string &text)
{
	add_marker(Kind::marker, 0, text);
}

void GuestChecker::take_markers(const Trace &trace)
{
	markers_.clear();
	for (const Event &event : trace.events)
		if (event.kind == Kind::marker)
			markers_.push_back(trace.one_line(event));
}

std::vector<std::string> GuestChecker::markers() const
{
	return {markers_.data(), markers_.data() + std::min(markers_passed_, markers_.size())};
}

void GuestChecker::expect_explained(const Trace &trace, bool all_pages)
{
	if (const auto offset = guest_.medium().first_unexplained(trace, all_pages))
		throw std::runtime_error("the trace does not rebuild its image: the recorder "
					 "missed a store to byte " +
					 std::to_string(*offset) + " of the device");
}

void GuestChecker::verify(const Image &image)
{
	guest_.medium().put(image);
	expect_explained({}, true);
}

void GuestChecker::submit(const Image &image, size_t markers, Manner manner,
			  std::shared_ptr<Check> check)
{
	Outcome outcome;

	guest_.begin(timeout_, manner == Manner::plainly);
	guest_.medium().put(image);
	guest_.log_loads_to(&outcome.accesses);
	markers_passed_ = markers;
	try {
		observe(outcome);
	} catch (const Lost &lost) {
		outcome.fault = lost.violation;
	}
	guest_.log_loads_to(nullptr);
	guest_.desk().take(nullptr, &outcome.accesses);

	Words words = guest_.take_words();
	outcome.observation.insert(0, (words.complaint ? words.complaint->found : "") + '\n');
	outcome.output = std::move(words.text);
	outcome.accesses_known = true;
	outcome.work = work_;
	if (outcome.fault && outcome.fault->rule == "hang")
		outcome.cost = Outcome::Cost::timeout;
	else if (guest_.is_spoilt())
		outcome.cost = Outcome::Cost::death;
	check->outcome = std::make_shared<const Outcome>(std::move(outcome));
}

void GuestChecker::observe(Outcome &outcome)
{
	Desk &desk = guest_.desk();

	desk.take(nullptr);
	desk.watch({wanted_.recovery, wanted_.recovery, true});
	guest_.count(true);
	subject_.recover(*this);
	guest_.count(false);
	if (wanted_.recovery) {
		desk.take(&outcome.recovery, &outcome.accesses, &outcome.accesses_before,
			  phase_of_recovery);
		outcome.accesses_before.push_back(static_cast<uint32_t>(outcome.accesses.size()));
		expect_explained(outcome.recovery, false);
	}
	desk.watch({false, false, true});
	if (wanted_.observation)
		outcome.observation = subject_.observe(*this);
	subject_.release(*this);
}

std::optional<Violation> GuestChecker::verdict(Judge &judge, const std::string &observation,
					       const Moment &moment)
{
	const size_t end = observation.find('\n');

	if (std::optional<Violation> violation = judge.judge(observation.substr(end + 1), moment))
		return violation;
	return end ? std::optional(complaint_of(observation.substr(0, end))) : std::nullopt;
}

uint8_t *GuestChecker::image()
{
	not_in_a_guest("a subject that maps the image");
}

void GuestChecker::read(void *, const void *, size_t)
{
	not_in_a_guest("a subject that maps the image");
}

void *GuestChecker::allocate(size_t)
{
	not_in_a_guest("a subject that maps the image");
}

void GuestChecker::parallel(const std::vector<std::function<void()>> &)
{
	not_in_a_guest("a workload with threads");
}

void GuestChecker::wait(const std::function<bool()> &)
{
	not_in_a_guest("a workload with threads");
}

} // namespace crashgen::guest
