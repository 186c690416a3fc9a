// SPDX-License-Identifier: MIT
/* One job's subject on the built-in recorder, as the search sees it. */
#ifndef CRASHGEN_WORKER_RIG_H
#define CRASHGEN_WORKER_RIG_H

#include <chrono>

#include "record/builtin/recorder.h"
#include "worker/job.h"

namespace crashgen {

/* What a runner is doing. It lies in shared memory, where the supervisor finds it after a death. */
struct Activity {
	enum class Stage : uint8_t {
		other,
		run,
		check,
	};

	Stage stage = Stage::other;
	uint64_t schedule = 0; /* of a run */
	Digest image;          /* of a check */
};

/* An activity that killed an earlier runner of this job. The next one takes that as its outcome. */
struct Death {
	Activity activity;
	Violation violation;
};

struct Lifeline {
	Activity &activity;
	std::vector<Death> deaths;
};

class Rig final : public Checker {
public:
	/* @on_progress is called about twice a second while checks run. */
	Rig(Recorder &recorder, Subject &subject, const Job &job, Lifeline &lifeline,
	    std::function<void()> on_progress);

	Run run(uint64_t schedule);

	Outcome check(const Image &image) override;
	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;
	bool exhausted() const override;

private:
	Recorder &recorder_;
	Subject &subject_;
	const Job &job_;
	Lifeline &lifeline_;
	std::function<void()> on_progress_;
	std::chrono::steady_clock::time_point reported_;
	uint64_t checks_ = 0;
	size_t lethal_checks_ = 0;
};

} // namespace crashgen

#endif
