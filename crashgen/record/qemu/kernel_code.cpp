// SPDX-License-Identifier: MIT
#include "record/qemu/kernel_code.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "engine/trace/digest.h"
#include "engine/trace/libraries.h"
#include "support/addr2line.h"

namespace crashgen::guest {
namespace {

/* An address further than this from the last symbol is in code that has none. */
constexpr uint64_t longest_function = 1 << 16;

std::string hexadecimal(uint64_t number)
{
	std::ostringstream text;

	text << "0x" << std::hex << number;
	return text.str();
}

bool is_kernel_header(const std::string &path)
{
	for (const char *part : {"include/linux/", "include/asm", "include/trace/", "arch/x86/"})
		if (path.find(part) != std::string::npos)
			return true;
	return false;
}

/* A file may have been renamed. Its section .modinfo has "name=" and the name that counts. */
bool holds_module(const std::string &path, const std::string &name)
{
	std::ifstream file(path, std::ios::binary);

	if (path.size() < 3 || path.compare(path.size() - 3, 3, ".ko") != 0)
		return false;
	for (std::string text; std::getline(file, text, '\0');)
		if (text == "name=" + name)
			return true;
	return false;
}

} // namespace

KernelCode::KernelCode(std::string symbols, std::vector<std::string> files, std::string file_system)
	: symbols_path_(std::move(symbols)), files_(std::move(files)),
	  file_system_(std::move(file_system))
{
	for (char &letter : file_system_)
		letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
}

/* A line is "ADDRESS TYPE NAME", and for a module then a tab and "[MODULE]". */
const KernelCode::Symbol *KernelCode::symbol_at(uint64_t address)
{
	constexpr size_t type_at = 17, name_at = 19;

	if (!has_read_symbols_) {
		std::ifstream file(symbols_path_);

		has_read_symbols_ = true;
		for (std::string line; std::getline(file, line);) {
			if (line.size() <= name_at ||
			    std::string_view("tTwW").find(line[type_at]) == std::string::npos)
				continue;

			const size_t tab = std::min(line.find("\t[", name_at), line.size());
			const std::string module = line.substr(std::min(tab + 2, line.size()));
			symbols_.push_back({std::strtoull(line.c_str(), nullptr, 16),
					    line.substr(name_at, tab - name_at),
					    module.substr(0, module.find(']'))});
		}
		std::stable_sort(
			symbols_.begin(), symbols_.end(),
			[](const Symbol &a, const Symbol &b) { return a.address < b.address; });
	}

	const auto after =
		std::partition_point(symbols_.begin(), symbols_.end(),
				     [&](const Symbol &each) { return each.address <= address; });
	return after != symbols_.begin() && address - after[-1].address < longest_function
		       ? &after[-1]
		       : nullptr;
}

uint64_t KernelCode::hash(uint64_t address)
{
	const Symbol *symbol = symbol_at(address);

	return symbol ? hash_bytes(address - symbol->address, symbol->name.data(),
				   symbol->name.size())
		      : address;
}

const KernelCode::Module &KernelCode::module(const std::string &name)
{
	if (!modules_.count(name)) {
		const auto file = std::find_if(files_.begin(), files_.end(), [&](const auto &path) {
			return !name.empty() && holds_module(path, name);
		});
		const std::string path = file == files_.end() ? "" : *file;

		modules_.emplace(name, Module{path, ElfSymbols(path)});
	}
	return modules_.at(name);
}

/* Static functions may share a name. They are in the same order in memory as in the file. */
const ElfSymbols::Function *KernelCode::in_file(const Symbol &symbol, const Module &file) const
{
	if (!file.symbols.has_lines)
		return nullptr;

	size_t earlier = 0;
	for (const Symbol *each = symbols_.data(); each != &symbol; each++)
		earlier += each->module == symbol.module && each->name == symbol.name;
	for (const ElfSymbols::Function &function : file.symbols.functions)
		if (function.name == symbol.name && !earlier--)
			return function.section < file.symbols.sections.size() ? &function
									       : nullptr;
	return nullptr;
}

/* The kernel itself, and the drivers and checksums under a file system. */
bool KernelCode::is_library(const Symbol &symbol) const
{
	if (symbol.module.empty())
		return file_system_.empty() || (symbol.name.rfind(file_system_ + "_", 0) != 0 &&
						symbol.name.rfind("jbd2_", 0) != 0);
	for (const char *start : {"nd_", "libnvdimm", "dax", "device_dax", "crc", "libcrc"})
		if (symbol.module.rfind(start, 0) == 0)
			return true;
	return false;
}

void KernelCode::look_up(const std::set<uint64_t> &addresses)
{
	/* By file and section, the address of each offset. */
	std::map<std::pair<std::string, std::string>, std::map<uint32_t, uint64_t>> wanted;

	for (const uint64_t address : addresses) {
		const Symbol *symbol = symbol_at(address);

		if (frames_.count(address))
			continue;
		if (!symbol) {
			frames_[address] = {{hexadecimal(address), 0, "an unknown function", true}};
			continue;
		}

		const uint64_t offset = address - symbol->address;
		const Module &file = module(symbol->module);
		frames_[address] = {{symbol->name + "+" + hexadecimal(offset), 0,
				     symbol->name.substr(0, symbol->name.find('.', 1)),
				     is_library(*symbol)}};
		if (const ElfSymbols::Function *function = in_file(*symbol, file))
			wanted[{file.path, file.symbols.sections[function->section]}]
			      [function->start + offset] = address;
	}
	for (const auto &[place, offsets] : wanted) {
		std::set<uint32_t> keys;

		for (const auto &[offset, address] : offsets)
			keys.insert(offset);
		for (auto &[offset, lines] :
		     addr2line(place.first, keys, "addr2line", place.second)) {
			if (!offsets.count(offset) || !lines.front().line)
				continue;

			std::vector<Site> &frames = frames_[offsets.at(offset)];
			for (Site &line : lines) {
				line.file = std::filesystem::path(line.file).lexically_normal();
				line.in_library = frames[0].in_library ||
						  is_kernel_header(line.file) ||
						  is_library_frame(line);
			}
			frames = std::move(lines);
		}
	}
}

} // namespace crashgen::guest
