// SPDX-License-Identifier: MIT
#ifndef CRASHGEN_RECORDERS_ASSEMBLER_VERIFY_H
#define CRASHGEN_RECORDERS_ASSEMBLER_VERIFY_H

#include "engine/trace/trace_file.h"

namespace crashgen {

/*
 * Throws, naming the bytes that differ, unless the stores turn the file @before into @after.
 * What is a hole in both, and was not stored to, is never read.
 */
void verify(const Recording &recording, const std::string &before, const std::string &after);

} // namespace crashgen

#endif
