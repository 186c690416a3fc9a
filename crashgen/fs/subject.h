// SPDX-License-Identifier: MIT
/*
 * The crash test of a file system, as docs/crash-contract.md states it.
 *
 * First the workload runs on the target, which gives a history. Linux repeats that, which gives the
 * trees that a crash may leave: the contract. Then, for each crash state, the target recovers, and
 * is checked by its fsck, read into a tree and probed. Last, the contract judges that tree.
 */
#pragma once

#include "contract.h"

namespace crashgen::fs {

std::unique_ptr<Subject> make_file_subject(std::unique_ptr<Target> target, Workload workload,
					   Guarantee guarantee, bool consult_oracle);

} // namespace crashgen::fs
