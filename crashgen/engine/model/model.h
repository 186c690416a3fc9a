// SPDX-License-Identifier: MIT
/*
 * When x86 makes a store durable. in_flight.h has the order among those that are not yet.
 *
 * With ADR, a cached store may persist at any time, and must have once its line is flushed after
 * it: at once by clflush, and by clwb or clflushopt at the flushing thread's next fence. A
 * non-temporal store must have at its own thread's next fence. A locked instruction is a fence,
 * and msync is a flush and a fence. With eADR a cached store is durable as it ends, though a crash
 * inside a wide one can tear it. With a weak clflush, the rules are ADR's, but that clflush waits
 * for a fence as the other two flushes do.
 *
 * Between two events that make something durable, the set of legal images only grows. So it is
 * enough to crash just before each, and wherever a marker changes what is allowed.
 */
#pragma once

#include <functional>

#include "engine/model/dormant.h"

namespace crashgen {

enum class Domain : uint8_t {
	adr,
	eadr,
	weak_clflush,
};

struct Rules {
	Domain domain = Domain::adr;
	/* If set, the flushes and fences that it picks are treated as never executed. */
	std::function<bool(const Event &)> dropped;
	/* Those could make nothing durable anyway, so a failure need not mention it. */
	bool dropped_are_idle = false;
	/* The unit of atomic writing that the target assumes: a word, or a sector of either size.
	 */
	uint64_t unit = word_size;
	/* If set, the stores that it picks are no writes to a disk, and tear by words regardless.
	 */
	std::function<bool(const Event &)> tears{};
};

struct Point {
	enum class Place : uint8_t {
		before,       /* the next event */
		inside,       /* the next event, a wide store */
		after_return, /* the last event */
		end,
	};

	uint32_t number = 0; /* counts the points of a trace from 0 */
	size_t events = 0;   /* how many came before it */
	Place place = Place::end;
};

/* Walks a trace from crash point to crash point, and keeps the image at what is durable. */
class Model {
public:
	/* @crash is 0 for a run, 1 for the recovery after it, and so on. The image is put back. */
	Model(const Trace &trace, const Rules &rules, Image &image, uint8_t crash = 0);

	/* Moves to the next point; false after the last. */
	bool next();

	const Point &point() const { return point_; }
	/* Every unit is open. Whoever decides some must reopen them before next(). */
	InFlight &in_flight();
	/* These two cost far less than in_flight(), for a point that may not be searched. */
	size_t fragments_in_flight() const
	{
		return in_flight_.fragments().size() + dormant_.size();
	}
	/*
	 * The thread and site of each store in flight, and whether it is fresh: made since the
	 * point before. A fresh one comes once, and the others' origins at least once.
	 */
	void each_origin(const std::function<void(uint16_t, uint32_t, bool)> &visit) const;
	/* For a recovery, all that it has made durable so far. */
	const std::vector<InFlight::Overwrite> &durable() const { return durable_; }

private:
	void add_next_store();
	Kind effect_of(const Event &event) const;
	bool stop(Point::Place place);
	bool stop_before(const Event &event);
	void execute(const Event &event);
	void write_back(uint32_t flush);
	void drop_repeated_flushes();
	void drain(uint16_t thread);
	void retire();
	void wake(uint64_t begin, uint64_t end);

	const Trace &trace_;
	const Rules &rules_;
	Image &image_;
	Image::Scope scope_;
	uint8_t crash_;

	InFlight in_flight_; /* but for the dormant stores */
	Dormant dormant_;
	unsigned int unseen_ = 0;       /* points since the last call of in_flight() */
	std::vector<uint32_t> flushes_; /* that wait for a fence */
	std::vector<InFlight::Overwrite> durable_;

	Point point_;
	size_t first_fresh_ =
		0; /* event. No dormant store is fresh, as none sleeps before a point */
	uint32_t points_ = 0;
	uint32_t at_ = 0;      /* the next event */
	bool stopped_ = false; /* its point has been visited */
	bool stored_ = false;
	bool news_; /* a store or a marker has come since the last point */
};

} // namespace crashgen
