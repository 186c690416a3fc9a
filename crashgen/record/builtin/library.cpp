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

bool is_helper(const Site &site)
{
	std::string name = std::filesystem::path(site.file).filename();

	return site.file.rfind(hooks_root, 0) == 0 || name == "pm.h" || name == "pm.c" ||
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
	intern({});
}

size_t RecordedLibrary::StackHash::operator()(const Stack &stack) const
{
	uint64_t hash = 0;

	for (uint32_t address : stack)
		hash = (hash + address) * golden;
	return hash >> 16;
}

uint32_t RecordedLibrary::intern(const Stack &stack)
{
	auto [entry, is_new] = numbers_.try_emplace(stack, stacks_.size());

	if (is_new)
		stacks_.push_back(stack);
	return entry->second;
}

/* Only the library is sure to keep frame pointers, so the walk ends where it does. */
uint32_t RecordedLibrary::site_of_frame(const void *frame)
{
	struct Frame {
		const Frame *caller;
		const void *return_address;
	};

	const auto *at = static_cast<const Frame *>(frame);
	Stack stack{};

	for (size_t i = 0; i < stack.size() && holds(at->return_address); i++, at = at->caller)
		stack[i] = static_cast<uint32_t>(offset_of(at->return_address) - 1);
	return intern(stack);
}

uint32_t RecordedLibrary::site_of_callers(const std::vector<const void *> &callers)
{
	Stack stack{};
	size_t count = 0;

	for (const void *caller : callers)
		if (count < stack.size() && holds(caller))
			stack[count++] = static_cast<uint32_t>(offset_of(caller) - 1);
	return intern(stack);
}

/* Starting addr2line is slow, so each start looks up all that has been met. */
void RecordedLibrary::look_up_lines()
{
	std::set<uint32_t> wanted;

	for (; stacks_looked_up_ < stacks_.size(); stacks_looked_up_++)
		for (uint32_t address : stacks_[stacks_looked_up_])
			if (address && !lines_.count(address))
				wanted.insert(address);
	if (!wanted.empty())
		lines_.merge(addr2line(path_, wanted));
}

Site RecordedLibrary::site(uint32_t index)
{
	Site outermost{"(outside the library)", 0, "the subject"};

	if (index >= stacks_looked_up_)
		look_up_lines();
	for (uint32_t address : stacks_.at(index)) {
		if (!address)
			break;
		for (const Site &line : lines_.at(address)) {
			if (!is_helper(line))
				return tidy(line);
			if (line.file.rfind(hooks_root, 0) != 0)
				outermost = tidy(line);
		}
	}
	return outermost;
}

std::string RecordedLibrary::phase(uint8_t index) const
{
	return index < phases_.size() ? phases_[index] : "phase " + std::to_string(index);
}

} // namespace crashgen
