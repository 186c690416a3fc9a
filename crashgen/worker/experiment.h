// SPDX-License-Identifier: MIT
/*
 * What one job tests: a recorder, a checker and a judge, put together. All else that a job does,
 * from the search to the confirming of a failure, is the same for every kind.
 */
#pragma once

#include "check/in_process.h"
#include "engine/search/failure.h"
#include "record/library_calls.h"
#include "support/json.h"
#include "worker/job.h"

namespace crashgen {

namespace guest {
class Guest; /* check/guest/guest.h */
}

class Experiment {
public:
	using Visit = std::function<void(const Run &, Image &)>;

	virtual ~Experiment() = default;

	virtual Checker &checker() = 0;
	virtual Judge &judge() = 0;
	/* Of the run in hand, and of its recoveries. */
	virtual Legend &legend() = 0;
	/* The name under which the points of a phase are counted. */
	virtual std::string phase_name(int phase) = 0;

	/* Before the first run, for a judge that has images of its own checked. */
	virtual void use(Observer &) {}
	/* The schedules that it has, if they were recorded beforehand. */
	virtual std::vector<uint64_t> recorded_schedules() const { return {}; }
	/* What goes on with those that with_run() had to pass over, if there are any. */
	virtual std::unique_ptr<Experiment> successor() { return nullptr; }

	/* Shows @visit the run of one schedule, with its first image in place. */
	virtual void with_run(uint64_t schedule, const Visit &visit) = 0;
	/* Changes what a search would do by default. */
	virtual void adapt(SearchOptions &) {}

	/* Before a state of so many crashes is built from its name. The first image is in place. */
	virtual void before_replay(size_t) {}

	/* These throw if the checker's answers cannot be believed. The first image is in place. */
	virtual void before_checks(Observer &) {}
	/* Returns what the user must know of how the checks ran. */
	virtual std::vector<std::string> after_checks(Stop) { return {}; }

	/* Why some recovery was not crashed, though the depth asks for it; or nothing. */
	virtual std::string uncrashed_recovery() { return ""; }

	virtual Lacks lacks() { return {}; }

	/* In JSON, what a dump printed in all the searches. */
	virtual std::string dump_summary() { return "null"; }

	/* Which marks were set in its crashed calls and recoveries: see record/builtin/reach.h. */
	virtual std::string marks() { return ""; }

	/* Who made the crashed calls, if the target is in a preloaded library. */
	virtual LibraryCalls library_calls() { return {}; }

	/* The events of a recovery of @image, which is in place, if they can be had. */
	virtual std::optional<Trace> record_recovery(const Image &) { return std::nullopt; }

	/* For the user, if the run went wrong with no crash. */
	virtual std::string output_of_run() { return ""; }
	/* What a replay needs of a run that cannot be repeated. The first image is in place. */
	virtual std::string kept_run(const Run &) { return ""; }
	/* How to check a failing state again, if a fresh process could not build it. */
	virtual std::optional<Manner> way_to_confirm(bool /* its cause is confirmed */)
	{
		return std::nullopt;
	}

	/* The image as it stands. */
	virtual void save_image(const std::string &path) = 0;
	virtual void save_trace(const Run &, const std::string &) {}
};

/* Makes the experiment of a user's program on a guest's file system.  */
using GuestExperimentFactory = std::unique_ptr<Experiment>(const Job &job, guest::Guest &guest);
/* That of crashgen-worker. targets/ defines it, in the CMake target crashgen_programs. */
GuestExperimentFactory guest_program_experiment;

/* What a process that runs experiments keeps from job to job. */
struct Workbench {
	RecordedLibrary *library; /* null if the worker was given none */
	SubjectFactory &make_subject;
	GuestExperimentFactory *make_program;
	Lifeline lifeline;
	const json::Fields *description = nullptr; /* of its guest, if it has one */
	/* Each is made when a subject first needs it. */
	std::optional<Recorder> recorder = std::nullopt;
	std::shared_ptr<guest::Guest> guest = nullptr;
	/* A new guest costs as much as a hundred checks, and a suite may meet one cause a thousand
	 * times. */
	std::set<std::string> confirmed_causes = {};
};

std::unique_ptr<Experiment> subject_experiment(const Job &job, Workbench &bench);
std::unique_ptr<Experiment> guest_experiment(const Job &job, Workbench &bench);
std::unique_ptr<Experiment> program_experiment(const Job &job, const ProgramOptions &program);

} // namespace crashgen
