// SPDX-License-Identifier: MIT
#ifndef CRASHGEN_RECORDERS_ASSEMBLER_JOURNAL_READER_H
#define CRASHGEN_RECORDERS_ASSEMBLER_JOURNAL_READER_H

#include "trace/trace_file.h"

namespace crashgen {

/* Throws, with the cause, unless the journal holds a whole run that stored to the pool. */
Recording read_journal(const std::string &path);

} // namespace crashgen

#endif
