// SPDX-License-Identifier: MIT
#include "check/command/pool.h"

#include <fcntl.h>

#include <cstring>
#include <unordered_set>

#include "engine/model/line.h"

namespace crashgen::external {
namespace {

const std::array<uint8_t, page_size> zero_page{};

Descriptor open_to_read(const std::string &path)
{
	return Descriptor(must(open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + path));
}

uint64_t size_of(const Descriptor &file)
{
	return must(lseek(file.get(), 0, SEEK_END), "lseek");
}

/* Calls @visit with the offset of each page that is not wholly in a hole, in order. */
template <typename Visit>
void for_each_data_page(int file, uint64_t size, Visit visit)
{
	for (uint64_t at = 0; at < size;) {
		off_t data = lseek(file, static_cast<off_t>(at), SEEK_DATA);

		if (data < 0 && errno == ENXIO)
			return;

		uint64_t hole = must(lseek(file, must(data, "lseek"), SEEK_HOLE), "lseek");
		for (at = data & ~(page_size - 1); at < std::min(hole, size); at += page_size)
			visit(at);
	}
}

void sort_unique(std::vector<uint64_t> &numbers)
{
	std::sort(numbers.begin(), numbers.end());
	numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

} // namespace

Pool::Pool(const std::string &path)
	: file_(open_to_read(path)), size_(size_of(file_)),
	  memory_(size_, PROT_READ | PROT_WRITE, MAP_PRIVATE, file_.get())
{
	for_each_data_page(file_.get(), size_, [this](uint64_t page) {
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

bool Pool::already_holds_data_of(const Trace &trace) const
{
	std::unordered_set<uint64_t> changed;
	std::unordered_set<uint64_t> repeated;

	for (const Event &event : trace.events) {
		for (uint64_t i = 0; is_store(event.kind) && i < event.length; i++) {
			const uint64_t at = event.offset + i;

			if (trace.data(event)[i] != data()[at])
				changed.insert(at / 8);
			else if (data()[at])
				repeated.insert(at / 8);
		}
	}
	return std::any_of(repeated.begin(), repeated.end(),
			   [&](uint64_t word) { return !changed.count(word); });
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

	for_each_data_page(file, size_, [&](uint64_t page) {
		holes_before(page);

		bool is_used = used != pages_.end() && *used == page;
		compare(page, is_used ? data() + page : zero_page.data(), bytes + page);
		used += is_used;
	});
	holes_before(size_);
	return differing;
}

std::vector<ByteRange> Pool::differences(const std::string &path) const
{
	const Descriptor file = open_to_read(path);
	std::vector<ByteRange> ranges;

	if (size_of(file) != size_)
		throw std::runtime_error(path + " has changed its size");

	const Mapping other(size_, PROT_READ, MAP_SHARED, file.get());
	for (uint64_t page : differing_pages(file.get(), other.data())) {
		for (uint64_t at = page; at < std::min(page + page_size, size_); at++) {
			if (data()[at] == other.data()[at])
				continue;
			if (ranges.empty() || ranges.back().offset + ranges.back().length + 8 <= at)
				ranges.push_back({at, 0});
			ranges.back().length = at + 1 - ranges.back().offset;
		}
	}
	return ranges;
}

} // namespace crashgen::external
