// SPDX-License-Identifier: MIT
/*
 * Names the code of a guest's programs. The plugin knows nothing of processes or their mappings.
 * It gives a hash of the page that an instruction is in, and we find that page in the ELF files.
 */
#pragma once

#include "engine/trace/call_stacks.h"

namespace crashgen::guest {

class UserCode {
public:
	/* Those of @files that are no programs or libraries are passed over. */
	explicit UserCode(std::vector<std::string> files) : files_(std::move(files)) {}

	bool knows(uint64_t code);
	/* Numbers a stack, innermost first. Naming is quicker if all are numbered before. */
	uint32_t number(const std::vector<uint64_t> &codes);
	std::vector<Site> frames(uint32_t number);

private:
	struct Page {
		size_t file;
		uint64_t address;
	};

	void read_pages(size_t file);

	std::vector<std::string> files_;
	size_t files_read_ = 0;
	std::unordered_map<uint64_t, Page> pages_; /* by their codes */
	Recording names_;
	CallStacks stacks_{names_};
};

} // namespace crashgen::guest
