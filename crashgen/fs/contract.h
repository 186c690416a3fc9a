// SPDX-License-Identifier: MIT
/*
 * Points 1 to 4 of the crash contract: which trees a crash may leave.
 *
 * A prefix is the first steps of some order of the workload, with the tree that Linux has after
 * them. The oracle adds every prefix here. A crash may leave the tree of any prefix that holds
 * every step of the calls that have returned, and no step of a call that has not begun. With one
 * thread, that is the tree before the running call or the tree after it.
 *
 * That is for the guarantees `sync` and `strict`. Under the others a ledger says what may be left.
 */
#pragma once

#include "ledger.h"

namespace crashgen::fs {

/* What a target promises, from the least to the most. */
enum class Guarantee : uint8_t {
	fsync,  /* what a sync has covered is durable: see ledger.h */
	atomic, /* that, and each write is whole or absent */
	sync,   /* each call is durable and atomic, but each byte of an overwrite is old or new */
	strict  /* an overwrite is atomic too */
};

/* Whether a call that has returned may yet be lost. */
constexpr bool waits_for_sync(Guarantee guarantee)
{
	return guarantee < Guarantee::sync;
}

/* Throws BadInput. */
Guarantee guarantee_named(const std::string &name);

/* How many steps of each thread, from the end of set-up. */
using Progress = std::array<uint32_t, thread_count>;

/*
 * A file that a crash may leave with old bytes among the new. Either a sync overwrite was the last
 * step of @thread, and that holds while its call runs. Or the bytes are @unsynced, as those stored
 * through a mapping are, and it holds until a sync.
 */
struct Tear {
	unsigned int thread;
	std::string path;
	Attributes old_attributes;
	Content old_content;
	std::optional<Range> unsynced = std::nullopt;
};

struct Prefix {
	Progress progress{};
	std::string tree; /* encoded */
	std::vector<Tear> tears;
	/*
	 * In this order, a thread's last step has another result than it had on the target. A crash
	 * hides results, so the prefix is still legal, but only until that step's call returns.
	 */
	std::array<bool, thread_count> doubtful{};
	/* A whole section, in an order that the running target did not end up with. */
	bool disproved = false;

	bool is_doubtful() const { return doubtful != decltype(doubtful){}; }
};

class Contract {
public:
	explicit Contract(const Writers &writers) : writers_(writers) {}

	/* The call's thread has made @steps once the call has returned. */
	void add_call(uint32_t number, uint32_t steps);
	void add(Prefix prefix);
	/* Becomes @other, a contract for the same history, but that no write may be torn. */
	void take_as_strict(const Contract &other);

	/* From now on it judges by this, and not by its prefixes. */
	void defer_to(Ledger ledger) { ledger_ = std::move(ledger); }

	Lacks lacks;

	/* @tree is encoded. */
	std::optional<Violation> judge(std::string_view tree, const Moment &moment) const;

private:
	const Writers &writers_;
	std::vector<uint32_t> steps_after_;         /* by call */
	std::vector<std::vector<Prefix>> prefixes_; /* by the sum of their progress */
	std::optional<Ledger> ledger_;
};

/* Whether @found is @expected, or @expected torn in the ways that @tears allow. */
bool admits(const Tree &expected, const std::vector<const Tear *> &tears, const Tree &found);

} // namespace crashgen::fs
