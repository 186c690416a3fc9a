// SPDX-License-Identifier: MIT
/* Says how a tree differs from those that were allowed. It decides nothing. */
#pragma once

#include "contract.h"

namespace crashgen::fs {

struct Expectation {
	Tree tree;
	std::vector<const Tear *> tears;
};

/* The rule is "contents" if a file shows bytes that were never its own, else @rule. */
Violation tree_difference(const std::vector<Expectation> &legal, const Tree &found,
			  const std::string &rule, const Writers &writers);

/* "8192..8255 hold free-space poison". */
std::string describe_bytes(const Content &content, Range range, const Writers &writers);

/* @call had these two results, on Linux and on the target. */
Violation result_difference(const std::string &call, const StepResult &expected,
			    const StepResult &found, const Writers &writers);

} // namespace crashgen::fs
