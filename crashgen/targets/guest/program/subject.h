// SPDX-License-Identifier: MIT
/*
 * A user's program as the workload of a file system in a guest.
 *
 * The run is the program on a new file system, and then a sync, so that what the kernel would have
 * written back later is crashed too. Recovery is the mount and the user's command, which may roll a
 * journal back. The unmount and the target's fsck follow. Those two and the mount can fail only by
 * the file system's fault, so they are judged first.
 */
#pragma once

#include "holds.h"
#include "record/subject.h"
#include "stage.h"

namespace crashgen::program {

class ProgramSubject final : public Subject {
public:
	/* If @job has the recording of a failure, no program is run. */
	ProgramSubject(guest::Link &link, const Job &job, const ProgramOptions &options,
		       const GuestProgram &program)
		: link_(link), job_(job), options_(options), program_(program),
		  stage_(link, options.check, program)
	{
	}

	uint64_t image_size() const override { return link_.device_size(); }
	std::optional<Violation> run(Machine &machine) override;
	bool reads_markers() const override;
	void recover(Machine &machine) override;
	std::string observe(Machine &machine) override;
	void release(Machine &machine) override;
	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;
	void note_fault(const Violation &fault) override;

	Stage &stage() { return stage_; }
	/* Whether the next run holds the program. */
	void set_held(bool is_held) { is_held_ = is_held; }
	const Holds &holds() const { return holds_; }
	Diary &diary() { return diary_; }
	const Outside &outside() const { return outside_; }
	/* Of what the command observes. */
	void use(Judge &judge) { judge_ = &judge; }
	/* Whether any state has failed. */
	bool has_objected() const { return has_objected_; }

private:
	void record(Machine &machine);
	void begin_check(Machine &machine);
	void open_directory();

	guest::Link &link_;
	const Job &job_;
	const ProgramOptions &options_;
	const GuestProgram &program_;
	Stage stage_;
	Diary diary_;
	Outside outside_;
	bool is_held_ = false;
	Holds holds_;
	command::ExitJudge exit_judge_;
	Judge *judge_ = &exit_judge_;
	bool has_objected_ = false;
	std::optional<Violation> refusal_; /* of the last recovery */
};

} // namespace crashgen::program
