// SPDX-License-Identifier: MIT
/*
 * Names the addresses of a guest's kernel. Its /proc/kallsyms gives each a function and an offset.
 * If we have the file of that function's module, the same function there gives the source line.
 */
#pragma once

#include <map>
#include <optional>
#include <set>

#include "support/elf_symbols.h"
#include "support/site.h"

namespace crashgen::guest {

class KernelCode {
public:
	/*
	 * @symbols is the path of a copy of kallsyms, or empty. Those of @files that are not
	 * modules are passed over. Functions that start with the name of @file_system are its own,
	 * even if it is built in. No file is read before it is needed.
	 */
	KernelCode(std::string symbols, std::vector<std::string> files, std::string file_system);

	/* The same wherever the module was loaded. */
	uint64_t hash(uint64_t address);
	/* Runs addr2line, once for all. */
	void look_up(const std::set<uint64_t> &addresses);
	/* The line at one of those, and the calls that it was inlined into. */
	const std::vector<Site> &frames_at(uint64_t address) const { return frames_.at(address); }

private:
	struct Symbol {
		uint64_t address;
		std::string name;
		std::string module;
	};

	struct Module {
		std::string path;
		ElfSymbols symbols;
	};

	const Symbol *symbol_at(uint64_t address);
	const Module &module(const std::string &name);
	const ElfSymbols::Function *in_file(const Symbol &symbol, const Module &file) const;
	bool is_library(const Symbol &symbol) const;

	std::string symbols_path_;
	std::vector<std::string> files_;
	std::string file_system_;
	bool has_read_symbols_ = false;
	std::vector<Symbol> symbols_; /* in order of address */
	std::map<std::string, Module> modules_;
	std::map<uint64_t, std::vector<Site>> frames_;
};

} // namespace crashgen::guest
