// SPDX-License-Identifier: MIT
#pragma once

#include "record/subject.h"

#include <cstdlib>
#include <cstring>
#include <gtest/gtest.h>

namespace crashgen {

/* Runs a subject on plain memory, and "crashes" only after the last call. */
class MemoryMachine : Machine {
public:
	std::optional<Violation> run(Subject &subject)
	{
		in_call = false;
		moment_ = {};
		std::memset(image(), poison, image_size());
		return subject.run(*this);
	}

	std::optional<Violation> recover_and_judge(Subject &subject)
	{
		subject.recover(*this);
		return subject.judge(subject.observe(*this), moment_);
	}

	static inline bool in_call;

private:
	using Memory = std::unique_ptr<uint8_t, decltype(&std::free)>;

	uint8_t *image() override { return image_.get(); }
	uint64_t image_size() const override { return 1 << 20; }
	void read(void *to, const void *from, size_t len) override { std::memcpy(to, from, len); }
	void *allocate(size_t size) override
	{
		memory_.push_back(aligned(64, (size + 64) / 64 * 64));
		return std::memset(memory_.back().get(), 0, size);
	}
	void begin_call(uint32_t call, const std::string &) override
	{
		moment_.markers.push_back({call, 0, false});
		in_call = true;
	}
	void end_call(uint32_t call) override
	{
		moment_.markers.push_back({call, 0, true});
		moment_.returned++;
		in_call = false;
	}
	void parallel(const std::vector<std::function<void()>> &) override { FAIL(); }
	unsigned int thread() const override { return 0; }
	void yield() override {}
	void wait(const std::function<bool()> &) override { FAIL(); }

	static Memory aligned(size_t alignment, size_t size)
	{
		return {static_cast<uint8_t *>(std::aligned_alloc(alignment, size)), std::free};
	}

	Memory image_ = aligned(2 << 20, 2 << 20);
	std::vector<Memory> memory_;
	Moment moment_;
};

} // namespace crashgen
