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

/* "a directory", or "5000 bytes". */
std::string kind_of(const Attributes &attributes);

/* Of each, such as "mode 644" and "mode 600". */
std::pair<std::string, std::string> differing_traits(const Attributes &expected,
						     const Attributes &found);

/* The gravest way in which two trees differ, such as "size", and the first path that shows it. */
std::pair<std::string, std::string> symptom_of(const Tree &expected, const Tree &found);

/* "8192..8255 hold free-space poison". */
std::string describe_bytes(const Content &content, Range range, const Writers &writers);

/* @call had these two results, on Linux and on the target. */
Violation result_difference(const std::string &call, const StepResult &expected,
			    const StepResult &found, const Writers &writers);

} // namespace crashgen::fs
