// SPDX-License-Identifier: MIT
#include "worker/rig.h"

namespace crashgen {
namespace {

/* Each of these costs seconds, or a new start of the job. */
constexpr unsigned int max_timeouts = 2;
constexpr size_t max_deaths = 4;

} // namespace

Rig::Rig(Recorder &recorder, Subject &subject, const Job &job, Lifeline &lifeline,
	 std::function<void()> on_progress)
	: recorder_(recorder), subject_(subject), job_(job), lifeline_(lifeline),
	  on_progress_(std::move(on_progress)), reported_(std::chrono::steady_clock::now())
{
	recorder.prepare(subject.image_size(), job.timeout);
}

Run Rig::run(uint64_t schedule)
{
	for (const Death &death : lifeline_.deaths)
		if (death.activity.stage == Activity::Stage::run &&
		    death.activity.schedule == schedule)
			return {{}, {}, false, death.violation, std::nullopt};

	lifeline_.activity = {Activity::Stage::run, schedule, {}};
	Run run = recorder_.run(subject_, combine(job_.subject.seed, schedule));
	lifeline_.activity = {};
	return run;
}

Outcome Rig::check(const Image &image)
{
	for (const Death &death : lifeline_.deaths) {
		if (death.activity.stage == Activity::Stage::check &&
		    death.activity.image == image.digest()) {
			Outcome outcome;

			outcome.fault = death.violation;
			lethal_checks_++;
			return outcome;
		}
	}

	if (++checks_ % 16 == 0 &&
	    std::chrono::steady_clock::now() - reported_ > std::chrono::milliseconds(500)) {
		on_progress_();
		reported_ = std::chrono::steady_clock::now();
	}
	lifeline_.activity = {Activity::Stage::check, 0, image.digest()};
	Outcome outcome = recorder_.check(subject_, job_.depth > 1);
	lifeline_.activity = {};
	return outcome;
}

std::optional<Violation> Rig::judge(const std::string &observation, const Moment &moment)
{
	return subject_.judge(observation, moment);
}

bool Rig::exhausted() const
{
	return recorder_.timeouts() >= max_timeouts || lethal_checks_ >= max_deaths;
}

} // namespace crashgen
