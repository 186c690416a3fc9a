// SPDX-License-Identifier: MIT
/* What a slot's process does with each image. */
#pragma once

#include "check/command/copy.h"
#include "check/command/pipeline.h"
#include "check/command/slot.h"
#include "check/command/time_limit.h"

namespace crashgen::command {

class Examiner {
public:
	/* The worker has gone, or wants no more. */
	struct Cancelled : std::exception {};

	/* Whatever runs is killed if @cancel becomes readable. */
	Examiner(int cancel, Pool &pool, const Options &options, Markers markers,
		 const Slot::Watching &watching);

	void renew_markers(Markers markers);
	Reply examine(const std::vector<ChangedLine> &changes, const Request &request);

private:
	/* A recorded run. */
	struct Trial {
		recorded::Attempt::End end;
		Ending ending;
		bool is_beyond_doubt;   /* It passed, and in time. */
		std::string unfinished; /* why, if it was */
	};

	Markers::Variables lay_out();
	Ending run_plainly(Role role, Reply &reply);
	void run_and_repeat(Reply &reply);
	Trial record(double limit, Reply &reply);
	void transcribe(bool has_recovered, Reply &reply);
	std::optional<Ending> filtered(const Pipeline &pipeline, int status,
				       const std::string &printed);
	void record_and_compare(Reply &reply);

	Pool &pool_;
	const Options &options_;
	Markers markers_;
	Shell shell_;
	PrivateCopy copy_;
	std::string command_;
	std::optional<recorded::SimpleCommand> simple_;
	std::optional<Pipeline> pipeline_;
	std::optional<Watch> watch_;
	std::string watched_pool_;
	std::unique_ptr<recorded::Server> server_;
	std::unique_ptr<Watch> filter_watch_;
	std::optional<TimeLimit> recorded_limit_; /* once one has ended */
	unsigned int failures_ = 0;
	double plain_seconds_ = 0;

	Request request_;
	std::vector<ChangedLine> changes_; /* that the copy has yet to take */
};

} // namespace crashgen::command
