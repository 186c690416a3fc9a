// SPDX-License-Identifier: MIT
/* What the search needs of whatever recovers and checks an image, in this process or another. */
#ifndef CRASHGEN_SEARCH_CHECKER_H
#define CRASHGEN_SEARCH_CHECKER_H

#include <memory>
#include <optional>
#include <unordered_map>

#include "engine/model/image.h"
#include "check/subject.h"

namespace crashgen {

/* A load from the image or a store to it. record/builtin/tap.h writes the same layout. */
struct Access {
	static constexpr uint64_t store_bit = 1ULL << 63;

	uint64_t packed;

	static Access load(uint64_t offset, uint64_t length) { return {offset | length << 31}; }
	static Access store(uint64_t offset, uint64_t length)
	{
		return {offset | length << 31 | store_bit};
	}

	uint64_t offset() const { return packed & 0x7fffffff; }
	uint64_t length() const { return (packed >> 31) & 0xffffffff; }
	bool is_store() const { return packed & store_bit; }
};

/* All that one recovery and its checks did. It depends on the image alone. */
struct Outcome {
	std::string observation;
	std::optional<Violation> fault; /* set if they never finished */
	std::optional<uint32_t> fault_site;

	/* If false, they count as having read every byte, and every legal image is a new state. */
	bool accesses_known = false;
	std::vector<Access> accesses; /* in order */

	Trace recovery; /* empty unless recovery is to be crashed */
	/* For each event of @recovery, and then for its end, how many accesses came before. */
	std::vector<uint32_t> accesses_before;
};

class Checker {
public:
	virtual ~Checker() = default;
	/* Recovers and checks @image, and leaves it as it was. */
	virtual Outcome check(const Image &image) = 0;
	virtual std::optional<Violation> judge(const std::string &observation,
					       const Moment &moment) = 0;
	/* Whether checks have come to cost so much, in time-outs, that a search should stop. */
	virtual bool exhausted() const { return false; }
};

/*
 * Remembers what was observed in each image. It never holds a verdict: an image that is legal
 * inside a call can be illegal once the call has returned.
 */
class Observer {
public:
	explicit Observer(Checker &checker) : checker_(checker) {}

	struct Result {
		std::shared_ptr<const Outcome> outcome;
		bool cached;
	};

	Result observe(const Image &image);
	std::optional<Violation> judge(const Outcome &outcome, const Moment &moment);
	Checker &checker() { return checker_; }

private:
	Checker &checker_;
	std::unordered_map<Digest, std::shared_ptr<const Outcome>, DigestHash> cache_;
	size_t bytes_ = 0;
};

/* Brings @moment from after @from events of @trace to after @to events. */
void advance(Moment &moment, const Trace &trace, size_t from, size_t to);

} // namespace crashgen

#endif
