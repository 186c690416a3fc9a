// SPDX-License-Identifier: MIT
/* The built-in recorder: the machine on which a subject runs, with every access to its image seen.
 */
#pragma once

#include "engine/search/checker.h"
#include "engine/trace/trace_file.h"
#include "record/builtin/cutter.h"
#include "record/builtin/hooked_processor.h"
#include "record/builtin/journal.h"
#include "record/builtin/poisoned_region.h"
#include "record/builtin/reach.h"
#include "record/builtin/sandbox.h"
#include "record/builtin/scheduler.h"
#include "record/builtin/sharer.h"
#include "record/run.h"

namespace crashgen {

/* There is one in a process. Between uses its image is all poison, and it is never filled again. */
class Recorder final : public Machine {
public:
	static constexpr uint64_t max_image = 2ULL << 30;

	explicit Recorder(RecordedLibrary &library);

	void prepare(uint64_t image_size, double timeout,
		     Sharer::Policy sharing = Sharer::Policy::never);

	/*
	 * Leaves the image as it was before the first call. Follow it with finish(). Throws
	 * BadInput if the run stores more than can be recorded.
	 */
	Run run(Subject &subject, uint64_t schedule_seed, Cutter::Plan cuts = {});

	/* Recovers and observes the image, and leaves it as it was. */
	Outcome check(Subject &subject, bool record_recovery);

	/*
	 * Undoes the set-up. Between them, run() and this throw unless the trace, applied to the
	 * first image, gives the last one byte for byte, and every store of a check had a hook too.
	 */
	void finish();
	/* For a byte that changed with no hook called. */
	[[noreturn]] static void unseen_store(uint64_t offset);

	/* Counted since prepare(). After a fault, this process's memory is not to be trusted. */
	unsigned int faults() const { return faults_; }

	/* Also since prepare(). */
	const Reach &reach() const { return reach_; }

	/* @trace with the names that it needs, for a file. */
	Recording recording(const Trace &trace);

	uint8_t *image() override { return image_.data(); }
	uint64_t image_size() const override { return image_.size(); }
	void read(void *to, const void *from, size_t len) override;
	void *allocate(size_t size) override;
	Processor &processor() override { return processor_; }
	/* The next check runs in full, whatever it could share. */
	void audit_next_check() { sharer_.audit_next(); }
	Sharing *sharing() override { return sharer_.is_on() ? &sharer_ : nullptr; }
	void begin_call(uint32_t call, const std::string &text) override;
	void end_call(uint32_t call) override;
	void note_progress() override;
	void count_as_recovery(bool on) override { on ? reach_.enter(0) : reach_.leave(0); }
	void parallel(const std::vector<std::function<void()>> &bodies) override;
	unsigned int thread() const override { return scheduler_.thread(); }
	void yield() override
	{
		offer_death();
		scheduler_.yield();
	}
	void wait(const std::function<bool()> &ready) override;
	void die_in(const std::function<void()> &body) override;
	void crash_in(const std::function<void()> &body) override;

private:
	void connect();
	void start(Trace *trace, uint8_t phase);
	std::optional<Fault> guard(const std::function<void()> &body);
	void keep_setup();
	void expect(const uint8_t *at, const uint8_t *bytes, size_t length) const;
	void verify_and_undo(const Trace &trace);
	void require_run() const;
	void offer_death()
	{
		if (!processor_.is_in_kernel())
			cutter_.offer();
	}

	uint64_t *log() const { return reinterpret_cast<uint64_t *>(log_.data()); }
	void log_access(Access access);
	void refuel();
	void forget_marks();
	void on_out_of_fuel();
	void on_store(uint64_t offset, uint64_t length, unsigned int kind, const void *frame);
	void on_fence(const void *frame);
	void record(Kind kind, uint64_t offset, uint64_t length, const void *frame);
	void record_marker(Kind kind, uint32_t call, const std::string &text);
	void capture_store();
	void capture(Event &event);
	uint64_t add_payload(const uint8_t *bytes, size_t length);

	RecordedLibrary &library_;
	crashgen_tap &tap_;
	PoisonedRegion image_;
	Region heap_;
	Region log_;
	Region marks_;
	HookedProcessor processor_{tap_, image_};
	Journal journal_;
	Sandbox sandbox_;
	Scheduler scheduler_;
	Cutter cutter_;
	Reach reach_{library_};

	size_t allocated_ = 0;
	unsigned int faults_ = 0;
	Sharer sharer_{
		{library_, image_, heap_, allocated_, log_, journal_, [this] { forget_marks(); }},
		max_image};

	Run *run_ = nullptr;     /* null in a check */
	Trace *trace_ = nullptr; /* null when nothing is recorded */
	Trace crashed_;          /* of the call of the set-up in which the power fails */
	std::vector<uint32_t> accesses_before_;
	std::optional<size_t> uncaptured_; /* from this event on, stores have no payload yet */
	std::array<std::vector<uint8_t>, Scheduler::max_threads + 1> phases_;
	Event zeros_;         /* the run's longest store of zeros, whose payload others share */
	uint64_t stored_ = 0; /* bytes, by the running call or check */
	bool too_large_ = false;
	size_t setup_bytes_ = 0;           /* of the journal */
	std::vector<uint8_t> setup_left_;  /* the first image, at each store of the set-up */
	std::vector<size_t> setup_hashes_; /* in place of that, at the long ones */
	unsigned int refuellings_ = 0;
};

} // namespace crashgen
