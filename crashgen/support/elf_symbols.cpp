// SPDX-License-Identifier: MIT
#include "support/elf_symbols.h"

#include <elf.h>

#include <cstring>
#include <filesystem>
#include <tuple>

#include "support/files.h"

namespace crashgen {
namespace {

template <typename Entry>
std::vector<Entry> read_entries(const InputFile &file, uint64_t offset, uint64_t bytes)
{
	std::vector<Entry> entries(std::min(bytes, file.size()) / sizeof(Entry));

	file.read(offset, entries.data(), entries.size() * sizeof(Entry));
	return entries;
}

std::string name_in(const std::vector<char> &names, size_t at)
{
	return at < names.size() ? std::string(&names[at], strnlen(&names[at], names.size() - at))
				 : "";
}

/* A file's local symbols follow the symbol that names it. */
void add_functions(ElfSymbols &to, const std::vector<Elf64_Sym> &symbols,
		   const std::vector<char> &names)
{
	uint32_t unit = 0;

	for (const Elf64_Sym &symbol : symbols) {
		if (ELF64_ST_TYPE(symbol.st_info) == STT_FILE) {
			to.units.push_back(name_in(names, symbol.st_name));
			unit = to.units.back().empty() ? 0 : to.units.size() - 1;
		} else if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size &&
			   symbol.st_shndx != SHN_UNDEF) {
			to.functions.push_back(
				{symbol.st_value, symbol.st_value + symbol.st_size,
				 name_in(names, symbol.st_name),
				 ELF64_ST_BIND(symbol.st_info) == STB_LOCAL ? unit : 0,
				 symbol.st_shndx});
		}
	}
	std::sort(to.functions.begin(), to.functions.end(), [](const auto &a, const auto &b) {
		return std::tie(a.start, a.name) < std::tie(b.start, b.name);
	});
}

} // namespace

ElfSymbols::ElfSymbols(const std::string &path)
{
	try {
		if (!std::filesystem::is_regular_file(path))
			return;

		const InputFile file(path);
		const Elf64_Ehdr header = read_entries<Elf64_Ehdr>(file, 0, sizeof(header)).at(0);
		if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
		    header.e_ident[EI_CLASS] != ELFCLASS64)
			return;

		const auto parts = read_entries<Elf64_Shdr>(file, header.e_shoff,
							    header.e_shnum * sizeof(Elf64_Shdr));
		const auto text_of = [&](size_t part) {
			return read_entries<char>(file, parts.at(part).sh_offset,
						  parts.at(part).sh_size);
		};
		const std::vector<char> part_names = text_of(header.e_shstrndx);
		const Elf64_Shdr *table = nullptr;

		for (const Elf64_Shdr &part : parts) {
			sections.push_back(name_in(part_names, part.sh_name));
			has_lines |= sections.back() == ".debug_line";
			if (part.sh_type == SHT_SYMTAB || (part.sh_type == SHT_DYNSYM && !table))
				table = &part;
		}
		if (table)
			add_functions(
				*this,
				read_entries<Elf64_Sym>(file, table->sh_offset, table->sh_size),
				text_of(table->sh_link));
	} catch (const std::exception &) {
		functions.clear();
	}
}

const ElfSymbols::Function *ElfSymbols::at(uint64_t address) const
{
	const auto after =
		std::partition_point(functions.begin(), functions.end(),
				     [&](const Function &each) { return each.start <= address; });

	return after != functions.begin() && address < after[-1].end ? &after[-1] : nullptr;
}

} // namespace crashgen
