// SPDX-License-Identifier: MIT
/* The two things that a workload can run on. */
#ifndef CRASHGEN_SUBJECTS_SUBJECTS_H
#define CRASHGEN_SUBJECTS_SUBJECTS_H

#include "check/subject.h"
#include "workload.h"

namespace crashgen::subjects {

/* ctFS, through ctu.h, with Linux as its oracle. */
std::unique_ptr<Subject> make_file_subject(const Library &library, Workload workload, ctu_mode mode,
					   bool consult_oracle);

/* A bare address space, through ctk.h, with an array of pages as its oracle. */
std::unique_ptr<Subject> make_page_subject(const Library &library, Workload workload);

} // namespace crashgen::subjects

#endif
