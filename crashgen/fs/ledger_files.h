// SPDX-License-Identifier: MIT
/*
 * Whether a recovered file is one that a crash may leave of a file in the ledger.
 *
 * Its size, and each attribute, must be one that it has had since its last sync. Each byte must
 * have a source: what was synced, a later write, or zeros where the file has since had a hole or
 * has ended. The pieces are independent, because a file system with DAX writes data in place at
 * once, and commits the size and the extents later. So a truncate that is lost may still have
 * zeroed the tail of its last block, and an append that is lost may lie past the end.
 *
 * For the same reason, a write may follow a collapse or an insert that is then lost. Its data is
 * found where those blocks were before, so each source also counts as each shift would move it.
 */
#pragma once

#include "ledger.h"

namespace crashgen::fs {

/* @found has the file's type. The recovered tree has so many @names for it. */
std::optional<Violation> judge_file(const Ledger &ledger, Ledger::FileId file,
				    Ledger::Window window, const Entry &found, uint64_t names);

} // namespace crashgen::fs
