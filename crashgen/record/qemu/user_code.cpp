// SPDX-License-Identifier: MIT
#include "record/qemu/user_code.h"

#include <elf.h>

#include <array>
#include <cstring>

#include "record/qemu/desk_format.h"
#include "support/files.h"

namespace crashgen::guest {

/* A mapping shows whole pages of its file, and zeros past the end. */
void UserCode::read_pages(size_t file)
{
	const InputFile in(files_[file]);
	const uint64_t size = in.size();
	Elf64_Ehdr header{};

	in.read(0, &header, sizeof(header));
	if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
		return;
	for (unsigned int i = 0; i < header.e_phnum; i++) {
		Elf64_Phdr part{};

		in.read(header.e_phoff + i * sizeof(part), &part, sizeof(part));
		if (part.p_type != PT_LOAD || !(part.p_flags & PF_X))
			continue;
		for (uint64_t at = part.p_offset / DESK_PAGE * DESK_PAGE;
		     at < std::min(part.p_offset + part.p_filesz, size); at += DESK_PAGE) {
			std::array<uint8_t, DESK_PAGE> page{};

			in.read(at, page.data(), std::min<uint64_t>(page.size(), size - at));
			pages_.try_emplace(desk_page_code(page.data()),
					   Page{file, part.p_vaddr - part.p_offset + at});
		}
	}
}

bool UserCode::knows(uint64_t code)
{
	for (; files_read_ < files_.size(); files_read_++) {
		try {
			read_pages(files_read_);
		} catch (const std::system_error &) {
			continue; /* Its code then has no names, as if it were not listed. */
		}
	}
	return pages_.count(code - code % DESK_PAGE);
}

uint32_t UserCode::number(const std::vector<uint64_t> &codes)
{
	std::string bytes;

	for (const uint64_t code : codes) {
		const Page *page = knows(code) ? &pages_.at(code - code % DESK_PAGE) : nullptr;
		const uint64_t address = page ? page->address + code % DESK_PAGE : code;

		bytes.append(reinterpret_cast<const char *>(&address), sizeof(address));
		bytes += (page ? files_[page->file] : "") + '\0';
	}
	return stacks_.number(bytes).site;
}

std::vector<Site> UserCode::frames(uint32_t number)
{
	const Stack stack = stacks_.stack(number);
	std::vector<Site> all = stack.helpers;

	for (Site &frame : stack.frames())
		all.push_back(std::move(frame));
	return all;
}

} // namespace crashgen::guest
