// SPDX-License-Identifier: MIT
/* A recorded library in this process, and the source lines of its instructions. */
#pragma once

#include <array>
#include <map>
#include <unordered_map>

#include "engine/trace/trace.h"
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
	std::string phase(uint8_t index) const override;
	const std::vector<std::string> &phases() const { return phases_; }

private:
	/* Enough for a hook's helper, the hook, pm_copy(), pm_zero() and their caller. */
	using Stack = std::array<uint32_t, 5>;

	struct StackHash {
		size_t operator()(const Stack &stack) const;
	};

	uintptr_t offset_of(const void *code) const
	{
		return reinterpret_cast<uintptr_t>(code) - base_;
	}

	uint32_t intern(const Stack &stack);
	void look_up_lines();

	crashgen_tap *tap_ = nullptr;
	uintptr_t base_ = 0;
	uintptr_t size_ = 0;
	std::vector<std::string> phases_;

	std::vector<Stack> stacks_;
	std::unordered_map<Stack, uint32_t, StackHash> numbers_;
	size_t stacks_looked_up_ = 0;
	std::map<uint32_t, std::vector<Site>> lines_;
};

} // namespace crashgen
