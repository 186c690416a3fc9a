// SPDX-License-Identifier: MIT
/*
 * Copies of the program's directory, as inside/notes.h lays them out. A run may have thousands,
 * each much like the last, so a record that several have is kept once.
 */
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "fs/codec.h"
#include "inside/notes.h"

namespace crashgen::program {

struct Record {
	copy_kind kind;
	uint64_t number;
	std::string bytes;
};

/* Throws std::runtime_error if @copy is no whole row of records. */
std::vector<Record> records_of(std::string_view copy);
std::string copy_of(const std::vector<Record> &records);
/* Takes as many whole records off the front of @copy as fit in @room. */
std::string_view take_records(std::string_view &copy, size_t room);

class Copies {
public:
	Copies() = default;
	/* Its indexes point into its own nodes, which a move leaves where they are. */
	Copies(Copies &&) noexcept = default;
	Copies &operator=(Copies &&) noexcept = default;

	/* Equal copies get the same number. They are counted from 0. */
	size_t add(std::string_view copy);
	std::string at(size_t number) const;
	size_t size() const { return rows_.size(); }

	void write(fs::Writer &out) const;
	/* It must be empty. Throws std::out_of_range at damage. */
	void read(fs::Reader &in);

private:
	using Row = std::vector<uint32_t>;

	uint32_t add_record(std::string_view record);
	size_t add_row(Row row);

	std::deque<std::string> records_;
	std::unordered_map<std::string_view, uint32_t> record_numbers_;
	std::map<Row, size_t> row_numbers_;
	std::vector<const Row *> rows_;
	size_t bytes_ = 0;
};

} // namespace crashgen::program
