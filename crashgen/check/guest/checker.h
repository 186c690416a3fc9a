// SPDX-License-Identifier: MIT
/*
 * A subject whose image is a guest's device: its run, and the checks of its crash states.
 *
 * A check puts the image on the device, and has the subject recover, observe and release it. The
 * plugin reports every load of all three, and the stores of the first, which the search crashes in
 * turn. An oops, a warning or a hang is the check's fault, and an error on the console is its
 * complaint, which counts if the subject's judge finds nothing worse.
 */
#pragma once

#include "check/guest/guest.h"
#include "record/run.h"
#include "record/subject.h"

namespace crashgen::guest {

class GuestChecker final : public Checker, private Machine {
public:
	/* What is wanted of a check. */
	struct Wanted {
		bool recovery; /* its events */
		bool observation;
	};

	GuestChecker(Guest &guest, Subject &subject, double timeout, Wanted wanted)
		: guest_(guest), subject_(subject), timeout_(timeout), wanted_(wanted)
	{
	}

	/* Leaves the first image in the device's image(). @output is what the guest said. */
	Run run(std::string &output);
	/* The run whose markers a check is told of. */
	void take_markers(const Trace &trace);
	/* Throws if anything has changed the device but the recorded stores. */
	void verify(const Image &image);

	/* What each check counts as: see Outcome::work. */
	void set_work(uint64_t work) { work_ = work; }

	bool reads_markers() const override { return subject_.reads_markers(); }
	size_t slots() const override { return 1; }
	void submit(const Image &image, size_t markers, Manner manner,
		    std::shared_ptr<Check> check) override;

	/* The verdict of @judge on the subject's part of @observation, or else the complaint. */
	static std::optional<Violation> verdict(Judge &judge, const std::string &observation,
						const Moment &moment);

private:
	void observe(Outcome &outcome);
	void start_recording();
	void add_marker(Kind kind, uint32_t call, const std::string &text);
	void expect_explained(const Trace &trace, bool all_pages);

	Link &guest() override { return guest_; }
	uint8_t *image() override;
	uint64_t image_size() const override { return guest_.device_size(); }
	void read(void *to, const void *from, size_t len) override;
	void *allocate(size_t size) override;
	void begin_call(uint32_t call, const std::string &text) override;
	void end_call(uint32_t call) override;
	void end_setup() override;
	void mark(const std::string &text) override;
	void count_as_recovery(bool counts) override { guest_.count(counts); }
	std::vector<std::string> markers() const override;
	void parallel(const std::vector<std::function<void()>> &bodies) override;
	unsigned int thread() const override { return 0; }
	void yield() override {}
	void wait(const std::function<bool()> &ready) override;

	Guest &guest_;
	Subject &subject_;
	const double timeout_;
	const Wanted wanted_;

	uint64_t work_ = 20000;
	Trace calls_;
	bool is_recording_ = false;
	std::vector<std::string> markers_;
	size_t markers_passed_ = 0;
};

} // namespace crashgen::guest
