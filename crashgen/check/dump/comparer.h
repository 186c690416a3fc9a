// SPDX-License-Identifier: MIT
/*
 * What every judge of a dump does, whatever stands for the contents at a boundary: it counts the
 * outcomes, says how an output differs from those allowed, and notices a dump that is blind.
 */
#pragma once

#include <memory>

#include "check/dump/boundaries.h"
#include "check/dump/outcomes.h"

namespace crashgen::dump {

/* What the dump prints where no crash has come. */
struct Reference {
	std::string text;
	std::string fault; /* how the dump failed, if it did; then it allows nothing */
	bool hung = false;

	bool is(const std::string &printed) const { return fault.empty() && text == printed; }
};

class Comparer : public Judge {
public:
	void note_fault(const Violation &fault) override;

	/* Between these, each state is counted: they are a search's, and not a shrinker's trials.
	 */
	void begin_search() { searching_ = true; }
	void end_search(bool reached_the_end);

	/* In JSON: the basis, the outcomes of all searches, and why they may not amount to a pass.
	 */
	std::string summary() const;

protected:
	struct Allowed {
		std::string name;
		std::shared_ptr<const Reference> reference;
	};

	virtual const Boundaries &boundaries() const = 0;
	virtual std::shared_ptr<const Reference> reference_at_start_of(size_t stretch) = 0;

	/* Call it for each reference that is of contents which the run really had. */
	void note_reference(const Reference &reference, const std::string &name);
	/* Of a state in @stretch that prints neither what it does @before nor @after. */
	Violation violation(const std::string &printed, size_t stretch, const Allowed &before,
			    const Allowed &after);

	bool searching_ = false;
	Outcomes outcomes_;
	Basis basis_ = Basis::ends;
	uint64_t pieced_ = 0; /* states allowed by an image that the run did not have */

private:
	std::optional<uint64_t> an_output_; /* a hash of one that a reference gave */
	bool outputs_vary_ = false;
	bool all_are_empty_ = true;
	bool is_blind_ = false;
	std::string broken_reference_;
};

} // namespace crashgen::dump
