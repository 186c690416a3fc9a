// SPDX-License-Identifier: MIT
#include "record/builtin/library.h"

#include <link.h>

#include <filesystem>
#include <set>

#include "engine/trace/digest.h"
#include "support/addr2line.h"

namespace crashgen {
namespace {

/* recorded.cmake writes these in place of the real directories. */
constexpr std::string_view source_root = "/recorded/";
constexpr std::string_view hooks_root = "/crashgen-hooks/";

bool is_hook(const Site &site)
{
	return site.file.rfind(hooks_root, 0) == 0;
}

bool is_helper(const Site &site)
{
	std::string name = std::filesystem::path(site.file).filename();

	return name == "pm.h" || name == "pm.c" || name == "pm_x86.c" ||
	       name.find("intrin.h") != std::string::npos;
}

Site tidy(Site site)
{
	site.file = std::filesystem::path(site.file).lexically_normal();
	if (site.file.rfind(source_root, 0) == 0)
		site.file.erase(0, source_root.size());
	/* The compiler's suffix for a specialised copy, as in "file_grow.part.0". */
	site.function = site.function.substr(0, site.function.find('.'));
	return site;
}

bool is_same_function(const Site &a, const Site &b)
{
	return a.line && a.file == b.file && a.function == b.function;
}

uintptr_t mapped_size(uintptr_t base)
{
	std::pair<uintptr_t, uintptr_t> query(base, 0);

	dl_iterate_phdr(
		[](dl_phdr_info *info, size_t, void *data) {
			auto &[wanted, size] =
				*static_cast<std::pair<uintptr_t, uintptr_t> *>(data);

			for (int i = 0; info->dlpi_addr == wanted && i < info->dlpi_phnum; i++)
				size = std::max(size, info->dlpi_phdr[i].p_vaddr +
							      info->dlpi_phdr[i].p_memsz);
			return 0;
		},
		&query);
	return query.second;
}

} // namespace

RecordedLibrary::RecordedLibrary(const std::string &path)
	: SharedLibrary(std::filesystem::absolute(path))
{
	link_map *map = nullptr;

	if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void *>(&map)))
		throw BadInput(dlerror());
	base_ = map->l_addr;
	size_ = mapped_size(base_);
	tap_ = function<crashgen_tap *()>("crashgen_get_tap")();
	if (tap_->version != CRASHGEN_TAP_VERSION)
		throw BadInput(path_ + " was built for another version of crashgen");
	for (const char *const *name = tap_->phases; *name; name++)
		phases_.emplace_back(*name);
	atlas_ = LibraryAtlas::of(*this);
	intern({});
}

void RecordedLibrary::Addresses::add(uintptr_t return_offset)
{
	at[count++] = static_cast<uint32_t>(return_offset - 1);
	hash = (hash << 7 | hash >> 57) + return_offset;
}

uint32_t RecordedLibrary::intern(const Addresses &addresses)
{
	const uint32_t *begin = addresses.at.data(), *end = begin + addresses.count;

	for (auto known = numbers_.find(addresses.hash);
	     known != numbers_.end() && known->first == addresses.hash; ++known) {
		const std::vector<uint32_t> &stack = stacks_[known->second];

		if (std::equal(begin, end, stack.begin(), stack.end()))
			return known->second;
	}
	stacks_.emplace_back(begin, end);
	return numbers_.emplace(addresses.hash, stacks_.size() - 1)->second;
}

/* Only the library is sure to keep frame pointers, so the walk ends where it does. */
uint32_t RecordedLibrary::site_of_frame(const void *frame)
{
	struct Frame {
		const Frame *caller;
		const void *return_address;
	};

	const auto *at = static_cast<const Frame *>(frame);
	Addresses addresses;

	for (; !addresses.full() && holds(at->return_address); at = at->caller)
		addresses.add(offset_of(at->return_address));
	return intern(addresses);
}

uint32_t RecordedLibrary::site_of_callers(const std::vector<const void *> &callers)
{
	Addresses addresses;

	for (const void *caller : callers)
		if (!addresses.full() && holds(caller))
			addresses.add(offset_of(caller));
	return intern(addresses);
}

/* Starting addr2line is slow, so each start looks up all that has been met. */
const std::vector<Site> &RecordedLibrary::lines_at(uint32_t address)
{
	if (!lines_.count(address)) {
		std::set<uint32_t> wanted;

		for (; stacks_looked_up_ < stacks_.size(); stacks_looked_up_++)
			for (uint32_t other : stacks_[stacks_looked_up_])
				if (!lines_.count(other))
					wanted.insert(other);
		lines_.merge(addr2line(path_, wanted));
	}
	return lines_.at(address);
}

Stack RecordedLibrary::stack_up_to(uint32_t index, bool whole)
{
	Stack stack;

	for (uint32_t address : stacks_.at(index)) {
		for (const Site &line : lines_at(address)) {
			/* A function calls itself in a recursion, and when the compiler has split
			 * it. */
			if (is_hook(line) ||
			    (!stack.empty() &&
			     is_same_function(tidy(line), stack.callers.empty()
								  ? stack.site
								  : stack.callers.back())))
				continue;
			if (!stack.empty())
				stack.callers.push_back(tidy(line));
			else if (is_helper(line))
				stack.helpers.push_back(tidy(line));
			else
				stack.site = tidy(line);
		}
		if (!whole && !stack.empty())
			break;
	}
	if (stack.empty() && !stack.helpers.empty()) {
		stack.site = stack.helpers.back();
		stack.helpers.pop_back();
	}
	if (stack.empty())
		stack.site = {"(outside the library)", 0, "the subject"};
	return stack;
}

Site RecordedLibrary::site(uint32_t index)
{
	return stack_up_to(index, false).site;
}

Stack RecordedLibrary::stack(uint32_t index)
{
	return stack_up_to(index, true);
}

std::string RecordedLibrary::phase(uint8_t index) const
{
	return index < phases_.size() ? phases_[index] : "phase " + std::to_string(index);
}

} // namespace crashgen
