// SPDX-License-Identifier: MIT
#include "record/builtin/recorder.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdio>

namespace crashgen {
namespace {

constexpr size_t page_size = 4096;
constexpr size_t image_moat = 64ULL << 30;
constexpr size_t heap_capacity = 1ULL << 30;
constexpr size_t heap_step = 1 << 20;
constexpr size_t long_store = 1 << 20;

/* Of a run: the bytes that it stores, and those that it overwrites. */
constexpr size_t max_payloads = 4ULL << 30;
constexpr size_t max_journal = Journal::capacity - Recorder::max_image - (2 << 20);

/* Past these, code counts as looping. Unlike a time-out, they are reached alike in every run. */
constexpr size_t max_events = 8 << 20;
constexpr unsigned int max_refuellings = 16;

constexpr uint64_t full_tank(uint64_t image_size)
{
	return (4 << 20) + image_size / 8;
}

constexpr uint64_t max_stored(uint64_t image_size)
{
	return (64 << 20) + 4 * image_size;
}

size_t hash_of(const uint8_t *bytes, size_t length)
{
	return std::hash<std::string_view>()({reinterpret_cast<const char *>(bytes), length});
}

Recorder &self(void *context)
{
	return *static_cast<Recorder *>(context);
}

} // namespace

Recorder::Recorder(RecordedLibrary &library)
	: library_(library), tap_(library.tap()), image_(max_image, image_moat),
	  heap_(heap_capacity, heap_capacity), log_(full_tank(max_image) * sizeof(Access), 0),
	  marks_(max_image / 8, 0), sandbox_(library, image_)
{
	connect();
	sandbox_.excuse([this](const void *at) { return sharer_.buffer().gives_way_at(at); });
}

void Recorder::connect()
{
	tap_.image = reinterpret_cast<uintptr_t>(image_.data());
	tap_.context = this;
	tap_.marks = marks_.data();
	tap_.out_of_fuel = [](void *context) { self(context).on_out_of_fuel(); };
	tap_.store = [](void *context, uint64_t offset, uint64_t length, unsigned int kind,
			const void *frame) { self(context).on_store(offset, length, kind, frame); };
	tap_.overrun = [](void *context, uint64_t, uint64_t) {
		self(context).sandbox_.abandon_outside(
			static_cast<int64_t>(self(context).image_size()));
	};
	tap_.flush = [](void *context, uint64_t offset, uint64_t length, unsigned int kind,
			const void *frame) {
		self(context).offer_death();
		self(context).record(static_cast<Kind>(kind), offset, length, frame);
	};
	tap_.fence = [](void *context, const void *frame) { self(context).on_fence(frame); };
	tap_.phase_enter = [](void *context, unsigned int phase) {
		self(context).phases_[self(context).thread()].push_back(
			static_cast<uint8_t>(phase));
	};
	tap_.phase_leave = [](void *context) {
		std::vector<uint8_t> &phases = self(context).phases_[self(context).thread()];

		if (phases.size() > 1)
			phases.pop_back();
	};
	tap_.move = std::memmove;
	tap_.fill = std::memset;
	tap_.compare = std::memcmp;
	tap_.find = std::memchr;
	tap_.measure = strnlen;
	tap_.format = std::vsnprintf;
}

void Recorder::prepare(uint64_t image_size, double timeout, Sharer::Policy sharing)
{
	if (!image_size || image_size % page_size || image_size > max_image)
		throw BadInput("the image must be a multiple of 4 KiB, up to 2 GiB");
	image_.fit(image_size);
	log_.resize(full_tank(image_size) * sizeof(Access));
	marks_.resize((image_size / 8 + page_size - 1) / page_size * page_size);
	tap_.size = image_size;
	processor_.end_run();
	sandbox_.set_timeout(timeout);
	faults_ = 0;
	reach_.reset();
	sharer_.reset(sharing);
}

void Recorder::start(Trace *trace, uint8_t phase)
{
	allocated_ = 0;
	refuellings_ = 0;
	stored_ = 0;
	trace_ = trace;
	tap_.recording = trace != nullptr;
	refuel();
	forget_marks();
	accesses_before_.clear();
	for (std::vector<uint8_t> &phases : phases_)
		phases.assign(1, phase);
}

std::optional<Fault> Recorder::guard(const std::function<void()> &body)
{
	std::optional<Fault> fault = sandbox_.run(body);

	reach_.leave(0);
	capture_store();
	trace_ = nullptr;
	tap_.recording = 0;
	faults_ += fault.has_value();
	return fault;
}

Run Recorder::run(Subject &subject, uint64_t schedule_seed, Cutter::Plan cuts)
{
	Run run;

	run_ = &run;
	zeros_ = {};
	too_large_ = false;
	sharer_.forget_recovery();
	scheduler_.reset(schedule_seed);
	cutter_.reset(schedule_seed, cuts);
	start(nullptr, 0);

	std::optional<Fault> fault = guard([&] {
		processor_.begin_run();
		run.violation = subject.run(*this);
	});
	processor_.end_run();
	run_ = nullptr;
	run.has_threads = scheduler_.has_chosen();
	run.has_later_cut = cutter_.has_later();
	scheduler_.reset(0);
	cutter_.reset(0, {});
	tap_.published = nullptr;
	if (run.calls.events.empty())
		keep_setup();
	if (too_large_)
		throw BadInput("the workload stores more than can be recorded, which is 2 GiB over "
			       "older data and 4 GiB in all; use fewer or smaller calls");
	if (fault) {
		run.violation = fault->violation;
		run.fault_site = fault->site;
		journal_.undo_to(setup_bytes_);
		return run;
	}
	verify_and_undo(run.calls);
	journal_.shrink();
	if (run.calls.payloads.size() > PoisonedRegion::plain_size)
		image_.shed();
	return run;
}

void Recorder::keep_setup()
{
	size_t total = 0;

	setup_bytes_ = journal_.bytes();
	journal_.for_each(
		[&](const uint8_t *, size_t length) { total += length < long_store ? length : 0; });
	setup_left_.clear();
	setup_left_.reserve(total);
	setup_hashes_.clear();
	journal_.for_each([this](const uint8_t *at, size_t length) {
		if (length < long_store)
			setup_left_.insert(setup_left_.end(), at, at + length);
		else
			setup_hashes_.push_back(hash_of(at, length));
	});
}

void Recorder::unseen_store(uint64_t offset)
{
	throw std::runtime_error(
		"the trace does not give the last image: a store near byte " +
		std::to_string(offset) +
		" had no hook. The compiler gives none to a cached store by inline assembly, a "
		"structure returned by value, or with clang a vector of over 16 bytes. Recovery "
		"needs the hooks under every recorder, so write that store in plain C");
}

void Recorder::expect(const uint8_t *at, const uint8_t *bytes, size_t length) const
{
	if (std::memcmp(at, bytes, length) != 0)
		unseen_store(std::mismatch(at, at + length, bytes).first - image_.data());
}

/* Going back from the last image to the first needs no second image to compare with. */
void Recorder::verify_and_undo(const Trace &trace)
{
	for (auto event = trace.events.rbegin(); event != trace.events.rend(); ++event) {
		if (!is_store(event->kind))
			continue;
		expect(image_.data() + event->offset, trace.data(*event), event->length);
		journal_.undo_last();
	}
}

/* A store that had no hook was never undone, so it shows over the set-up or over the poison. */
void Recorder::finish()
{
	const uint8_t *left = setup_left_.data();
	const size_t *hash = setup_hashes_.data();

	journal_.for_each([&](const uint8_t *at, size_t length) {
		if (length < long_store) {
			expect(at, left, length);
			left += length;
		} else if (hash_of(at, length) != *hash++) {
			unseen_store(at - image_.data());
		}
	});
	journal_.undo_to(0);
	setup_bytes_ = 0;
	journal_.shrink();
	if (setup_left_.size() > PoisonedRegion::plain_size)
		setup_left_ = std::vector<uint8_t>();
	if (const std::optional<size_t> offset = image_.shed())
		unseen_store(*offset);
}

Outcome Recorder::check(Subject &subject, bool record_recovery)
{
	const std::vector<std::string> &phases = library_.phases();
	auto recovery = std::find(phases.begin(), phases.end(), "recovery") - phases.begin();
	Outcome outcome;
	bool stored = false;

	if (std::optional<Outcome> known = sharer_.recall())
		return std::move(*known);
	start(record_recovery ? &outcome.recovery : nullptr, static_cast<uint8_t>(recovery));

	std::optional<Fault> fault = guard([&] {
		reach_.enter(0);
		subject.recover(*this);
		reach_.leave(0);
		capture_store();
		accesses_before_.push_back(static_cast<uint32_t>(tap_.cursor - log()));
		trace_ = nullptr;
		tap_.recording = 0;
		stored = stored_ != 0;
		outcome.observation = subject.observe(*this);
	});
	journal_.undo_to(setup_bytes_);

	auto accesses = static_cast<size_t>(tap_.cursor - log());
	if (fault) {
		outcome.fault = fault->violation;
		outcome.fault_site = fault->site;
		outcome.cost = fault->timed_out ? Outcome::Cost::timeout : Outcome::Cost::none;
		outcome.recovery = {};
	}
	outcome.accesses_known = true;
	outcome.accesses.assign(reinterpret_cast<const Access *>(log()),
				reinterpret_cast<const Access *>(log()) + accesses);
	outcome.accesses_before = accesses_before_;
	sharer_.note(outcome, stored);
	return outcome;
}

Recording Recorder::recording(const Trace &trace)
{
	std::map<uint32_t, uint32_t> numbers;
	Recording recording;

	recording.recorder = "builtin";
	recording.traits = tells_streaming | tells_flushes | tells_threads | verified;
	recording.image_size = image_.size();
	recording.trace = trace;
	for (Event &event : recording.trace.events) {
		auto [number, is_new] = numbers.try_emplace(event.site, recording.sites.size());

		if (is_new)
			recording.sites.push_back(library_.site(event.site));
		event.site = number->second;
		while (recording.phases.size() <= event.phase)
			recording.phases.push_back(
				library_.phase(static_cast<uint8_t>(recording.phases.size())));
	}
	return recording;
}

void Recorder::log_access(Access access)
{
	uint8_t &mark = tap_.marks[access.offset() / 8];
	uint64_t lead = access.offset() % 8;

	*tap_.cursor = access.packed;
	tap_.cursor += (mark != tap_.epoch) | (lead + access.length() > 8);
	if (!lead && access.length() >= 8)
		mark = tap_.epoch;
	if (!--tap_.fuel)
		on_out_of_fuel();
}

void Recorder::refuel()
{
	tap_.cursor = log();
	tap_.fuel = full_tank(image_.size());
}

void Recorder::forget_marks()
{
	if (!++tap_.epoch) {
		marks_.clear();
		tap_.epoch = 1;
	}
}

/* Only a check needs its log. A run just counts, so it can go on for longer. */
void Recorder::on_out_of_fuel()
{
	if (!run_ || ++refuellings_ == max_refuellings)
		sandbox_.abandon("hang", "millions of accesses to the image, and no end");
	refuel();
}

void Recorder::on_store(uint64_t offset, uint64_t length, unsigned int kind, const void *frame)
{
	if (!(kind & CRASHGEN_CONTINUED))
		offer_death();
	if (stored_ > max_stored(image_.size()))
		sandbox_.abandon("hang", "stores of many times the size of the image, and no end");
	if (journal_.bytes() > max_journal || (trace_ && trace_->payloads.size() > max_payloads)) {
		too_large_ = true;
		sandbox_.abandon("hang", "gigabytes of stores, and no end");
	}
	stored_ += length;
	log_access(Access::store(offset, length));
	if (trace_) {
		if (!(kind & CRASHGEN_CONTINUED))
			capture_store();
		record(static_cast<Kind>(kind & ~CRASHGEN_CONTINUED), offset, length, frame);
		uncaptured_ = uncaptured_.value_or(trace_->events.size() - 1);
	} else if (run_ && thread()) {
		run_->setup_varies = true;
	}
	journal_.save(image_.data() + offset, length);
}

/* Another thread can matter both while this one's stores are in flight and once they are not. */
void Recorder::on_fence(const void *frame)
{
	scheduler_.yield();
	record(Kind::fence, 0, 0, frame);
	scheduler_.yield();
}

void Recorder::record(Kind kind, uint64_t offset, uint64_t length, const void *frame)
{
	if (trace_->events.size() >= max_events)
		sandbox_.abandon("hang", "millions of stores, flushes and fences, and no end");
	trace_->events.push_back({kind, phases_[thread()].back(), static_cast<uint16_t>(thread()),
				  library_.site_of_frame(frame), offset, length, 0});
	if (!run_)
		accesses_before_.push_back(static_cast<uint32_t>(tap_.cursor - log()));
}

/* A hook comes before its store, so the value is fetched later: before the next can change it. */
void Recorder::capture_store()
{
	if (!uncaptured_)
		return;

	/* A store through the window is one event for each physical run. */
	for (size_t i = *uncaptured_; i < trace_->events.size() && is_store(trace_->events[i].kind);
	     i++)
		capture(trace_->events[i]);
	uncaptured_.reset();
}

void Recorder::capture(Event &event)
{
	const uint8_t *at = image_.data() + event.offset;
	const bool zeroes = run_ && is_uniform(at, event.length) && !*at;

	if (zeroes && event.length <= zeros_.length) {
		event.payload = zeros_.payload;
		return;
	}
	event.payload = add_payload(at, event.length);
	if (zeroes)
		zeros_ = event;
}

/*
 * A vector that grows holds its bytes twice for a moment. So a large one takes room for a whole
 * image at once, which costs nothing until it is used.
 */
uint64_t Recorder::add_payload(const uint8_t *bytes, size_t length)
{
	std::vector<uint8_t> &payloads = trace_->payloads;
	const size_t start = payloads.size(), end = start + length;

	if (end > payloads.capacity() && end > PoisonedRegion::plain_size)
		payloads.reserve(std::max<size_t>(2 * end, image_.size()));
	payloads.insert(payloads.end(), bytes, bytes + length);
	/* A page of the heap that is given back still reads as zeros. */
	if (length >= long_store && !*bytes && is_uniform(bytes, length)) {
		const size_t lead = -reinterpret_cast<uintptr_t>(&payloads[start]) % page_size;

		madvise(&payloads[start + lead], (length - lead) / page_size * page_size,
			MADV_DONTNEED);
	}
	return start;
}

void Recorder::require_run() const
{
	if (!run_)
		throw std::logic_error("a subject used markers or threads outside run()");
}

void Recorder::record_marker(Kind kind, uint32_t call, const std::string &text)
{
	require_run();
	capture_store();
	if (!trace_) {
		trace_ = &run_->calls;
		tap_.recording = 1;
		keep_setup();
	}
	trace_->add({kind, 0, static_cast<uint16_t>(thread()), 0, call,
		     std::min<size_t>(text.size(), 65536), 0},
		    text.data());
	note_progress();
}

void Recorder::note_progress()
{
	require_run();
	refuellings_ = 0;
	stored_ = 0;
	refuel();
	sandbox_.note_progress();
}

void Recorder::begin_call(uint32_t call, const std::string &text)
{
	record_marker(Kind::call_begin, call, text);
	reach_.enter(thread());
}

void Recorder::end_call(uint32_t call)
{
	reach_.leave(thread());
	record_marker(Kind::call_return, call, "");
}

void Recorder::read(void *to, const void *from, size_t len)
{
	uint64_t offset = reinterpret_cast<uintptr_t>(from) - tap_.image;

	if (offset < image_.size() && len > image_.size() - offset)
		sandbox_.abandon_outside(static_cast<int64_t>(image_.size()));
	if (offset < image_.size() && len)
		log_access(Access::load(offset, len));
	std::memcpy(to, from, len);
}

void *Recorder::allocate(size_t size)
{
	if (size > heap_capacity - allocated_)
		return nullptr;

	uint8_t *memory = heap_.data() + allocated_;
	allocated_ += line_of(size + line_size - 1);
	if (allocated_ > heap_.size())
		heap_.resize((allocated_ + heap_step - 1) / heap_step * heap_step);
	return std::memset(memory, 0, size);
}

void Recorder::parallel(const std::vector<std::function<void()>> &bodies)
{
	require_run();
	if (!scheduler_.parallel(bodies))
		sandbox_.abandon("deadlock", "each thread waits for another");
}

void Recorder::wait(const std::function<bool()> &ready)
{
	if (ready())
		return;
	if (!thread())
		sandbox_.abandon("deadlock", "the only thread waits for a lock");
	scheduler_.wait(ready);
}

/* The kernel's locked instructions, as it ends the process, finish the flushes that it began. */
void Recorder::die_in(const std::function<void()> &body)
{
	require_run();

	/* Processes change the memory that they share by atomic stores, and may die after any. */
	const uintptr_t watched = std::exchange(tap_.watched, 0);
	const uint64_t watched_size = std::exchange(tap_.watched_size, UINT64_MAX);

	tap_.published = [](void *context) { self(context).offer_death(); };
	cutter_.die_in(body);
	tap_.published = nullptr;
	tap_.watched = watched;
	tap_.watched_size = watched_size;
	capture_store();
	phases_[0].resize(1);
	if (trace_)
		trace_->add({Kind::locked});
	else
		run_->setup_varies = true;
}

void Recorder::crash_in(const std::function<void()> &body)
{
	const size_t before = journal_.bytes();
	Image image(image_.data(), image_.size());

	require_run();
	invariant(!trace_);
	trace_ = &(crashed_ = {});
	tap_.recording = 1;
	body();
	capture_store();
	trace_ = nullptr;
	tap_.recording = 0;
	zeros_ = {};

	journal_.undo_to(before);
	for (const auto &[line, bytes] : cutter_.crash_in(std::exchange(crashed_, {}), image)) {
		journal_.save(image_.data() + line, line_size);
		std::memcpy(image_.data() + line, bytes.data(), line_size);
	}
	run_->setup_varies = true;
}

} // namespace crashgen
