// SPDX-License-Identifier: MIT
/*
 * Judges a recovered tree by a ledger.
 *
 * A crash leaves each link at one of its stops, and no earlier than a sync of its directory has
 * found it. As a link is at just one, a rename gives neither both names nor none. A link that a
 * rename replaced may be gone only if the other has come, and an exchange moves both or neither.
 *
 * The tree does not say which file is which: a name may have stood for several, and inode numbers
 * are the target's own. So each name has candidates, and we search for a choice that breaks no
 * rule. Files that have never shared a name are searched apart, and most then have one candidate.
 * If no choice is right, the one with the fewest faults gives the report.
 */
#pragma once

#include "ledger.h"

namespace crashgen::fs {

/* Throws std::runtime_error if the choices are too many to try. */
std::optional<Violation> judge_tree(const Ledger &ledger, Ledger::Window window, const Tree &found);

} // namespace crashgen::fs
