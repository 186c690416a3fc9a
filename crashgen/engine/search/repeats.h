// SPDX-License-Identifier: MIT
/*
 * Calls that repeat one already searched, in this run or in another process.
 *
 * A suite makes the same few calls thousands of times, and where a check takes tens of milliseconds
 * they cannot all be searched. So each call gets a signature, from
 *
 *   - its name and arguments, with numbers rounded, and paths known only by which of them are equal
 *     or share a folder; and the same of some calls before it, if it may be doing their work;
 *   - between each two fences, the call stacks that stored or flushed, about how often, and the
 *     sizes and alignments of the stores;
 *   - the shape of each of its points (survey.h). That holds what earlier calls have left in
 * flight, and shows a flush that missed a line.
 *
 * A call whose signature was searched is a repeat. Its points are left out, but for a glance at the
 * one after its return, where an update that is lost or wrong shows whatever its cause. A point of
 * a recovery has a signature too: its shape, and the name of the call that was crashed.
 */
#pragma once

#include <map>
#include <set>
#include <unordered_map>

#include "engine/search/observer.h"
#include "engine/search/recovery_walk.h"

namespace crashgen {

/* What a job tells its caller. It must be the same in every process. */
struct Signatures {
	std::set<uint64_t> surveyed;
	std::set<uint64_t> searched;         /* to the end, or to a failure */
	std::map<uint64_t, uint64_t> failed; /* among those, with the number of the crashed call */
	std::set<uint64_t> skipped;          /* on the caller's word */
	uint64_t calls = 0;
	uint64_t repeated_calls = 0;
};

struct RepeatOptions {
	std::set<uint64_t> known; /* signatures that others search */
	size_t context = 0;       /* how many earlier calls a signature holds */
	std::string mode;         /* no call repeats one that was judged in another */
};

/* Of one run. */
class Repeats {
public:
	/* @image holds the bytes before @trace, and does again afterwards. */
	Repeats(const Trace &trace, const Rules &rules, Image &image, Legend &legend,
		const RepeatOptions &options, Signatures &signatures);

	/* Lists the signatures that a search is sure to meet. It checks one state for each call. */
	void survey(Observer &observer, unsigned int depth);

	/* These take a point of the run, by its number. */
	bool is_repeat(uint32_t point) const;
	bool is_return(uint32_t point) const;
	void end(uint32_t point);
	void fail(uint32_t point);

	/* Of a recovery of the image as it stands. Their shapes hold in any process. */
	const std::vector<RecoveryPoint> &points_of(const Trace &recovery);
	/* For such a point, after a crash at @point. */
	uint64_t signature_in_recovery(uint32_t point, uint64_t shape) const;
	bool skips(uint64_t signature);
	void settle(uint32_t point, uint64_t signature, bool failed);

private:
	struct Call {
		uint64_t name = 0;
		uint64_t signature = 0;
		uint32_t last_point = 0;
		uint64_t number = 0;
		bool is_repeat = false;
	};

	void read_calls();
	uint64_t stores_of(size_t begin, size_t end);
	const Call *call_at(uint32_t point) const;

	const Trace &trace_;
	const Rules &rules_;
	Image &image_;
	const RepeatOptions &options_;
	Signatures &signatures_;
	uint64_t mode_;
	SiteHash site_hash_;

	std::vector<Call> calls_;
	/* A point has none if it is between calls, in one that is cut short, or beside a thread. */
	std::unordered_map<uint32_t, size_t> call_of_point_;
	std::unordered_map<uint64_t, std::vector<RecoveryPoint>> recoveries_; /* by their layout */
};

} // namespace crashgen
