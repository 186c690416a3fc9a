// SPDX-License-Identifier: MIT
/*
 * A run of crashgen-driver that a binary recorder saw. It takes the place of the built-in run of
 * the same workload, which still supplies the oracle. Recovery stays with the built-in recorder,
 * since pruning needs its loads.
 */
#pragma once

#include "engine/model/image.h"
#include "engine/trace/trace_file.h"
#include "record/run.h"
#include "record/subject.h"

namespace crashgen {

/* As a legend, it names the events of the driver and of recoveries alike. */
class DrivenRun final : public Legend {
public:
	/* @twin is the built-in run, which went right, and @subject has just made it. */
	DrivenRun(const RecordedFiles &files, const Run &twin, const Subject &subject,
		  Legend &builtin);

	const Run &run() const { return run_; }
	/* Takes the poisoned @image to the first one. */
	void set_up(Image &image) const { image.apply(setup_); }

	Site site(uint32_t index) override;
	Stack stack(uint32_t index) override;
	Atlas *atlas() override { return builtin_.atlas(); }
	std::string phase(uint8_t index) const override { return builtin_.phase(index); }

private:
	void split(const Trace &twin, const std::string &last_marker);

	Legend &builtin_;
	Recording recording_;
	Trace setup_;
	Run run_;
};

} // namespace crashgen
