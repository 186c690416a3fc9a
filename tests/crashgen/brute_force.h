// SPDX-License-Identifier: MIT
/*
 * The crash model a second time, straight from its rules and sharing no code with the first. It
 * crashes between every two events, and tries every subset of the units stored so far.
 */
#pragma once

#include "program.h"

namespace crashgen::test {

class BruteForce {
public:
	BruteForce(const Trace &trace, const Rules &rules) : trace_(trace), domain_(rules.domain)
	{
		for (size_t i = 0; i < trace.events.size(); i++) {
			const Event &event = trace.events[i];
			uint64_t end = event.offset + event.length;

			for (uint64_t at = event.offset; is_store(event.kind) && at < end; at++) {
				uint64_t element = event.element ? event.element : event.length;
				uint64_t grain = 8;

				for (const uint64_t size : {512, 4096})
					if (rules.unit >= size && event.kind == Kind::stream &&
					    at - at % size >= event.offset &&
					    at - at % size + size <= end)
						grain = size;
				if (at % grain == 0 || (at - event.offset) % element == 0)
					units_.push_back({i, at, at});
				units_.back().end++;
			}
		}
	}

	/* Every image that a crash can leave once @done events have ended, and the next may have
	 * begun. */
	std::set<Bytes> images(const Bytes &first, size_t done) const
	{
		std::set<Bytes> found;
		std::vector<bool> kept;

		extend(first, done, kept, found);
		return found;
	}

private:
	struct Unit {
		size_t event;
		uint64_t begin;
		uint64_t end;
	};

	bool is_cached(const Unit &unit) const
	{
		return trace_.events[unit.event].kind == Kind::store;
	}

	bool is_ordered(const Unit &older, const Unit &newer) const
	{
		if (older.begin < newer.end && newer.begin < older.end)
			return true;
		return is_cached(older) && is_cached(newer) && older.event != newer.event &&
		       older.begin / 64 == newer.begin / 64;
	}

	bool is_fenced(size_t from, size_t done) const
	{
		for (size_t i = from; i < done; i++) {
			Kind kind = trace_.events[i].kind;

			if ((kind == Kind::fence || kind == Kind::locked || kind == Kind::msync) &&
			    trace_.events[i].thread == trace_.events[from].thread)
				return true;
		}
		return false;
	}

	bool is_durable(const Unit &unit, size_t done) const
	{
		if (!is_cached(unit))
			return is_fenced(unit.event, done);
		if (domain_ == Domain::eadr)
			return unit.event < done;
		for (size_t i = unit.event; i < done; i++) {
			const Event &event = trace_.events[i];
			bool covers = (is_flush(event.kind) || event.kind == Kind::msync) &&
				      event.offset / 64 <= unit.begin / 64 &&
				      unit.begin / 64 <= (event.offset + event.length - 1) / 64;
			bool at_once = event.kind == Kind::clflush && domain_ == Domain::adr;

			if (covers && (at_once || is_fenced(i, done)))
				return true;
		}
		return false;
	}

	void extend(const Bytes &image, size_t done, std::vector<bool> &kept,
		    std::set<Bytes> &found) const
	{
		if (kept.size() == units_.size() || units_[kept.size()].event > done) {
			found.insert(image);
			return;
		}

		const Unit &unit = units_[kept.size()];
		const Event &event = trace_.events[unit.event];
		bool may_keep = true;
		for (size_t i = 0; i < kept.size(); i++)
			may_keep &= kept[i] || !is_ordered(units_[i], unit);

		kept.push_back(false);
		if (!is_durable(unit, done))
			extend(image, done, kept, found);
		if (may_keep) {
			Bytes next = image;

			std::memcpy(&next[unit.begin],
				    trace_.data(event) + (unit.begin - event.offset),
				    unit.end - unit.begin);
			kept.back() = true;
			extend(next, done, kept, found);
		}
		kept.pop_back();
	}

	const Trace &trace_;
	Domain domain_;
	std::vector<Unit> units_;
};

} // namespace crashgen::test
