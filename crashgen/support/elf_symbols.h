// SPDX-License-Identifier: MIT
/* The functions of an ELF file, from its symbol table. This is far quicker than addr2line. */
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace crashgen {

struct ElfSymbols {
	struct Function {
		uint64_t start;
		uint64_t end;
		std::string name; /* as the linker has it */
		/* For a local function, an index into `units`, and else 0. */
		uint32_t unit;
		uint16_t section; /* an index into `sections`, if it is in range */
	};

	std::vector<Function> functions; /* in order of address */
	/* The names of the source or object files that were linked. The first is empty. */
	std::vector<std::string> units = {""};
	/* In a kernel module, each starts at address 0. */
	std::vector<std::string> sections;
	bool has_lines = false; /* in the file itself */

	/* A file that cannot be read, or is damaged, has no functions. */
	explicit ElfSymbols(const std::string &path);

	/* Null if no function is known to hold @address. */
	const Function *at(uint64_t address) const;
};

} // namespace crashgen
