// SPDX-License-Identifier: MIT
/* Says how a tree differs from those that were allowed. It decides nothing. */
#ifndef CRASHGEN_SUBJECTS_EXPLAIN_H
#define CRASHGEN_SUBJECTS_EXPLAIN_H

#include "contract.h"

namespace crashgen::subjects {

struct Expectation {
	Tree tree;
	std::vector<const Tear *> tears;
};

/* The call behind each pattern. It may be empty. */
using Writers = std::vector<std::string>;

/* The rule is "contents" if a file shows bytes that were never its own, else @rule. */
Violation explain(const std::vector<Expectation> &legal, const Tree &found, const std::string &rule,
		  const Writers &writers);

/* "8192..8255 hold free-space poison". */
std::string explain_bytes(const Content &content, Range range, const Writers &writers);

/* @call had these two outcomes, on Linux and on ctFS. */
Violation explain_outcome(const std::string &call, const Outcome &expected, const Outcome &found,
			  const Writers &writers);

} // namespace crashgen::subjects

#endif
