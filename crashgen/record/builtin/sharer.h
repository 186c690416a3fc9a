// SPDX-License-Identifier: MIT
/* The built-in recorder's side of record/sharing.h, which explains it. */
#pragma once

#include <list>

#include "record/builtin/journal.h"
#include "record/builtin/read_set.h"
#include "record/builtin/sealed_buffer.h"
#include "record/builtin/variables.h"

namespace crashgen {

class Sharer final : public Sharing {
public:
	enum class Policy : uint8_t {
		never,
		always,
		/* Each check runs all the same. If it would have been spared wrongly, that throws.
		 */
		audited,
	};

	/* The recorder's. */
	struct Parts {
		RecordedLibrary &library;
		const Region &image;
		const Region &heap;
		const size_t &allocated;
		const Region &log;
		Journal &journal;
		std::function<void()> forget_marks; /* has the tap log each word once more */
	};

	Sharer(Parts parts, uint64_t max_image);

	/* For a new job. Nothing is shared between two, so none depends on those before it. */
	void reset(Policy policy);
	bool is_on() const { return policy_ != Policy::never; }
	SealedBuffer &buffer() { return buffer_; }

	/* For a new run, whose subject may have learnt something new. */
	void forget_recovery();
	/* The next check is treated as under Policy::audited. */
	void audit_next();
	/* Before a recovery: the whole outcome, if that is known. */
	std::optional<Outcome> recall();
	/* After a check that was not recalled, with the image as it was before. */
	void note(const Outcome &outcome, bool recovery_stored);

	std::string share(const std::string &key, const std::function<Result()> &check) override;
	const Delivery &receive(const std::function<void(void *)> &call) override
	{
		return buffer_.receive(call);
	}
	bool has_stored_to(uint64_t offset, uint64_t length) const override;
	void pass_over(const Copy &copy, uint64_t length) override;

private:
	/* A check that has run, and all that it started from. */
	struct Precedent {
		std::string key;
		std::string variables;
		std::string heap;
		ReadSet reads;
		uint64_t fuel = 0; /* that it used */
		Recipe recipe;
		size_t weight = 0;
	};

	/*
	 * The states of a torn write come by the hundred, and their recovery has nothing to do.
	 * Where it would load the same again, it leads to the first precedent again, and is spared
	 * too.
	 */
	struct IdleRecovery {
		ReadSet reads;
		Outcome outcome; /* but for the observation */
	};

	const Precedent *find(const std::string &key);
	void report(const ReadSet &reads);
	Result run(const std::function<Result()> &check);
	std::string run_and_keep(const std::string &key, const std::function<Result()> &check);
	void keep(Precedent precedent);

	std::string_view heap() const;
	const Access *log() const { return reinterpret_cast<const Access *>(parts_.log.data()); }
	size_t logged() const { return reinterpret_cast<const Access *>(tap_.cursor) - log(); }

	Parts parts_;
	crashgen_tap &tap_;
	const Variables variables_;
	SealedBuffer buffer_;
	ReadSetMaker maker_;

	Policy policy_ = Policy::never;
	std::list<Precedent> precedents_; /* the last one used comes first */
	size_t weight_ = 0;
	unsigned int streak_ = 0; /* of checks that the first precedent has spared */
	std::optional<IdleRecovery> idle_;

	/* Of the running check. */
	bool audited_ = false;
	bool spared_ = false;
	bool variables_stood_ = false; /* before its recovery, as the first precedent has them */
	size_t journal_start_ = 0;
	ReadSetMaker::Omissions omissions_;
};

} // namespace crashgen
