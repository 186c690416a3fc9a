// SPDX-License-Identifier: MIT
/* Points 4 to 6 of the crash contract, which are shown by using the recovered file system. */
#ifndef CRASHGEN_SUBJECTS_PROBE_H
#define CRASHGEN_SUBJECTS_PROBE_H

#include "ctfs.h"
#include "explain.h"
#include "extension.h"

namespace crashgen::subjects {

struct ProbePlan {
	Space empty; /* of a new image */
	const Extensions &extensions;
	const Writers &writers;
};

/*
 * Writes a new file, extends each file of @tree, and deletes everything. Throws Broken if a call
 * fails, a file shows a byte that was not written to it, or any space stays in use.
 */
void probe(Ctfs &fs, const Tree &tree, const ProbePlan &plan);

} // namespace crashgen::subjects

#endif
