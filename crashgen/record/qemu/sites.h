// SPDX-License-Identifier: MIT
/*
 * The sites of a guest. Each is a whole call stack, which may run from the kernel into the program
 * that made the system call. Numbering one is quick. Naming waits until a name is asked for, and
 * then takes all the stacks that have been met.
 */
#pragma once

#include "record/qemu/kernel_code.h"
#include "record/qemu/user_code.h"

namespace crashgen::guest {

class Sites final : public Legend {
public:
	/* If they are @of_ctfs, they are named as its recorded build names them. */
	Sites(KernelCode kernel, std::vector<std::string> files, bool of_ctfs = false)
		: kernel_(std::move(kernel)), user_(std::move(files)), of_ctfs_(of_ctfs)
	{
	}

	/* @codes are those of desk_format.h, innermost first. There is at least one. */
	uint32_t number(std::vector<uint64_t> codes);

	Site site(uint32_t index) override { return stack(index).site; }
	Stack stack(uint32_t index) override;
	uint64_t site_hash(uint32_t index) override;
	std::string phase(uint8_t index) const override;

private:
	struct Entry {
		std::vector<uint64_t> in_kernel;  /* addresses */
		std::vector<uint64_t> in_program; /* codes */
		std::optional<uint64_t> hash;
	};

	void name_all();

	KernelCode kernel_;
	UserCode user_;
	const bool of_ctfs_;
	std::map<std::vector<uint64_t>, uint32_t> numbers_;
	std::vector<Entry> entries_;
	std::vector<Stack> stacks_; /* of the first so many */
};

} // namespace crashgen::guest
