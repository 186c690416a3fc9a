// SPDX-License-Identifier: MIT
/* A program's pool in memory. Pools are mostly zeros, so nothing here walks the whole of one. */
#pragma once

#include <vector>

#include "engine/trace/trace.h"
#include "support/files.h"

namespace crashgen::command {

constexpr uint64_t page_size = 4096;

class Pool {
public:
	/* A private mapping: the file is never changed. */
	explicit Pool(const std::string &path);

	/* Call it before any byte is changed. Only the lines that @trace stores to may be. */
	void expect_stores(const Trace &trace);

	uint8_t *data() const { return memory_.data(); }
	uint64_t size() const { return size_; }
	const std::vector<uint64_t> &stored_lines() const { return lines_; }

	/* Writes the pool into @file, which is empty. Its zeros stay holes. */
	void write_all(int file, const std::string &path) const;
	/* @pages are sorted offsets. */
	void write_pages(int file, const std::vector<uint64_t> &pages,
			 const std::string &path) const;

	/* The pages in which @file, of the same size and mapped at @bytes, differs. */
	std::vector<uint64_t> differing_pages(int file, const uint8_t *bytes) const;

private:
	InputFile file_;
	uint64_t size_;
	Mapping memory_;
	std::vector<uint64_t> lines_;
	std::vector<uint64_t> pages_; /* all that are not zero in some state, sorted */
};

} // namespace crashgen::command
