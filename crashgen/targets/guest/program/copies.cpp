// SPDX-License-Identifier: MIT
#include "copies.h"

#include <cstring>
#include <stdexcept>

namespace crashgen::program {
namespace {

constexpr size_t most_bytes_of_copies = 1 << 30;

/* Takes the next record off @copy, with its head. */
std::string_view take_record(std::string_view &copy, copy_record &head)
{
	if (copy.size() >= sizeof(head))
		std::memcpy(&head, copy.data(), sizeof(head));
	if (copy.size() < sizeof(head) || head.length > copy.size() - sizeof(head) ||
	    head.kind < COPY_FOLDER || head.kind > COPY_END)
		throw std::runtime_error("a copy of the program's directory is garbled");

	const std::string_view record = copy.substr(0, sizeof(head) + head.length);
	copy.remove_prefix(record.size());
	return record;
}

} // namespace

std::vector<Record> records_of(std::string_view copy)
{
	std::vector<Record> records;

	for (copy_record head{}; !copy.empty();) {
		const std::string_view bytes = take_record(copy, head).substr(sizeof(head));

		records.push_back(
			{static_cast<copy_kind>(head.kind), head.number, std::string(bytes)});
	}
	return records;
}

std::string copy_of(const std::vector<Record> &records)
{
	std::string copy;

	for (const auto &[kind, number, bytes] : records) {
		const copy_record head{kind, static_cast<uint32_t>(bytes.size()), number};

		copy.append(reinterpret_cast<const char *>(&head), sizeof(head)).append(bytes);
	}
	return copy;
}

std::string_view take_records(std::string_view &copy, size_t room)
{
	const std::string_view whole = copy;
	copy_record head{};

	for (std::string_view rest = copy; !rest.empty(); copy = rest) {
		take_record(rest, head);
		if (whole.size() - rest.size() > room)
			break;
	}
	return whole.substr(0, whole.size() - copy.size());
}

size_t Copies::add(std::string_view copy)
{
	Row row;

	for (copy_record head{}; !copy.empty();)
		row.push_back(add_record(take_record(copy, head)));
	return add_row(std::move(row));
}

uint32_t Copies::add_record(std::string_view record)
{
	if (const auto found = record_numbers_.find(record); found != record_numbers_.end())
		return found->second;

	const auto number = static_cast<uint32_t>(records_.size());
	record_numbers_.emplace(records_.emplace_back(record), number);
	bytes_ += record.size();
	return number;
}

size_t Copies::add_row(Row row)
{
	const auto [entry, is_new] = row_numbers_.emplace(std::move(row), rows_.size());

	if (is_new) {
		rows_.push_back(&entry->first);
		bytes_ += entry->first.size() * sizeof(uint32_t);
	}
	if (bytes_ > most_bytes_of_copies)
		throw std::runtime_error(
			"the directory's contents at the run's boundaries differ by "
			"over 1 GiB; shorten the run, or judge it with --check");
	return entry->second;
}

std::string Copies::at(size_t number) const
{
	std::string copy;

	for (const uint32_t record : *rows_.at(number))
		copy += records_.at(record);
	return copy;
}

void Copies::write(fs::Writer &out) const
{
	out.number(records_.size());
	for (const std::string &record : records_)
		out.text(record);
	out.number(rows_.size());
	for (const Row *row : rows_) {
		out.number(row->size());
		for (const uint32_t record : *row)
			out.number(record);
	}
}

void Copies::read(fs::Reader &in)
{
	for (uint64_t left = in.number(); left; left--)
		add_record(in.text());
	for (uint64_t left = in.number(); left; left--) {
		Row row;

		for (uint64_t records = in.number(); records; records--)
			row.push_back(static_cast<uint32_t>(in.number()));
		add_row(std::move(row));
	}
}

} // namespace crashgen::program
