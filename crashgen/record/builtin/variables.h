// SPDX-License-Identifier: MIT
/* The static variables of a recorded library. ctFS has next to none, but an edit may add some. */
#pragma once

#include <string_view>

#include "record/builtin/library.h"

namespace crashgen {

class Variables {
public:
	explicit Variables(const RecordedLibrary &library);

	size_t size() const { return size_; }
	std::string values() const;
	bool have(std::string_view values) const;

private:
	std::vector<std::string_view> ranges_;
	size_t size_ = 0;
};

} // namespace crashgen
