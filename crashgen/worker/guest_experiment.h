// SPDX-License-Identifier: MIT
/* A subject whose image is a guest's device: recorded by QEMU, and recovered in that guest. */
#pragma once

#include "check/guest/checker.h"
#include "engine/trace/trace_file.h"
#include "worker/experiment.h"

namespace crashgen {

class GuestExperiment : public Experiment, private Judge, private Legend {
public:
	GuestExperiment(const Job &job, guest::Guest &guest, std::unique_ptr<Subject> subject);

	guest::GuestChecker &checker() override { return checker_; }
	Judge &judge() override { return *this; }
	Legend &legend() override { return *this; }
	std::string phase_name(int phase) override;

	void with_run(uint64_t schedule, const Visit &visit) override;
	void adapt(SearchOptions &options) override;
	std::vector<std::string> after_checks(Stop) override;

	Lacks lacks() override { return subject_->lacks(); }
	std::string marks() override { return guest_.desk().take_marks(); }
	LibraryCalls library_calls() override { return guest_.take_library_calls(); }
	std::string output_of_run() override { return output_; }
	std::string kept_run(const Run &run) override;
	std::optional<Manner> way_to_confirm(bool is_known) override
	{
		return is_known ? Manner::afresh : Manner::plainly;
	}

	void save_image(const std::string &path) override;
	void save_trace(const Run &run, const std::string &path) override;

protected:
	/* Of what the subject observed. The kernel's complaints are judged after it. */
	virtual Judge &own_judge() { return *subject_; }

	const Job &job_;
	guest::Guest &guest_;
	const std::unique_ptr<Subject> subject_;

private:
	std::optional<Violation> judge(const std::string &observation,
				       const Moment &moment) override;
	void note_fault(const Violation &fault) override { own_judge().note_fault(fault); }

	Site site(uint32_t index) override;
	Stack stack(uint32_t index) override;
	uint64_t site_hash(uint32_t index) override;
	std::string phase(uint8_t index) const override;

	void use_kept_run(Run &run);

	guest::GuestChecker checker_;
	std::string output_;
	Recording kept_;
};

} // namespace crashgen
