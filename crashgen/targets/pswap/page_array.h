// SPDX-License-Identifier: MIT
/* The oracle for raw pswap: an array of pages, each a hole or a stamp that says where it began. */
#pragma once

#include "fs/codec.h"
#include "record/subject.h"

#include <map>

namespace crashgen::fs {

class PageArray {
public:
	/* A page that is not one stamp throughout. No real stamp has this value. */
	static constexpr uint64_t damaged = ~0ULL;

	/* The word that fills the page which @call first backs at @page. */
	static uint64_t stamp(size_t call, uint64_t page) { return (call + 1) << 32 | page; }

	bool is_backed(uint64_t page) const { return stamps_.count(page); }
	void set(uint64_t page, uint64_t stamp)
	{
		stamps_.insert_or_assign(stamps_.end(), page, stamp);
	}
	void release(uint64_t page, uint64_t count);
	/* The ranges must not overlap. */
	void swap(uint64_t a, uint64_t b, uint64_t count);

	/* Equal arrays give equal bytes. */
	void write(Writer &out) const;
	static PageArray read(Reader &in);

	std::optional<uint64_t> first_difference(const PageArray &other) const;
	/* "page 7 is a hole". */
	std::string describe(uint64_t page) const;

private:
	std::map<uint64_t, uint64_t> stamps_;
};

} // namespace crashgen::fs
