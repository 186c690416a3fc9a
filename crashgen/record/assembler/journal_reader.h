// SPDX-License-Identifier: MIT
#pragma once

#include "engine/trace/trace_file.h"

namespace crashgen {

/* Of a file other than the pool. */
struct FileUse {
	uint64_t how; /* a rec_use */
	std::string site;
	std::string path;
	uint64_t events; /* how many came before it */
};

/* Throws, with the cause, unless the journal holds a whole run that stored to the pool. */
Recording read_journal(const std::string &path, std::vector<FileUse> &uses);

} // namespace crashgen
