// SPDX-License-Identifier: MIT
/* A recorded library in this process, and the source lines of its instructions. */
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "engine/trace/trace.h"
#include "record/builtin/atlas.h"
#include "record/builtin/tap.h"
#include "record/subject.h"

namespace crashgen {

class RecordedLibrary final : public SharedLibrary, public Legend {
public:
	/* Throws BadInput for anything but a library made by recorded.cmake. */
	explicit RecordedLibrary(const std::string &path);

	crashgen_tap &tap() const { return *tap_; }
	bool holds(const void *code) const { return offset_of(code) < size_; }

	/* Site 0 is nowhere. The others are numbered as they are first met. */
	uint32_t site_of_frame(const void *frame);
	/* @callers are return addresses, innermost first. Those outside the library are skipped. */
	uint32_t site_of_callers(const std::vector<const void *> &callers);

	/* The innermost line that is in neither a hook nor the persistence interface. */
	Site site(uint32_t index) override;
	Stack stack(uint32_t index) override;
	Atlas *atlas() override { return atlas_.get(); }
	std::string phase(uint8_t index) const override;
	const std::vector<std::string> &phases() const { return phases_; }

private:
	/* Offsets in the library, innermost first. Recursion may have more, and loses the outer
	 * ones. */
	struct Addresses {
		std::array<uint32_t, 40> at; /* NOLINT(cppcoreguidelines-pro-type-member-init) */
		size_t count = 0;
		uint64_t hash = 0;

		bool full() const { return count == at.size(); }
		void add(uintptr_t return_offset);
	};

	uintptr_t offset_of(const void *code) const
	{
		return reinterpret_cast<uintptr_t>(code) - base_;
	}

	uint32_t intern(const Addresses &addresses);
	const std::vector<Site> &lines_at(uint32_t address);
	/* With @whole false, it ends at the site. */
	Stack stack_up_to(uint32_t index, bool whole);

	crashgen_tap *tap_ = nullptr;
	uintptr_t base_ = 0;
	uintptr_t size_ = 0;
	std::vector<std::string> phases_;
	std::unique_ptr<LibraryAtlas> atlas_;

	std::vector<std::vector<uint32_t>> stacks_;
	std::unordered_multimap<uint64_t, uint32_t> numbers_; /* by hash */
	size_t stacks_looked_up_ = 0;
	std::map<uint32_t, std::vector<Site>> lines_;
};

} // namespace crashgen
