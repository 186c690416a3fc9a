// SPDX-License-Identifier: MIT
#include "damage.h"

#include <algorithm>
#include <array>

#include "copies.h"
#include "engine/trace/digest.h"

namespace crashgen::program {
namespace {

enum class Harm : uint8_t {
	noise,
	removal,
	emptying,
	halving,
	lost_sectors,
	changed_bytes,
	none,
};

constexpr unsigned int harms = static_cast<unsigned int>(Harm::none);
constexpr size_t bytes_of_a_sector = 512;

bool is_harmed(unsigned int turn, uint64_t entry, Random &random)
{
	return !turn || (turn < 3 ? entry % 2 == turn % 2 : random.below(2));
}

void spoil_block(std::string &bytes, Harm harm, Random &random)
{
	for (size_t at = 0; at < bytes.size(); at++) {
		if (harm == Harm::noise)
			bytes[at] = static_cast<char>(random.next());
		else if (harm == Harm::changed_bytes && bytes[at] && !random.below(16))
			bytes[at] = static_cast<char>(bytes[at] ^ 1);
		else if (harm == Harm::lost_sectors && at % bytes_of_a_sector == 0 &&
			 random.below(2))
			std::fill_n(&bytes[at], std::min(bytes_of_a_sector, bytes.size() - at), 0);
	}
}

} // namespace

/* At first every entry takes the harm, then every other one in two turns, then a random half. */
std::string damaged(const std::string &copy, unsigned int round)
{
	const std::vector<Record> records = records_of(copy);
	const auto is_end = [](const Record &record) { return record.kind == COPY_END; };
	std::vector<Record> kept;
	Random random(round);
	Harm harm = Harm::none;
	uint64_t size = 0, entries = 0;

	for (auto next = records.begin(); next != records.end(); ++next) {
		Record record = *next;

		if (record.kind != COPY_BLOCK && record.kind != COPY_END)
			harm = is_harmed(round / harms, entries++, random)
				       ? static_cast<Harm>(round % harms)
				       : Harm::none;
		if (record.kind == COPY_FILE) {
			const auto end = std::find_if(next, records.end(), is_end);

			size = end == records.end() || harm == Harm::emptying ? 0 : end->number;
			size /= harm == Harm::halving ? 2 : 1;
		} else if (record.kind == COPY_BLOCK) {
			record.bytes = record.bytes.substr(0, size - std::min(size, record.number));
			spoil_block(record.bytes, harm, random);
		} else if (record.kind == COPY_END) {
			record.number = size;
		}

		/* A folder stays, for the sake of what it holds. */
		const bool goes = harm == Harm::removal && record.kind != COPY_FOLDER;
		if (!goes && (record.kind != COPY_BLOCK || !record.bytes.empty()))
			kept.push_back(std::move(record));
	}
	if (round % harms == static_cast<unsigned int>(Harm::removal) && round < harms)
		kept.clear();
	return copy_of(kept);
}

} // namespace crashgen::program
