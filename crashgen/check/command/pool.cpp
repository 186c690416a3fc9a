// SPDX-License-Identifier: MIT
#include "check/command/pool.h"

#include <cstring>

#include "engine/model/line.h"

namespace crashgen::command {
namespace {

const std::array<uint8_t, page_size> zero_page{};

void sort_unique(std::vector<uint64_t> &numbers)
{
	std::sort(numbers.begin(), numbers.end());
	numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

} // namespace

Pool::Pool(const std::string &path)
	: file_(path), size_(file_.size()),
	  memory_(size_, PROT_READ | PROT_WRITE, MAP_PRIVATE, file_.fd())
{
	for_each_data_block(file_.fd(), size_, page_size, [this](uint64_t page) {
		if (std::memcmp(data() + page, zero_page.data(), page_size) != 0)
			pages_.push_back(page);
	});
}

void Pool::expect_stores(const Trace &trace)
{
	for (const Event &event : trace.events)
		if (is_store(event.kind))
			for (uint64_t at = event.offset; at < event.offset + event.length;
			     at = line_of(at) + line_size)
				lines_.push_back(line_of(at));
	sort_unique(lines_);
	for (uint64_t line : lines_)
		pages_.push_back(line & ~(page_size - 1));
	sort_unique(pages_);
}

void Pool::write_all(int file, const std::string &path) const
{
	must(ftruncate(file, static_cast<off_t>(size_)), "cannot write " + path);
	write_pages(file, pages_, path);
}

void Pool::write_pages(int file, const std::vector<uint64_t> &pages, const std::string &path) const
{
	for (size_t first = 0, last = 0; first < pages.size(); first = ++last) {
		while (last + 1 < pages.size() && pages[last + 1] <= pages[last] + page_size)
			last++;
		write_at(file, data() + pages[first],
			 std::min(pages[last] + page_size, size_) - pages[first], pages[first],
			 path);
	}
}

std::vector<uint64_t> Pool::differing_pages(int file, const uint8_t *bytes) const
{
	std::vector<uint64_t> differing;
	auto used = pages_.begin();
	auto compare = [&](uint64_t page, const uint8_t *ours, const uint8_t *theirs) {
		if (std::memcmp(ours, theirs, std::min(page_size, size_ - page)) != 0)
			differing.push_back(page);
	};
	auto holes_before = [&](uint64_t end) {
		for (; used != pages_.end() && *used < end; ++used)
			compare(*used, data() + *used, zero_page.data());
	};

	for_each_data_block(file, size_, page_size, [&](uint64_t page) {
		holes_before(page);

		bool is_used = used != pages_.end() && *used == page;
		compare(page, is_used ? data() + page : zero_page.data(), bytes + page);
		used += is_used;
	});
	holes_before(size_);
	return differing;
}

} // namespace crashgen::command
